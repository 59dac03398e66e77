//! Tasks that bring their own way to be judged.

use std::sync::Arc;

use protocol::{Digest, Hasher, Task};

use super::{Judge, Judgement, Matcher, Unjudgeable};
use crate::{
    agent::Answer,
    work::{Fault, Scratch},
};

/// Judges a task by its own assertions where it has any, and otherwise by the project's judge.
pub struct PerTask(pub Arc<dyn Judge>);

/// Before the name of a judge that gives a share, this makes an assertion pass or fail as a whole.
const WHOLE: &str = "whole-";

fn matcher(assertion: &protocol::Assertion) -> Result<Matcher, Unjudgeable> {
    let kind = serde_json::from_value(assertion.judge.trim_start_matches(WHOLE).into());
    let kind = kind.map_err(|_| Unjudgeable::Assertion(assertion.judge.clone()))?;
    Ok(Matcher { ignore_case: assertion.ignore_case, ..Matcher::new(kind) })
}

impl Judge for PerTask {
    fn fingerprint(&self) -> Digest {
        Hasher::new("per task").digest(self.0.fingerprint()).finish()
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        match &task.repository {
            Some(repository) => crate::work::examine_repository(repository),
            None if task.assertions.is_empty() => self.0.examine(task),
            None => {
                task.assertions.iter().try_for_each(|a| matcher(a)?.examine_expected(&a.expected))
            }
        }
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        self.examine(task).map_err(|flaw| flaw.to_string())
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
                .map_err(|flaw| Fault::Failed(flaw.to_string()))?
                .compare(&assertion.expected, &answer.output);
            if assertion.judge.starts_with(WHOLE) {
                judgement.score = judgement.score.floor();
            }
            if assertion.negate {
                let complaint = format!(
                    "the answer must not pass `{}` with {}",
                    assertion.judge.trim_start_matches(WHOLE),
                    assertion.expected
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
