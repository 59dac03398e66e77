//! The `command` judge: any program that scores an answer.

use std::{sync::Arc, time::Duration};

use protocol::{Digest, Task};
use serde_json::{Value, json};

use super::{Judge, JudgeConfig, Judgement, Made};
use crate::builtin::setup::Setup;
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
        let Task { id, input, expected, tags, .. } = task;
        let case = json!({"id": id, "input": input, "expected": expected, "output": answer.output, "tags": tags});
        let mut call = self.shell.call(&self.command, self.timeout);
        let finished = call.reads("EVOLVENET_ARTIFACTS", &scratch.artifacts()?).run_with(&case)?;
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
        let score = reply.get("score").unwrap_or(&reply);
        match score.as_f64().or(score.as_bool().map(f64::from)) {
            Some(score) if (0.0..=1.0).contains(&score) => {
                Ok(Judgement::new(score, &protocol::text_of(&reply["feedback"])))
            }
            _ => Err(Fault::Failed(format!(
                "the judge printed {:?}; it must print a score from 0 to 1, or {{\"score\", \
                 \"feedback\"}}",
                crate::words::clip(last_line, 200)
            ))),
        }
    }
}
