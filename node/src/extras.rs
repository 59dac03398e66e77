//! What a task may bring along besides an input and an expected answer.
//!
//! It travels as one of the task's assertions, so the task's digests cover it.

use std::path::PathBuf;

use protocol::{Assertion, Digest, Task};
use serde::{Deserialize, Serialize};

const NAME: &str = "extras";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extras {
    /// The commit that solves a repository task. Its tests are the ones that judge.
    pub fix_commit: Option<String>,
    /// Whether its request may say too little for the tests to be passed.
    pub is_terse: bool,
    /// Whether it is for the evolver to learn from, and must never decide or report.
    pub is_practice: bool,
    /// Sentences that a model grades the agent's work by.
    pub expectations: Vec<String>,
    /// A skill, and whether it should fire.
    pub trigger: Option<(String, bool)>,
    /// A Harbor task's folder, and the digest of its files.
    pub harbor: Option<(PathBuf, Digest)>,
    pub(crate) files: Vec<InputFile>,
}

/// A file that the agent finds in its workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputFile {
    pub name: PathBuf,
    pub source: PathBuf,
    pub digest: Digest,
}

/// A task's assertions that compare its answer with something.
pub(crate) fn comparisons(task: &Task) -> impl Iterator<Item = &Assertion> {
    task.assertions.iter().filter(|assertion| assertion.judge != NAME)
}

impl Extras {
    pub fn of(task: &Task) -> Self {
        let own = task.assertions.last().filter(|last| last.judge == NAME);
        own.and_then(|own| Self::deserialize(&own.expected).ok()).unwrap_or_default()
    }

    pub(crate) fn add_to(&self, task: &mut Task) {
        if *self != Self::default() {
            let (judge, expected) = (NAME.into(), serde_json::json!(self));
            task.assertions.push(Assertion {
                judge,
                expected,
                ignore_case: false,
                negate: false,
                weight: 0.0,
            });
        }
    }

    /// Whether they judge the task, in place of the project's judge.
    pub fn are_a_judge(&self) -> bool {
        !self.expectations.is_empty() || self.trigger.is_some() || self.harbor.is_some()
    }

    /// Whether the agent is given more than the task's input.
    pub(crate) fn reach_the_agent(&self) -> bool {
        !self.files.is_empty() || self.harbor.is_some()
    }
}
