//! Tasks that bring their own way to be judged.

use std::sync::{Arc, LazyLock};

use protocol::{Assertion, Digest, Hasher, Task, text_of};
use regex::{Captures, Regex};

use super::{Judge, Judgement, Matcher, Matching, Unjudgeable};
use crate::{
    agent::Answer,
    extras::{Extras, comparisons},
    work::{Fault, Scratch},
};

/// Judges a task by its own assertions where it has any, and otherwise by the project's judge.
pub struct PerTask(pub Arc<dyn Judge>);

/// Before the name of a judge that gives a share, this makes an assertion pass or fail as a whole.
const WHOLE: &str = "whole-";

fn matcher(assertion: &Assertion) -> Result<Matcher, Unjudgeable> {
    let kind = serde_json::from_value(assertion.judge.trim_start_matches(WHOLE).into());
    let kind = kind.map_err(|_| Unjudgeable::Assertion(assertion.judge.clone()))?;
    Ok(Matcher { ignore_case: assertion.ignore_case, ..Matcher::new(kind) })
}

pub(super) fn examine(assertion: &Assertion) -> Result<(), Unjudgeable> {
    let matcher = matcher(assertion)?;
    let is_space =
        assertion.expected.as_str().is_some_and(|text| !text.is_empty() && text.trim().is_empty());
    if is_space { Ok(()) } else { matcher.examine_expected(&assertion.expected) }
}

/// In JavaScript, `\d`, `\w` and `\b` know only ASCII.
fn as_in_javascript(pattern: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\.").expect("valid regex"));
    let narrow = |found: &Captures| match &found[0] {
        r"\d" => "[[:digit:]]".into(),
        r"\D" => "[[:^digit:]]".into(),
        r"\w" => "[[:word:]]".into(),
        r"\W" => "[[:^word:]]".into(),
        r"\b" => r"(?-u:\b)".into(),
        other => other.to_owned(),
    };
    ESCAPE.replace_all(pattern, narrow).into_owned()
}

/// How an answer fares, before any `not-`. Unlike a judge's, an assertion's spaces count: `" AI "`
/// is not in "MAIL".
pub(super) fn compare(assertion: &Assertion, output: &str) -> Result<Judgement, Fault> {
    let matcher = matcher(assertion).map_err(|flaw| Fault::Failed(flaw.to_string()))?;
    let (expected, fold) = (&assertion.expected, |text: &str| match assertion.ignore_case {
        true => text.to_lowercase(),
        false => text.to_owned(),
    });
    let (wanted, given) =
        (expected.as_array().map_or(std::slice::from_ref(expected), Vec::as_slice), fold(output));
    let mut wanted = wanted.iter().map(|one| fold(&text_of(one)));
    let is_whole = assertion.judge.starts_with(WHOLE);
    let (passes, wish) = match matcher.kind {
        Matching::Contains => (wanted.any(|one| given.contains(&one)), "an answer with"),
        Matching::ContainsAll if is_whole => {
            (wanted.all(|one| given.contains(&one)), "an answer with all of")
        }
        Matching::Prefix => {
            (wanted.any(|one| given.starts_with(&one)), "an answer that starts with")
        }
        Matching::Regex if expected.is_string() => {
            let pattern = matcher.regex(&as_in_javascript(&text_of(expected)));
            (pattern.is_ok_and(|pattern| pattern.is_match(output)), "an answer that matches")
        }
        Matching::Json if is_whole => {
            let is_json = serde_json::from_str::<serde_json::Value>(output).is_ok();
            (is_json && matcher.compare(expected, output).score >= 1.0, "exactly the JSON")
        }
        _ => return Ok(matcher.compare(expected, output)),
    };
    Ok(if passes {
        Judgement::right()
    } else {
        Judgement::wrong(format!("expected {wish} {expected}"))
    })
}

pub(super) fn complaint_of_negated(assertion: &Assertion) -> String {
    format!(
        "the answer must not pass `{}` with {}",
        assertion.judge.trim_start_matches(WHOLE),
        assertion.expected
    )
}

impl Judge for PerTask {
    fn fingerprint(&self) -> Digest {
        Hasher::new("per task").digest(self.0.fingerprint()).finish()
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        match &task.repository {
            _ if Extras::of(task).are_a_judge() => Err(Unjudgeable::OnlyInProject),
            Some(repository) => crate::work::examine_repository(repository),
            None if comparisons(task).next().is_none() => self.0.examine(task),
            None => comparisons(task).try_for_each(examine),
        }
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        self.examine(task).map_err(|flaw| flaw.to_string())
    }

    fn is_fallible(&self) -> bool {
        self.0.is_fallible()
    }

    fn asks_model(&self) -> bool {
        self.0.asks_model()
    }

    fn reference(&self, task: &Task) -> Option<String> {
        self.0.reference(task)
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        if comparisons(task).next().is_none() {
            return self.0.judge(task, answer, scratch);
        }
        let (mut earned, mut total, mut feedback) = (0.0, 0.0, Vec::new());
        for assertion in comparisons(task).filter(|assertion| assertion.weight > 0.0) {
            let judgement = match compare(assertion, &answer.output)? {
                judgement if !assertion.negate => judgement,
                Judgement { score: ..1.0, .. } => Judgement::right(),
                _ => Judgement::wrong(complaint_of_negated(assertion)),
            };
            (earned, total) =
                (earned + judgement.score * assertion.weight, total + assertion.weight);
            feedback.extend((judgement.score < 1.0).then_some(judgement.feedback));
        }
        Ok(Judgement::new(if total > 0.0 { earned / total } else { 1.0 }, &feedback.join("; ")))
    }
}
