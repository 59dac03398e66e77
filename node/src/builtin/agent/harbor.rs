//! The `harbor` agent: Harbor runs one of its tasks, with its own agent, environment and verifier.
//!
//! The harness reaches that agent as extra instructions and as skills.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use harness::hosts::{self, Host};
use protocol::{Digest, Harness, Hasher, text_of};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Agent, AgentConfig, Answer, Made, Request};
use crate::{
    builtin::setup::{Setup, SetupError},
    judge::Judgement,
    work::{Fault, Shell},
};

/// The artifact that holds what Harbor's verifier made of a run.
pub(crate) const VERDICT: &str = "verdict.json";
/// How much of the end of the verifier's output, and of each of the agent's logs, is kept.
const LOG_BYTES: usize = 8000;
const MAX_LOGS: usize = 8;

/// `[agent.harbor]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HarborConfig {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub env: Option<String>,
    /// More arguments for `harbor run`.
    pub args: Vec<String>,
}

struct HarborAgent {
    options: Vec<String>,
    timeout: Duration,
    shell: Arc<Shell>,
    fingerprint: Digest,
}

pub(super) fn make(config: &AgentConfig, setup: &Setup) -> Made {
    let HarborConfig { agent, model, env, args } = &config.harbor;
    let (shell, timeout) = (setup.shell.clone(), config.timeout());
    let unusable = |key, fix| move |why: Fault| SetupError::Unusable { key, why: why.into(), fix };
    if agent.is_none() {
        let fix = "name one of Harbor's under [agent.harbor], as in `agent = \"claude-code\"`";
        return Err(SetupError::Missing {
            table: "agent",
            kind: "harbor",
            key: "harbor.agent",
            fix,
        });
    } else if shell.sandbox().is_some() {
        let why = Fault::Fatal("Harbor cannot reach its environments from a sandbox".into());
        return Err(unusable(
            "sandbox",
            "remove [sandbox]; Harbor's environment confines the agent",
        )(why));
    }
    let version = shell
        .call("harbor --version", timeout)
        .run(&[])
        .and_then(|it| it.succeeded("`harbor --version`"));
    let version = version
        .map_err(unusable("agent.kind", "run `pip install harbor`, and put it on the PATH"))?;
    let named = [("--agent", agent), ("--model", model), ("--env", env)].into_iter();
    let named = named.filter_map(|(flag, value)| Some([flag.to_owned(), value.clone()?])).flatten();
    let options: Vec<_> = named.chain(args.clone()).collect();
    // An agent or an environment of the user's own is named as `module:Class`.
    let own_code = shell.fingerprint(&options.join(" ").replace(':', " "));
    let fingerprint =
        Hasher::new("harbor").bytes(version.stdout).bytes(&config.version).digest(own_code);
    Ok(Arc::new(HarborAgent { options, timeout, shell, fingerprint: fingerprint.finish() }))
}

fn end_of(file: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    text[text.ceil_char_boundary(text.len().saturating_sub(LOG_BYTES))..].trim().to_owned()
}

/// Writes the harness into `folder`, and returns the options that name its parts.
fn lay_out(harness: &Harness, folder: &Path) -> std::io::Result<Vec<(&'static str, PathBuf)>> {
    let files = hosts::workspace(harness, Host::ClaudeCode).files.without_links();
    harness::folder::write(&files, &folder.join("harness"))?;
    let skills = hosts::skills(&files)
        .into_iter()
        .filter(|skill| skill.folder().starts_with(Host::ClaudeCode.skills()[0]));
    let mut options: Vec<_> =
        skills.map(|skill| ("--skill", folder.join("harness").join(skill.folder()))).collect();
    let (instructions, file) =
        (hosts::all_instructions(&harness.without_links()), folder.join("instructions.md"));
    if !instructions.trim().is_empty() {
        fs::write(&file, instructions)?;
        options.push(("--extra-instruction-path", file));
    }
    Ok(options)
}

/// The reward in a trial's result. An agent that ran out of time has been verified like any other.
fn reward(result: &Value) -> Result<f64, Fault> {
    let (exception, rewards) = (&result["exception_info"], &result["verifier_result"]["rewards"]);
    let all: Vec<_> = rewards
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, reward)| reward.as_f64())
        .collect();
    if !exception.is_null()
        && (exception["exception_type"] != "AgentTimeoutError" || all.is_empty())
    {
        let [kind, message] =
            ["exception_type", "exception_message"].map(|key| text_of(&exception[key]));
        return Err(Fault::Failed(format!(
            "Harbor's trial ended with {kind}: {}",
            crate::words::clip(&message, 1500)
        )));
    }
    let mean = (!all.is_empty()).then(|| all.iter().sum::<f64>() / all.len() as f64);
    rewards["reward"]
        .as_f64()
        .or(mean)
        .ok_or(Fault::Failed("Harbor's verifier gave no reward".into()))
}

impl Agent for HarborAgent {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let task =
            request.scratch.harbor.get().ok_or(Fault::Fatal("this is no Harbor task".into()))?;
        let scratch = tempfile::tempdir()?;
        let mut paths = lay_out(&request.harness.harness, scratch.path())?;
        paths.extend([("--path", task.clone()), ("--jobs-dir", scratch.path().to_owned())]);
        let paths = paths
            .iter()
            .flat_map(|(flag, path)| [(*flag).into(), path.to_string_lossy().into_owned()]);
        let words: Vec<_> = paths.chain(self.options.clone()).collect();
        let words = shlex::try_join(words.iter().map(String::as_str))
            .map_err(|error| Fault::Fatal(error.to_string()))?;
        // Its telemetry would describe the job to its makers.
        let command = format!(
            "HARBOR_TELEMETRY=off PYTHONPATH=\"$PWD${{PYTHONPATH:+:$PYTHONPATH}}\" exec harbor run --quiet --yes --job-name job {words}"
        );
        let finished = self.shell.call(&command, self.timeout).keeps_end().run(&[])?;
        let mut folders = fs::read_dir(scratch.path().join("job")).into_iter().flatten().flatten();
        let Some(trial) = folders
            .find_map(|entry| Some(entry.path()).filter(|it| it.join("result.json").exists()))
        else {
            return Err(Fault::Failed(format!("Harbor ran no trial: {}", finished.last_words())));
        };
        let result: Value = serde_json::from_slice(&fs::read(trial.join("result.json"))?)
            .map_err(std::io::Error::from)?;
        let (reward, usage) = (reward(&result)?, &result["agent_result"]);
        let verdict = Judgement::new(reward, &end_of(&trial.join("verifier/test-stdout.txt")));
        fs::write(request.scratch.artifacts()?.join(VERDICT), json!(verdict).to_string())?;
        let logs = walkdir::WalkDir::new(trial.join("agent"))
            .max_depth(1)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let logs = logs
            .filter(|log| log.file_type().is_file())
            .take(MAX_LOGS)
            .map(|log| end_of(log.path()));
        Ok(Answer {
            output: format!("Harbor's reward: {reward}"),
            trace: Vec::from_iter(logs).join("\n"),
            tokens: ["n_input_tokens", "n_output_tokens"]
                .iter()
                .filter_map(|key| usage[key].as_u64())
                .fold(0, u64::saturating_add),
            money: usage["cost_usd"].as_f64().unwrap_or(0.0),
        })
    }
}
