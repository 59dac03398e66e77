//! A task. Tasks are no part of any message, so they have no binary encoding.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, Hasher, Tags};

/// An input, a way to judge the answer, and tags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub input: Value,
    pub expected: Value,
    pub tags: Tags,
    /// Tasks of one family are too alike to be on two sides of a split.
    pub family: Option<String>,
    pub repository: Option<Repository>,
    /// Checks that this task brings along. They replace the project's judge.
    pub assertions: Vec<Assertion>,
}

/// The checkout that a task is done in, and the tests that judge it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    pub repo: String,
    pub commit: String,
    pub test: String,
    pub setup: Option<String>,
    /// Globs of the files to restore before judging. Empty means the usual names of tests.
    pub test_files: Vec<String>,
}

/// One check of an answer, by the name of a judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assertion {
    pub judge: String,
    pub expected: Value,
    pub ignore_case: bool,
    pub negate: bool,
    pub weight: f64,
}

impl Task {
    /// Covers what an agent is given to work on. The id is left out: files reuse ids.
    pub fn question_digest(&self) -> Digest {
        let repository = self.repository.as_ref().map(|r| (&r.repo, &r.commit, &r.setup));
        let hasher = Hasher::new("question").bytes(self.input.to_string());
        hasher.value(&self.tags).value(&repository).finish()
    }

    /// Covers what a judge is given besides the answer.
    pub fn answer_digest(&self) -> Digest {
        let tests = self.repository.as_ref().map(|r| (&r.test, &r.test_files));
        let expected = serde_json::json!([self.expected, self.assertions]).to_string();
        Hasher::new("answer").bytes(expected).value(&tests).finish()
    }
}
