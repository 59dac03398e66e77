//! Running users' commands: with a time limit, capped output, and no process left behind.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use protocol::{Digest, Hasher};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;

use super::{
    Fault, Sandbox, Stop,
    pipes::{Drain, set_nonblocking},
    processes::Family,
    setups::Setups,
};
use crate::lock;

/// Standard output is the answer, so more than this is an error. Of standard error, the end is kept.
const MAX_STDOUT: usize = 1 << 20;
const MAX_STDERR: usize = 256 << 10;
/// A command that prints more than this, of which only the end is kept, is taken never to stop.
const MAX_PRINTED: usize = 128 << 20;
/// Of output that is watched line by line, a longer line loses its start.
const MAX_LINE: usize = 32 << 20;
const POLL: Duration = Duration::from_millis(50);
/// A wait that overran by more than this was the machine's sleep, and is not the command's time.
const LONGEST_BEAT: Duration = Duration::from_secs(1);
/// A file that a command names is part of its fingerprint, up to this size.
const MAX_PROGRAM: u64 = 64 << 20;

/// What bubblewrap prints where AppArmor or the kernel keeps user namespaces from it.
const RESTRICTED: [&str; 4] = [
    "setting up uid map: Permission denied",
    "RTM_NEWADDR: Operation not permitted",
    "permissions to create",
    "permissions to creating",
];

/// Where and how a project's commands run.
pub struct Shell {
    folder: PathBuf,
    sandbox: Option<Sandbox>,
    stop: Stop,
    listener: OnceLock<Listener>,
    /// The subjects that the listener has been told of.
    told: Mutex<BTreeSet<String>>,
    pub(super) setups: Setups,
}

type Listener = Box<dyn Fn(&str) + Send + Sync>;
/// Is given each line of a command's output, and says whether the command may go on.
type Watch<'a> = &'a mut dyn FnMut(&str) -> bool;

pub struct Call<'a> {
    shell: &'a Shell,
    command: &'a str,
    timeout: Duration,
    folder: PathBuf,
    env: Vec<(OsString, OsString)>,
    /// Each with whether it may be written.
    mounts: Vec<(PathBuf, bool)>,
    keeps_end: bool,
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// Whether `stdout` is only the end of what was printed.
    pub overflowed: bool,
}

/// Why a command did not run to its end.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unfinished {
    #[error("cannot start `{0}`: {1}")]
    CannotStart(String, std::io::Error),
    #[error("`{0}` timed out after {limit}", limit = humantime::format_duration(*.1))]
    TimedOut(String, Duration),
    #[error("`{0}` was stopped, because it printed more than {limit} MiB", limit = .1 >> 20)]
    Overflowed(String, usize),
    #[error(transparent)]
    Other(#[from] Fault),
}

impl From<std::io::Error> for Unfinished {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<Unfinished> for Fault {
    fn from(unfinished: Unfinished) -> Self {
        match unfinished {
            Unfinished::Other(fault) => fault,
            failed => Self::Failed(failed.to_string()),
        }
    }
}

/// Why a sandbox cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    #[error("`bwrap` is not installed")]
    NotInstalled,
    #[error("bubblewrap is for Linux only")]
    NotOnThisSystem,
    #[error("it did not run the command that it was given")]
    RanNothing,
    #[error("this system does not let bubblewrap make its namespaces ({0})")]
    Restricted(String),
    #[error(transparent)]
    Failed(#[from] Fault),
}

impl Sandbox {
    /// Proves that the sandbox can run a command. Nothing is ever run outside it instead.
    pub fn prove(&self, project: &Path) -> Result<(), SandboxError> {
        if self.wrapper.is_none() && !cfg!(target_os = "linux") {
            return Err(SandboxError::NotOnThisSystem);
        }
        let shell = Shell::new(project.to_owned(), Some(self.clone()));
        let finished = match shell.call("echo ready", Duration::from_secs(120)).try_run(&[]) {
            Err(Unfinished::CannotStart(..)) => return Err(SandboxError::NotInstalled),
            Ok(finished) if RESTRICTED.iter().any(|words| finished.stderr.contains(words)) => {
                return Err(SandboxError::Restricted(finished.last_words()));
            }
            finished => finished.map_err(Fault::from)?.succeeded("it")?,
        };
        finished.stdout.contains("ready").then_some(()).ok_or(SandboxError::RanNothing)
    }

    #[deprecated(note = "use `prove`")]
    pub fn probe(&self, project: &Path) -> Result<(), String> {
        self.prove(project).map_err(|error| error.to_string())
    }
}

impl Shell {
    pub fn new(folder: PathBuf, sandbox: Option<Sandbox>) -> Self {
        let (stop, listener, told, setups) = Default::default();
        Self { folder, sandbox, stop, listener, told, setups }
    }

    /// Has `listener` told of what a person should know while commands run, such as a pause.
    pub fn on_notice(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// Tells the listener, once for each subject.
    pub(crate) fn notice(&self, subject: String, text: &str) {
        if lock(&self.told).insert(subject) {
            self.listener.get().into_iter().for_each(|listener| listener(text));
        }
    }

    pub(crate) fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    pub fn call<'a>(&'a self, command: &'a str, timeout: Duration) -> Call<'a> {
        Call {
            shell: self,
            command,
            timeout,
            folder: self.folder.clone(),
            env: Vec::new(),
            mounts: Vec::new(),
            keeps_end: false,
        }
    }

    /// Covers a command's text and the programs that it names, so that editing one empties the cache.
    pub fn fingerprint(&self, command: &str) -> Digest {
        let mut hasher = Hasher::new("command").bytes(command);
        let mut redirected = false;
        for word in command.split_whitespace() {
            let name = word.trim_matches(['"', '\'', ';', '(', ')']);
            let is_output =
                redirected || [".log", ".out"].iter().any(|ending| name.ends_with(ending));
            redirected = word.ends_with('>');
            let files = [name.to_owned(), format!("{}.py", name.replace('.', "/"))]
                .map(|name| self.folder.join(name));
            for file in files.iter().filter(|_| !is_output) {
                if fs::metadata(file).is_ok_and(|file| file.is_file() && file.len() <= MAX_PROGRAM)
                {
                    hasher = hasher.bytes(fs::read(file).unwrap_or_default());
                }
            }
        }
        hasher.finish()
    }
}

impl Call<'_> {
    pub fn env(&mut self, name: &'static str, value: impl Into<OsString>) -> &mut Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Lets those of our variables that `is_wanted` picks into a sandbox.
    pub(crate) fn passes(&mut self, is_wanted: impl Fn(&str) -> bool) -> &mut Self {
        let wanted = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&is_wanted));
        // First, so that what the caller sets wins.
        self.env.splice(..0, wanted);
        self
    }

    /// Lets a file or a folder into a sandbox.
    pub(crate) fn mounts(&mut self, path: PathBuf, is_writable: bool) -> &mut Self {
        self.mounts.push((path, is_writable));
        self
    }

    /// Names a folder that the command may read.
    pub fn reads(&mut self, name: &'static str, folder: &Path) -> &mut Self {
        self.mounts.push((folder.to_owned(), false));
        self.env(name, folder)
    }

    /// Names a folder that the command may write.
    pub fn writes(&mut self, name: &'static str, folder: &Path) -> &mut Self {
        self.mounts.push((folder.to_owned(), true));
        self.env(name, folder)
    }

    pub fn inside(&mut self, folder: &Path) -> &mut Self {
        folder.clone_into(&mut self.folder);
        self
    }

    /// For a command whose standard output is a log, and no answer.
    pub(crate) fn keeps_end(&mut self) -> &mut Self {
        self.keeps_end = true;
        self
    }

    /// Runs it with one line of JSON on standard input.
    pub fn run_with(&self, input: &impl Serialize) -> Result<Finished, Fault> {
        let mut json =
            serde_json::to_vec(input).map_err(|error| Fault::Fatal(error.to_string()))?;
        json.push(b'\n');
        self.run(&json)
    }

    pub fn run(&self, input: &[u8]) -> Result<Finished, Fault> {
        Ok(self.try_run(input)?)
    }

    /// The same, for a caller to whom it matters why a command did not end.
    pub(crate) fn try_run(&self, input: &[u8]) -> Result<Finished, Unfinished> {
        self.start(input, None)
    }

    /// The same, with its output going to `watch` and not kept. It is killed if `watch` says so.
    pub(crate) fn watch(&self, input: &[u8], watch: Watch) -> Result<Finished, Unfinished> {
        self.start(input, Some(watch))
    }

    /// Starts it, with pipes for all three streams.
    pub(super) fn spawn(&self) -> std::io::Result<Family> {
        let mut command = match &self.shell.sandbox {
            Some(sandbox) => sandbox.command(&self.shell.folder, &self.folder, &self.mounts),
            None => Command::new("/bin/sh"),
        };
        command.arg("-c").arg(self.command).current_dir(&self.folder).env_remove("EVOLVENET_KEY");
        command.env_remove(super::SESSION);
        command.envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Family::start(&mut command)
    }

    fn start(&self, input: &[u8], watch: Option<Watch>) -> Result<Finished, Unfinished> {
        let mut family =
            self.spawn().map_err(|error| Unfinished::CannotStart(self.command.into(), error))?;
        let output = self.attend(&mut family, input, watch);
        let status = family.end(output.is_err())?;
        let [(stdout, overflowed), (stderr, _)] = output?;
        Ok(Finished { status, stdout, stderr, overflowed })
    }

    /// Feeds and drains the pipes until the command ends. Children that hold them open do not count.
    fn attend(
        &self,
        family: &mut Family,
        mut input: &[u8],
        mut watch: Option<Watch>,
    ) -> Result<[(String, bool); 2], Unfinished> {
        let child = &mut family.leader;
        let mut stdin = child.stdin.take();
        let mut outputs = [
            Drain::new(child.stdout.take(), if watch.is_some() { MAX_LINE } else { MAX_STDOUT })?,
            Drain::new(child.stderr.take(), MAX_STDERR)?,
        ];
        let limits =
            [if watch.is_some() || self.keeps_end { MAX_PRINTED } else { MAX_STDOUT }, MAX_PRINTED];
        stdin.iter().try_for_each(set_nonblocking)?;
        let (mut spent, mut last, mut nap) =
            (Duration::ZERO, Instant::now(), Duration::from_micros(100));
        loop {
            let ended = family.has_ended();
            match stdin.as_mut().map(|pipe| pipe.write(input)) {
                Some(Ok(written)) if written < input.len() => input = &input[written..],
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
                _ => stdin = None,
            }
            for (output, limit) in outputs.iter_mut().zip(limits) {
                output.drain();
                if output.total > limit {
                    return Err(Unfinished::Overflowed(self.command.into(), limit));
                }
            }
            if let Some(watch) = &mut watch
                && !outputs[0].take_lines(ended).lines().all(watch)
            {
                return Ok(outputs.map(Drain::finish));
            } else if self.shell.stop.is_due() && !ended {
                return Err(Fault::Stopped.into());
            } else if ended {
                return Ok(outputs.map(Drain::finish));
            }
            spent += std::mem::replace(&mut last, Instant::now()).elapsed().min(LONGEST_BEAT);
            if spent >= self.timeout {
                return Err(Unfinished::TimedOut(self.command.into(), self.timeout));
            }
            let readable = outputs.iter().filter_map(|output| output.pipe.as_ref());
            let mut pipes: Vec<_> = readable.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
            // With its output closed, a command is nearly always about to end.
            let wait = if pipes.is_empty() { nap } else { POLL };
            nap = POLL.min(if pipes.is_empty() { nap * 2 } else { nap });
            pipes.extend(stdin.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::OUT)));
            let _ = poll(&mut pipes, Timespec::try_from(wait).ok().as_ref());
        }
    }
}

impl Finished {
    /// The last few lines that it printed.
    pub fn last_words(&self) -> String {
        let text = format!("{}\n{}", self.stdout.trim(), self.stderr.trim());
        let text = text.trim();
        text[text.ceil_char_boundary(text.len().saturating_sub(1500))..].to_owned()
    }

    /// Turns a failure into a fault that names `who`.
    pub fn succeeded(self, who: &str) -> Result<Self, Fault> {
        if !self.status.success() {
            let words = Some(self.last_words()).filter(|words| !words.is_empty());
            Err(Fault::Failed(format!(
                "{who} ended with {}: {}",
                self.status,
                words.as_deref().unwrap_or("no output")
            )))
        } else {
            Ok(self)
        }
    }
}
