//! Judges: a task and an answer go in, a score from 0 to 1 and written feedback come out.

mod call;
mod command;
mod llm;
mod matching;
mod python;
mod sql;

use std::sync::Arc;

pub use call::CallJudge;
pub use command::CommandJudge;
pub use llm::LlmJudge;
pub use matching::{Matcher, Matching};
use protocol::{Digest, Hasher, Task};
pub use python::PythonJudge;
use serde::{Deserialize, Serialize};
pub use sql::SqlJudge;

use crate::{
    agent::Answer,
    words::clip,
    work::{Fault, Scratch},
};

const MAX_FEEDBACK: usize = 8000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub score: f64,
    pub feedback: String,
}

impl Judgement {
    pub fn new(score: f64, feedback: &str) -> Self {
        Self { score, feedback: clip(feedback, MAX_FEEDBACK) }
    }

    pub fn right() -> Self {
        Self::new(1.0, "")
    }

    pub fn wrong(feedback: impl AsRef<str>) -> Self {
        Self::new(0.0, feedback.as_ref())
    }
}

pub trait Judge: Send + Sync {
    /// Changes whenever the judge may score differently.
    fn fingerprint(&self) -> Digest;

    /// Finds a task that no answer could be judged against, before any is paid for.
    fn vet(&self, task: &Task) -> Result<(), String>;

    /// Whether judging can fail or take long.
    fn is_fallible(&self) -> bool {
        true
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault>;
}

/// Judges a task by its own assertions where it has any, and otherwise by the project's judge.
pub struct PerTask(pub Arc<dyn Judge>);

fn matcher(assertion: &protocol::Assertion) -> Result<Matcher, String> {
    let kind = serde_json::from_value(assertion.judge.as_str().into());
    let kind = kind.map_err(|_| format!("the assertion `{}` is not supported", assertion.judge))?;
    Ok(Matcher { ignore_case: assertion.ignore_case, ..Matcher::new(kind) })
}

impl Judge for PerTask {
    fn fingerprint(&self) -> Digest {
        Hasher::new("per task").digest(self.0.fingerprint()).finish()
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        match &task.repository {
            Some(repository) => crate::work::check_repository(repository),
            None if task.assertions.is_empty() => self.0.vet(task),
            None => task.assertions.iter().try_for_each(|a| matcher(a)?.vet_expected(&a.expected)),
        }
    }

    fn is_fallible(&self) -> bool {
        self.0.is_fallible()
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        if task.assertions.is_empty() {
            return self.0.judge(task, answer, scratch);
        }
        let (mut earned, mut total, mut feedback) = (0.0, 0.0, Vec::new());
        for assertion in &task.assertions {
            let mut judgement = matcher(assertion)
                .map_err(Fault::Failed)?
                .compare(&assertion.expected, &answer.output);
            if assertion.negate {
                let complaint = format!(
                    "the answer must not pass `{}` with {}",
                    assertion.judge, assertion.expected
                );
                judgement = if judgement.score < 1.0 {
                    Judgement::right()
                } else {
                    Judgement::wrong(complaint)
                };
            }
            (earned, total) =
                (earned + judgement.score * assertion.weight, total + assertion.weight);
            feedback.extend((judgement.score < 1.0).then_some(judgement.feedback));
        }
        Ok(Judgement::new(if total > 0.0 { earned / total } else { 1.0 }, &feedback.join("; ")))
    }
}
