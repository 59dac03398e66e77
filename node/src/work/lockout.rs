//! An agent that has no access to its model, says so, and exits as if that were its answer.

use std::{
    collections::BTreeSet,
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
        r"|\brun\W+(?:\w+ )*/?login\b|^\W*(?:error\W+)?not (?:logged in|authenticated)\b",
        r"|authentication_?error|(?:error|status|http)\W+(?:code\W+)?40[12]\b|\b401 unauthorized",
        r"|^\W*(?:\w+ )?error\b.*\b(?:unauthori[sz]ed|authenticat|log ?in|logged in|credentials)",
        r"|^\W*(?:authentication|login) (?:failed|required)|oauth token|refresh token",
        r"|credit balance is too low|insufficient_quota|exceeded your current quota|usage limit reached|hit your (?:usage )?limit",
    ))
    .expect("valid regex")
});

/// The tasks of one batch that got such an answer.
#[derive(Default)]
pub(super) struct Lockout(Mutex<BTreeSet<Digest>>);

impl Lockout {
    /// Fails for an answer that is such an error, unless the team's tasks are about those.
    pub fn check(&self, case: &Case, output: &str, all: &[Arc<Case>]) -> Result<(), Fault> {
        let is_subject = |case: &Case| {
            let task = &case.task;
            let expected = task.assertions.iter().filter(|it| !it.negate).map(|it| &it.expected);
            expected.chain([&task.expected]).any(|value| NO_ACCESS.is_match(&text_of(value)))
        };
        if output.len() > LONGEST
            || !NO_ACCESS.is_match(output)
            || NO_ACCESS.is_match(&text_of(&case.task.input))
            || is_subject(case)
            || all.iter().any(|case| is_subject(case))
        {
            return Ok(());
        }
        let (mut tasks, said) = (lock(&self.0), clip(output.trim(), 300));
        tasks.insert(case.question);
        Err(match tasks.len() {
            TASKS.. => Fault::Fatal(format!(
                "the agent has no access to its model. For {TASKS} tasks it exited with 0 and printed: \
                 {said}\n  fix: log it in or renew its key, and run this again; none of these answers was kept"
            )),
            _ => Fault::Failed(format!(
                "the agent printed a login error in place of an answer: {said}"
            )),
        })
    }
}
