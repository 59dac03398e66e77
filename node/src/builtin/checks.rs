//! A promptfoo test's assertions, as the reader of task files hands them to the judge.

use std::path::PathBuf;

use protocol::{Assertion, Digest, Task};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::code::Code;
use crate::template::Variables;

/// The name of the one assertion that holds a whole [`Test`].
const WHOLE_TEST: &str = "promptfoo";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Test {
    pub checks: Vec<Check>,
    /// With this, the test passes by the weighted mean of its checks' scores, whichever of them fail.
    pub threshold: Option<f64>,
    pub transform: Option<Code>,
    /// Whether promptfoo's provider would hand an answer in JSON to code as an object.
    pub is_structured: bool,
    pub vars: Variables,
    pub metadata: Variables,
    /// Its other keys, for code to read.
    pub written: Value,
    /// Where its code runs.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Check {
    /// Its type, as the file has it.
    pub name: String,
    pub rule: Rule,
    pub negate: bool,
    pub weight: f64,
    pub threshold: Option<f64>,
    pub transform: Option<Code>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Rule {
    Match(Assertion),
    /// For the `llm` judge.
    Graded(Grading, String),
    Code {
        code: Code,
        config: Value,
    },
    Latency,
    Cost,
    Set(Vec<Check>),
    /// For promptfoo itself. `files` covers those that the assertion names.
    Promptfoo {
        assertion: Value,
        options: Value,
        tools: Value,
        files: Digest,
    },
}

/// What the text of a graded assertion is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Grading {
    Requirement,
    Reference,
    Criteria,
}

impl Check {
    /// It, or the members of its set.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.rule {
            Rule::Set(members) => members.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }
}

impl Test {
    pub fn of(task: &Task) -> Option<Self> {
        let whole = task.assertions.first().filter(|first| first.judge == WHOLE_TEST)?;
        Self::deserialize(&whole.expected).ok()
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().flat_map(Check::leaves)
    }

    /// The nearest that it has to an expected answer, for an evolver to read.
    pub fn expected(&self) -> Value {
        let of = |check: &Check| match &check.rule {
            Rule::Match(assertion) => Some(assertion.expected.clone()).filter(|it| !it.is_null()),
            Rule::Graded(Grading::Reference, text) => Some(text.as_str().into()),
            _ => None,
        };
        self.leaves().filter(|check| !check.negate).find_map(of).unwrap_or_default()
    }

    /// A test that only compares text is a plain list, which any judge of tasks' own assertions can read.
    pub fn into_assertions(self) -> Vec<Assertion> {
        let plain = |check: &Check| match &check.rule {
            Rule::Match(assertion) if check.transform.is_none() => {
                Some(Assertion { negate: check.negate, weight: check.weight, ..assertion.clone() })
            }
            _ => None,
        };
        let is_bare =
            self.checks.is_empty() || self.threshold.is_none() && self.transform.is_none();
        let list: Option<Vec<_>> = self.checks.iter().map(plain).collect();
        list.filter(|_| is_bare).unwrap_or_else(|| {
            let (judge, expected) = (WHOLE_TEST.into(), json!(self));
            vec![Assertion { judge, expected, ignore_case: false, negate: false, weight: 1.0 }]
        })
    }
}
