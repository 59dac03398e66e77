//! Running the Python and JavaScript that a promptfoo file has or names, and promptfoo itself.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use protocol::{Digest, Hasher};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    words::clip,
    work::{Fault, Shell},
};

const PYTHON_RUNNER: &str = include_str!("runner.py");
const NODE_RUNNER: &str = include_str!("runner.mjs");
const MAX_RESULT: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Language {
    Python,
    JavaScript,
}

/// A function of the user's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Code {
    pub language: Language,
    pub source: Place,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    /// An expression, or a function's body if it has several lines.
    Inline(String),
    /// The digest is there so that answers are judged again when the file changes.
    File { path: PathBuf, function: Option<String>, digest: Digest },
}

/// How a function has ended, if it could be run.
pub(super) type Outcome = Result<Value, Thrown>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Thrown(String);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Report {
    Value(Value),
    Thrown(String),
    /// It would end the same way for any answer.
    Broken(String),
}

/// There is one only where the owner has set `run_code`.
#[derive(Clone)]
pub(super) struct Runner {
    pub shell: Arc<Shell>,
    pub python: String,
    pub timeout: Duration,
}

impl Code {
    pub fn inline(language: Language, text: &str) -> Self {
        Self { language, source: Place::Inline(text.into()) }
    }
}

impl Language {
    pub fn of_file(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "js" | "cjs" | "mjs" | "ts" | "cts" | "mts" => Some(Self::JavaScript),
            _ => None,
        }
    }
}

impl Runner {
    pub fn fingerprint(&self) -> Digest {
        Hasher::new("runner").bytes(PYTHON_RUNNER).bytes(NODE_RUNNER).bytes(&self.python).finish()
    }

    /// Calls a function with a value, which inline code knows by `name`, and a context.
    pub fn call(
        &self,
        code: &Code,
        (name, value): (&str, &Value),
        context: &Value,
        folder: &Path,
    ) -> Result<Outcome, Fault> {
        let job = json!({"source": code.source, "name": name, "value": value, "context": context});
        self.run(code.language, &job, folder)
    }

    /// The version of the promptfoo that is installed, if one is.
    pub fn promptfoo_version(&self) -> Option<String> {
        let found =
            self.run(Language::JavaScript, &json!({"promptfoo": null}), self.shell.folder());
        found.ok()?.ok()?.as_str().map(Into::into)
    }

    /// Has promptfoo's `runAssertion` called with these arguments.
    pub fn ask_promptfoo(&self, arguments: Value, folder: &Path) -> Result<Outcome, Fault> {
        self.run(Language::JavaScript, &json!({"promptfoo": arguments}), folder)
    }

    fn run(&self, language: Language, job: &Value, folder: &Path) -> Result<Outcome, Fault> {
        let (command, program, runner) = match language {
            Language::Python => (
                r#"exec "$EVOLVENET_PROGRAM" -B -c "$EVOLVENET_RUNNER""#,
                &*self.python,
                PYTHON_RUNNER,
            ),
            Language::JavaScript => (
                r#"exec "$EVOLVENET_PROGRAM" --input-type=module -e "$EVOLVENET_RUNNER""#,
                "node",
                NODE_RUNNER,
            ),
        };
        // The user's code may print, so the result goes into a file.
        let (results, project) = (tempfile::tempdir()?, std::path::absolute(self.shell.folder())?);
        let program = if program.contains('/') { project.join(program) } else { program.into() };
        let mut call = self.shell.call(command, self.timeout);
        call.env("EVOLVENET_PROGRAM", &program)
            .env("EVOLVENET_RUNNER", runner)
            .env("EVOLVENET_PROJECT", &project);
        call.env("PROMPTFOO_DISABLE_TELEMETRY", "1").env("PROMPTFOO_CACHE_ENABLED", "false");
        call.writes("EVOLVENET_RESULTS", results.path()).inside(folder).keeps_end();
        let finished = call.run_with(job)?;
        let file = results.path().join("result.json");
        let is_small = fs::metadata(&file).is_ok_and(|file| file.len() <= MAX_RESULT);
        let report =
            is_small.then(|| serde_json::from_slice(&fs::read(&file).ok()?).ok()).flatten();
        match report {
            Some(Report::Value(value)) => Ok(Ok(value)),
            Some(Report::Thrown(message)) => Ok(Err(Thrown(clip(&message, 500)))),
            Some(Report::Broken(message)) => Err(Fault::Failed(format!(
                "the task file's code cannot run: {}",
                clip(&message, 500)
            ))),
            None if finished.status.code() == Some(127) => Err(Fault::Fatal(format!(
                "the task file has code, and `{}` is not installed or not in the sandbox",
                program.display()
            ))),
            None => Err(Fault::Failed(format!(
                "the task file's code gave no result of at most {} MiB: {}",
                MAX_RESULT >> 20,
                finished.last_words()
            ))),
        }
    }
}
