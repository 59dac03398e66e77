//! Lean 4 as a warm process, which checks proofs, tries tactics and searches theorems.
//!
//! The `.lean` files here are one program, which `lean --run` interprets. It imports what a task asks
//! for once, and keeps the state after every command, so a call costs only its new text.

mod answer;
mod library;
pub(super) mod tactics;

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, LazyLock, Mutex, OnceLock},
    time::Duration,
};

pub use library::Library;
use protocol::{Digest, Hasher, Task, lean_code_in};
use regex::Regex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Fault, lock,
    work::{Server, Shell, Way},
};

const PROGRAM: &str = concat!(
    "import Lean\n",
    include_str!("load.lean"),
    include_str!("check.lean"),
    include_str!("search.lean"),
    include_str!("fit.lean"),
    include_str!("describe.lean"),
    include_str!("module.lean"),
    include_str!("serve.lean"),
);
/// Lean bounds a proof by its steps. This is for work that it does not count, and for large imports.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TEXT: usize = 256 << 10;
/// The replies that are kept, after which all are forgotten.
const MAX_REPLIES: usize = 500_000;

static UNPROVED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*(?::=\s*(?:by)?\s*(?:sorry)?\s*)?$").expect("valid regex"));

/// A theorem to prove, as Lean has read it.
#[derive(Deserialize)]
pub(super) struct Goal {
    name: String,
    /// Its text, without what precedes it in the task.
    pub statement: String,
    /// The variables that a proof can take apart.
    pub variables: Vec<String>,
    pub definitions: Vec<String>,
}

/// Imported theorems that may help with a goal.
#[derive(Default, Deserialize)]
pub(super) struct Hints {
    /// The theorems that reduce an equation of its type to another one.
    pub bridges: Vec<String>,
    /// The theorems that take one of its operations a step, as from `n + 1` to `n`.
    pub steps: Vec<String>,
    /// The theorems that `apply` accepts on it.
    pub theorems: Vec<String>,
    /// What `rw` accepts on it, such as `← Nat.mul_comm`.
    pub rewrites: Vec<String>,
}

/// A theorem that a search has found.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Theorem {
    pub name: String,
    pub statement: String,
}

/// A result, or why Lean or evolvenet turned the text down.
pub type Checked<T> = Result<Result<T, String>, Fault>;

/// The `lean` on the `PATH`. A *task* is any imports and definitions, and then a theorem without its proof.
pub struct Lean {
    shell: Arc<Shell>,
    /// One is started for each call that finds none idle.
    idle: Mutex<Vec<Server>>,
    /// Lean counts steps and not time, so the same call has the same reply.
    replies: Mutex<HashMap<Digest, Result<Value, String>>>,
    version: OnceLock<String>,
}

impl Lean {
    /// Nothing is started before the first call.
    pub fn new(shell: Arc<Shell>) -> Self {
        let (idle, replies, version) = Default::default();
        Self { shell, idle, replies, version }
    }

    /// What `lean --version` prints.
    pub fn version(&self) -> Result<&str, Fault> {
        if let Some(version) = self.version.get() {
            return Ok(version);
        }
        let printed = self.shell.call("lean --version", TIMEOUT).run(b"")?.succeeded("`lean`")?;
        Ok(self.version.get_or_init(|| printed.stdout.trim().into()))
    }

    pub(super) fn fingerprint(&self, role: &str) -> Digest {
        Hasher::new("lean").bytes(role).bytes(PROGRAM).value(&self.version.get()).finish()
    }

    fn server(&self) -> Result<Server, Fault> {
        let command = r#"exec lean --run "$EVOLVENET_FOLDERS/Server.lean""#.into();
        let (way, opening) = (Way::Command { command, env: Vec::new() }, json!({"do": "greet"}));
        let server = Server::new("Lean", way, Some(opening), self.shell.clone(), TIMEOUT)?;
        fs::write(server.folder.path().join("Server.lean"), PROGRAM)?;
        match server.greet() {
            Err(Fault::Failed(why)) => Err(Fault::Fatal(format!(
                "evolvenet is tested with Lean 4.33, and cannot use `{}`: {why}",
                self.version()?
            ))),
            greeted => greeted.map(|_| server),
        }
    }

    fn call<T: DeserializeOwned>(&self, call: Value) -> Checked<T> {
        let key = Digest::of(call.to_string().as_bytes());
        let known = lock(&self.replies).get(&key).cloned();
        let reply = match known {
            Some(reply) => reply,
            None => {
                let idle = lock(&self.idle).pop();
                let server = idle.map_or_else(|| self.server(), Ok)?;
                let mut reply = server.call(key, call)?;
                lock(&self.idle).push(server);
                let refusal = reply["refused"].as_str().map(str::to_owned);
                let reply = refusal.map_or_else(|| Ok(reply["result"].take()), Err);
                let mut replies = lock(&self.replies);
                if replies.len() >= MAX_REPLIES {
                    replies.clear();
                }
                replies.entry(key).or_insert(reply).clone()
            }
        };
        let read = |value| {
            serde_json::from_value(value)
                .map_err(|error| Fault::Failed(format!("Lean's reply is malformed: {error}")))
        };
        Ok(match reply {
            Ok(value) => Ok(read(value)?),
            Err(why) => Err(why),
        })
    }

    fn about<T: DeserializeOwned>(&self, task: &str, mut call: Value) -> Checked<T> {
        if task.len() > MAX_TEXT {
            return Ok(Err(format!("a theorem is limited to {} KiB", MAX_TEXT >> 10)));
        }
        call["task"] = UNPROVED.replace(task.trim_start_matches('\u{feff}'), "").into();
        self.call(call)
    }

    pub(super) fn goal(&self, task: &str) -> Checked<Goal> {
        let goal = self.about(task, json!({"do": "describe"}))?;
        Ok(goal.map_err(|why| format!("the theorem cannot be read: {why}")))
    }

    pub(super) fn hints(&self, task: &str) -> Checked<Hints> {
        self.about(task, json!({"do": "hints"}))
    }

    /// The theorem with its proof, as it would stand in a file, if `answer` proves it.
    ///
    /// An answer is what follows `:=`, or tactics without their `by`, or any lemmas and then the
    /// whole theorem. It may cite the library.
    pub fn check(&self, task: &str, library: &Library, answer: &str) -> Checked<String> {
        let statement = match self.goal(task)? {
            Ok(_) if answer.len() > MAX_TEXT => {
                return Ok(Err(format!("a proof is limited to {} KiB", MAX_TEXT >> 10)));
            }
            Ok(goal) => goal.statement,
            Err(why) => return Ok(Err(why)),
        };
        let given = task.split_once(statement.trim()).map_or("", |(before, _)| before);
        let texts = match answer::readings(given, &statement, answer) {
            Ok(texts) => texts,
            Err(refusal) => return Ok(Err(refusal.to_string())),
        };
        let mut flaws = Vec::new();
        for text in texts {
            let call = json!({"do": "check", "library": library.needed_by(&text), "text": text});
            match self.about::<Option<String>>(task, call)?.unwrap_or_else(Some) {
                Some(flaw) => flaws.push(flaw),
                None => return Ok(Ok(text)),
            }
        }
        Ok(Err(match &flaws[..] {
            [tactics, term] => format!("read as tactics:\n{tactics}\nread as a term:\n{term}"),
            _ => flaws.concat(),
        }))
    }

    /// The same, if the library has no theorem of that name yet.
    pub fn new_lemma(&self, task: &str, library: &Library, answer: &str) -> Checked<String> {
        match self.goal(task)? {
            Ok(Goal { name, .. }) if self.has(task, library, &name)? => {
                Ok(Err(format!("the library has a `{name}` already")))
            }
            _ => self.check(task, library, answer),
        }
    }

    /// Whether a line of tactics closes the goal. The kernel has not checked that.
    pub(super) fn attempt(
        &self,
        task: &str,
        library: &Library,
        script: &str,
        heartbeats: u64,
    ) -> Result<bool, Fault> {
        let call = json!({"do": "attempt", "library": library.needed_by(script), "script": script, "heartbeats": heartbeats});
        Ok(lean_code_in(script).is_none() && self.about(task, call)? == Ok(true))
    }

    /// Whether the library's lemma of this name holds under the task's imports.
    pub(super) fn has(&self, task: &str, library: &Library, lemma: &str) -> Result<bool, Fault> {
        let call = json!({"do": "has", "library": library.needed_by(lemma), "name": lemma});
        Ok(self.about(task, call)? == Ok(true))
    }

    /// Why each command of the library that fails under the task's imports does so.
    pub fn problems(&self, task: &str, library: &Library) -> Checked<Vec<String>> {
        self.about(task, json!({"do": "problems", "library": library.whole()}))
    }

    /// The theorems of the library and of the task's imports that have all of `words` in their names
    /// or statements. With no words, those that are most like the task.
    pub fn search(
        &self,
        task: &str,
        library: &Library,
        words: &[&str],
        limit: usize,
    ) -> Checked<Vec<Theorem>> {
        self.about(
            task,
            json!({"do": "search", "library": library.whole(), "words": words, "limit": limit}),
        )
    }

    /// Up to `limit` of an installed module's theorems, drawn by `seed`. Each task imports only what
    /// the module does, so neither its theorem nor any that follows from it can be cited. A family
    /// is the theorems about the same set of functions.
    pub fn tasks_from(&self, module: &str, seed: u64, limit: usize) -> Checked<Vec<Task>> {
        self.call(json!({"do": "list", "module": module, "seed": seed, "limit": limit}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls go around the list of words, as text would that the list has missed.
    #[test]
    #[ignore = "needs Lean 4"]
    fn lean_runs_nothing_that_a_proof_or_an_unapproved_lemma_defines() {
        let lean = Lean::new(Arc::new(Shell::new(".".into(), None)));
        let running = |name| format!("theorem {name} : 2 + 2 = 4 := by native_decide");
        let has_run = |call| {
            let reply: Value = lean.about("theorem t : 2 + 2 = 4", call).unwrap().unwrap();
            !reply.to_string().contains("Could not evaluate")
        };
        let loading = |name, is_approved| json!({"do": "problems", "library": [[["a.lean", running(name)], is_approved]]});
        assert!(has_run(loading("a", true)) && !has_run(loading("b", false)));
        assert!(!has_run(json!({"do": "check", "library": [], "text": running("t")})));
    }
}
