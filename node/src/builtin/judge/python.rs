//! The `python` judge: the answer is code, and it is run with the task's tests under limits.

use std::{sync::Arc, time::Duration};

use protocol::{Digest, Hasher, Task};
use serde_json::json;

use super::{CODE_TIMEOUT, Judge, JudgeConfig, Judgement, Made, Unjudgeable, matching::fenced};
use crate::builtin::setup::{Setup, SetupError};
use crate::{
    agent::Answer,
    work::{Fault, Scratch, Shell, Unfinished},
};

const RUNNER: &str = include_str!("python_runner.py");
const COMMAND: &str = r#"exec "$EVOLVENET_PYTHON" -I -c "$EVOLVENET_RUNNER""#;

pub struct PythonJudge {
    pub python: String,
    pub timeout: Duration,
    pub shell: Arc<Shell>,
}

pub(super) fn make(config: &JudgeConfig, setup: &Setup) -> Made {
    if setup.shell.sandbox().is_none() {
        return Err(SetupError::NoSandbox);
    }
    Ok(Arc::new(PythonJudge {
        python: config.python.clone().unwrap_or("python3".into()),
        timeout: config.timeout.unwrap_or(CODE_TIMEOUT),
        shell: setup.shell.clone(),
    }))
}

impl Judge for PythonJudge {
    fn fingerprint(&self) -> Digest {
        Hasher::new("python judge").bytes(RUNNER).value(&(&self.python, self.timeout)).finish()
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        let test = task.expected.get("test").unwrap_or(&task.expected);
        test.as_str().filter(|test| !test.trim().is_empty()).map(drop).ok_or(Unjudgeable::NotTest)
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        self.examine(task).map_err(|flaw| flaw.to_string())
    }

    fn reference(&self, _: &Task) -> Option<String> {
        None
    }

    fn judge(&self, task: &Task, answer: &Answer, _: &Scratch) -> Result<Judgement, Fault> {
        let folder = tempfile::tempdir()?;
        // An exit code could be the answer's own `sys.exit(0)`, so the runner ends with a password.
        let password = Digest::of(folder.path().as_os_str().as_encoded_bytes()).to_string();
        let case = json!({
            "answer": fenced(&answer.output).unwrap_or(&answer.output),
            "test": task.expected.get("test").unwrap_or(&task.expected),
            "load": task.expected.is_string(),
            "seconds": self.timeout.as_secs().max(1),
            "password": password,
        });
        // The runner limits processor time. This limit is for code that only waits.
        let mut call = self.shell.call(COMMAND, self.timeout * 4);
        call.env("EVOLVENET_PYTHON", &self.python).env("EVOLVENET_RUNNER", RUNNER);
        call.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1");
        let finished = match call
            .writes("EVOLVENET_WORKSPACE", folder.path())
            .inside(folder.path())
            .try_run(format!("{case}\n").as_bytes())
        {
            Err(Unfinished::TimedOut(..)) => {
                return Ok(Judgement::wrong("the code did not end in time"));
            }
            Err(Unfinished::Overflowed(..)) => {
                return Ok(Judgement::wrong("the code printed too much"));
            }
            finished => finished?,
        };
        match finished.stdout.strip_prefix("started\n") {
            None => Err(Fault::Fatal(format!(
                "{} does not run: {}",
                self.python,
                finished.last_words()
            ))),
            Some(rest) if rest.trim_end().ends_with(&password) => Ok(Judgement::right()),
            Some(rest) if rest.trim().is_empty() => {
                Ok(Judgement::wrong("the code was stopped at a limit, or ended before its tests"))
            }
            Some(rest) => Ok(Judgement::wrong(rest.trim())),
        }
    }
}
