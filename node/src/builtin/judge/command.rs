//! The `command` judge: any program that scores an answer.

use std::{sync::Arc, time::Duration};

use protocol::{Digest, Task};
use serde_json::{Value, json};

use super::{Judge, JudgeConfig, Judgement, Made};
use crate::builtin::{persistent::Started, setup::Setup};
use crate::{
    agent::Answer,
    work::{Fault, Scratch, Shell},
};

pub struct CommandJudge {
    command: String,
    timeout: Duration,
    shell: Arc<Shell>,
    fingerprint: Digest,
}

pub(super) fn make(config: &JudgeConfig, setup: &Setup) -> Made {
    let command = config.command.clone().unwrap_or_default();
    let timeout = config.timeout.unwrap_or(config.usual_timeout);
    Ok(Arc::new(CommandJudge::new(command, timeout, setup.shell.clone())))
}

impl CommandJudge {
    pub fn new(command: String, timeout: Duration, shell: Arc<Shell>) -> Self {
        Self { fingerprint: shell.fingerprint(&command), command, timeout, shell }
    }
}

impl Judge for CommandJudge {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        let mut call = self.shell.call(&self.command, self.timeout);
        let finished = call
            .reads("EVOLVENET_ARTIFACTS", &scratch.artifacts()?)
            .run_with(&case(task, answer))?;
        // As with `test` and `grep -q`, a silent exit 0 or 1 is the verdict. A crash prints something.
        let silent = finished.stdout.trim().is_empty();
        match finished.status.code() {
            Some(0) if silent => return Ok(Judgement::right()),
            Some(1) if silent && finished.stderr.trim().is_empty() => {
                return Ok(Judgement::wrong("the judge exited with 1"));
            }
            _ => {}
        }
        let stdout = finished.succeeded("the judge")?.stdout;
        let last_line = stdout.trim().lines().next_back().unwrap_or_default();
        let reply: Value = serde_json::from_str(&stdout)
            .or_else(|_| serde_json::from_str(last_line))
            .unwrap_or_default();
        judgement_in(&reply, last_line)
    }
}

fn case(Task { id, input, expected, tags, .. }: &Task, answer: &Answer) -> Value {
    json!({"id": id, "input": input, "expected": expected, "output": answer.output, "tags": tags})
}

fn judgement_in(reply: &Value, printed: &str) -> Result<Judgement, Fault> {
    let score = reply.get("score").unwrap_or(reply);
    match score.as_f64().or(score.as_bool().map(f64::from)) {
        Some(score) if (0.0..=1.0).contains(&score) => {
            Ok(Judgement::new(score, &protocol::text_of(&reply["feedback"])))
        }
        _ => Err(Fault::Failed(format!(
            "the judge printed {:?}; it must print a score from 0 to 1, or {{\"score\", \"feedback\"}}",
            crate::words::clip(printed, 200)
        ))),
    }
}

/// The same, for a command that stays running or a Python function.
pub(in crate::builtin) struct PersistentJudge(pub Started);

impl Judge for PersistentJudge {
    fn fingerprint(&self) -> Digest {
        self.0.1
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        let mut call = case(task, answer);
        let subject = Digest::of(call.to_string().as_bytes());
        (call["trace"], call["artifacts"]) = (json!(answer.trace), json!(scratch.used_artifacts()));
        let reply = self.0.0.call(subject, call)?;
        judgement_in(&reply, &reply["score"].to_string())
    }
}
