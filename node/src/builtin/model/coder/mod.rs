//! Claude Code, Codex and Pi, each run once in a scratch folder. A session has the user's login,
//! gateway and model, and none of their own instructions, skills, hooks or servers.
//!
//! A `Driver` for each host fills a `Home` and reads the host's events into a `Session`.

mod claude;
mod codex;
mod driver;
mod home;
mod login;
mod pi;
mod session;

use std::{path::Path, sync::Arc, time::Duration};

use driver::{Driver, Order};
use harness::hosts::{self, Host};
use home::Home;
use protocol::{Digest, Harness, Hasher};
use session::{Ending, Session};

use super::SpendingCap;
use crate::work::{Fault, Shell, Step, Trace, Unfinished, agent::Answer};

/// The least that a session costs, in tokens and money.
const LEAST: (u64, f64) = (1, 0.0001);
/// Where a host does not say when its limit ends, it is asked again after pauses that double.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A limit that lasts longer ends the run.
const LONGEST_LIMIT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Claude,
    Codex,
    Pi,
}

impl Program {
    /// Its command, which is also its `kind`.
    pub fn name(self) -> &'static str {
        ["claude", "codex", "pi"][self as usize]
    }

    pub fn host(self) -> Host {
        [Host::ClaudeCode, Host::Codex, Host::Pi][self as usize]
    }

    fn driver(self) -> &'static dyn Driver {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Pi => &pi::Pi,
        }
    }
}

pub struct Coder {
    pub program: Program,
    pub model: Option<String>,
    /// Claude Code's rules for the tools that it may use beyond editing files.
    pub tools: Vec<String>,
    pub timeout: Duration,
    pub purse: Arc<SpendingCap>,
    pub shell: Arc<Shell>,
}

impl Coder {
    /// Covers the installed program's version, and the model that the user's settings choose. `Err`
    /// says why it cannot be run.
    pub fn fingerprint(&self) -> Result<Digest, Fault> {
        let (name, command) = (self.program.name(), format!("{} --version", self.program.name()));
        let (mut call, home) = (self.shell.call(&command, self.timeout), Home::new()?);
        home.admit(&mut call, name, &[]);
        let version = call.run(&[])?.succeeded(name)?;
        // Pi prints its version on standard error, where others put warnings.
        let version =
            if version.stdout.trim().is_empty() { version.stderr } else { version.stdout };
        let access = self.program.driver().access()?;
        let variables =
            access.get("env").and_then(|variables| variables.as_object()).into_iter().flatten();
        let chosen =
            access.iter().chain(variables).map(|(key, value)| (key.clone(), value.to_string()));
        let inherited = std::env::var("ANTHROPIC_MODEL").ok().map(|model| ("model".into(), model));
        let choices: Vec<_> = chosen
            .filter(|(key, _)| {
                ["model", "effort", "thinking", "provider"]
                    .iter()
                    .any(|word| key.to_lowercase().contains(word))
            })
            .chain(inherited.filter(|_| self.program == Program::Claude))
            .collect();
        Ok(Hasher::new(name).bytes(version).value(&(&self.model, &self.tools, choices)).finish())
    }

    /// Runs a session with no harness, in an empty folder.
    pub fn ask(&self, prompt: &str) -> Result<Answer, Fault> {
        let mut pauses = 0..;
        loop {
            let (folder, paused) = (tempfile::tempdir()?, pauses.next().unwrap_or_default());
            if let Some(answer) = self.run(prompt, folder.path(), &Harness::default(), paused)? {
                return Ok(answer);
            }
        }
    }

    /// Runs a session in a folder that has the harness's `files`. `None` means that it met a usage
    /// limit and has waited, so the work is to be started afresh. That has happened `paused` times.
    pub(crate) fn run(
        &self,
        prompt: &str,
        folder: &Path,
        files: &Harness,
        paused: u32,
    ) -> Result<Option<Answer>, Fault> {
        // What a session costs is known only afterwards, so none starts once a budget is reached.
        self.purse.reserve(LEAST)?;
        let mut session = Session::inside(folder);
        let ending = self.attend(prompt, folder, files, &mut session);
        self.purse.settle(LEAST, (session.tokens, session.money));
        let name = self.program.name();
        match ending? {
            Ending::Answer(output) => {
                let (tokens, money) = (session.tokens, session.money);
                let trace = self.trace(session, files).text();
                Ok(Some(Answer { output: output.trim().to_owned(), trace, tokens, money }))
            }
            Ending::Error(error) => Err(Fault::Failed(format!("{name} failed: {error}"))),
            Ending::NoAccess(error) => Err(Fault::Fatal(format!(
                "{name} has no access to its model: {error}\n  fix: run `{name}` and log in, or \
                 correct its key or its credit"
            ))),
            Ending::Limit(words, lasts) => self.wait_out(&words, lasts, paused).map(|()| None),
        }
    }

    fn attend(
        &self,
        prompt: &str,
        folder: &Path,
        files: &Harness,
        session: &mut Session,
    ) -> Result<Ending, Fault> {
        let (name, driver, mut home) = (self.program.name(), self.program.driver(), Home::new()?);
        let order = Order {
            folder,
            files,
            model: self.model.as_deref(),
            tools: &self.tools,
            money_left: self.purse.money_left(),
            is_sandboxed: self.shell.sandbox().is_some(),
        };
        let launch = driver.launch(&order, &mut home)?;
        let words = ["exec", name].into_iter().chain(launch.arguments.iter().map(String::as_str));
        let command = shlex::try_join(words).map_err(|error| Fault::Fatal(error.to_string()))?;
        let mut call = self.shell.call(&command, self.timeout);
        home.admit(&mut call, name, &launch.variables);
        call.writes("EVOLVENET_WORKSPACE", folder).inside(folder);
        if let Some(variable) = launch.home_variable {
            call.env(variable, home.path());
        }
        let finished = call.watch(prompt.as_bytes(), &mut |line| {
            serde_json::from_str(line).iter().for_each(|event| driver.read(event, session));
            // An error here comes again below, where it can be returned.
            if let Some(login) = &mut home.login
                && login.pass_on().is_ok()
                && session.has_replied()
            {
                login.had_reply();
            }
            !session.is_hopeless
        });
        home.login.take().iter().try_for_each(|login| login.pass_on())?;
        let finished = finished.map_err(|unfinished| match unfinished {
            Unfinished::TimedOut(_, limit) => Unfinished::TimedOut(name.into(), limit),
            Unfinished::Overflowed(_, limit) => Unfinished::Overflowed(name.into(), limit),
            other => other,
        })?;
        driver.finish(&home, session);
        Ok(match session.ending.take() {
            Some(Ending::Answer(_)) | None if !finished.status.success() => Ending::of_message(
                &format!("it ended with {}: {}", finished.status, finished.last_words()),
            ),
            None => Ending::Error(format!("it gave no result: {}", finished.last_words())),
            Some(ending) => ending,
        })
    }

    /// The session's steps, after those that say what the host loaded of the harness.
    fn trace(&self, session: Session, files: &Harness) -> Trace {
        let (host, mut offered) = (self.program.host(), hosts::skills(files));
        offered.retain(|skill| {
            host.skills().iter().any(|folder| skill.path.as_str().starts_with(folder))
        });
        let listed = session.skills.iter().flatten();
        let (loaded, lost): (Vec<_>, Vec<_>) =
            offered.into_iter().partition(|skill| listed.clone().any(|name| skill.is_called(name)));
        let texts = host.instructions().iter().filter_map(|name| files.text(name));
        let texts = texts.map(|text| text.trim_start_matches('\u{feff}').trim());
        let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
        // A host may cut long instructions off without a word.
        let is_whole = |shown: &String| texts.iter().any(|text| shown.contains(text));
        let shown = &session.instructions_shown;
        let are_whole = shown.is_empty() || shown.iter().any(is_whole);
        let instructions = session.instructions.filter(|_| !texts.is_empty());
        let first = Step::Loaded {
            instructions: instructions.map(|are_loaded| are_loaded && are_whole),
            skills: session
                .skills
                .is_some()
                .then(|| loaded.into_iter().map(|skill| skill.name).collect()),
        };
        let lost = lost.into_iter().filter(|skill| session.skills.is_some() && !skill.is_manual);
        let lost = lost.map(|skill| Step::NotLoaded { skill: skill.name });
        Trace([first].into_iter().chain(lost).chain(session.steps).collect())
    }

    fn wait_out(&self, words: &str, lasts: Option<Duration>, paused: u32) -> Result<(), Fault> {
        let (name, stop) = (self.program.name(), self.shell.stop());
        let doubled = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(paused)).min(LONGEST_PAUSE);
        let pause = lasts.unwrap_or_default().max(doubled);
        if !stop.allows_pauses() || pause.max(LONGEST_PAUSE * paused) > LONGEST_LIMIT {
            return Err(Fault::Fatal(format!(
                "{name} is at a usage limit: {words}\n  fix: run this again when the limit has ended; \
                 no finished rollout is lost"
            )));
        }
        let shown = humantime::format_duration(Duration::from_secs(pause.as_secs()));
        let text = format!("paused for {shown}, because {name} is at a usage limit: {words}");
        // Every job meets the same limit, and one notice a minute is enough.
        let minute = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 60;
        self.shell.notice(format!("limit {minute}"), &text);
        stop.pause(pause)
    }
}
