//! An agent that has no access to its model, says so, and exits as if that were its answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock, Mutex},
};

use protocol::{Digest, text_of};
use regex::Regex;

use super::Fault;
use crate::{lock, machine::Case, words::clip};

/// A longer answer only talks about such an error.
const LONGEST: usize = 600;
/// After this many tasks, no other is run.
const TASKS: usize = 3;

/// As hosts and providers' libraries word it. A plain "please log in" may be a good answer.
static NO_ACCESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)\b(?:invalid|incorrect|missing|expired|no) (?:x-)?api[ _-]?key|api[ _-]?key (?:is )?(?:not|invalid|missing)",
        r"|\brun\W+(?:\w+ )*/?login\b|^\W*(?:error\W+|you are )?not (?:logged in|authenticated)\b",
        r"|authentication_?error|(?:error|status|http)\W+(?:code\W+)?40[12]\b|\b401 unauthorized",
        r"|^\W*(?:\w+ )?error\b.*\b(?:unauthori[sz]ed|authenticat|log ?in|logged in|credentials)",
        r"|^\W*(?:authentication|login) (?:failed|required)|(?:oauth|refresh) token (?:has |is |was )?(?:expired|revoked|invalid|already used)",
        r"|^\W*(?:unauthori[sz]ed\W*$|api error\b)|set an auth method|overloaded_error",
        r"|credit balance is too low|insufficient_quota|exceeded your current quota|usage limit reached|hit your (?:usage )?limit",
    ))
    .expect("valid regex")
});

/// The tasks of one batch that got each such answer.
#[derive(Default)]
pub(super) struct Lockout(Mutex<BTreeMap<String, BTreeSet<Digest>>>);

/// Whether an answer reads as such an error, unless the team's tasks are about those.
pub(super) fn may_be_error(case: &Case, output: &str, all: &[Arc<Case>]) -> bool {
    let is_subject = |case: &Case| {
        let task = &case.task;
        let expected = task.assertions.iter().filter(|it| !it.negate).map(|it| &it.expected);
        expected.chain([&task.expected]).any(|value| NO_ACCESS.is_match(&text_of(value)))
    };
    output.len() <= LONGEST
        && NO_ACCESS.is_match(output)
        && !NO_ACCESS.is_match(&text_of(&case.task.input))
        && !is_subject(case)
        && !all.iter().any(|case| is_subject(case))
}

impl Lockout {
    /// What such an answer is, if it is not also right. The same one for several tasks ends the run.
    pub fn fault(&self, case: &Case, output: &str) -> Fault {
        // Each may have an id or a time of its own.
        let wording =
            output.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        let (mut all, said) = (lock(&self.0), clip(output.trim(), 300));
        let tasks = all.entry(wording.collect()).or_default();
        tasks.insert(case.question);
        match tasks.len() {
            TASKS.. => Fault::Fatal(format!(
                "the agent has no access to its model. For {TASKS} tasks it exited with 0 and printed: \
                 {said}\n  fix: log it in or renew its key, and run this again; none of these answers was kept"
            )),
            _ => Fault::Failed(format!(
                "the agent printed its model's error in place of an answer: {said}"
            )),
        }
    }
}
