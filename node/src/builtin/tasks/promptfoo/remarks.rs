//! What the owner of a promptfoo file should know about how it was read.

use std::collections::BTreeSet;

#[derive(Default)]
pub(in crate::builtin::tasks) struct Remarks {
    pub tests: usize,
    pub tasks: usize,
    /// Tests that were left out, because nothing could fail them.
    pub unchecked: usize,
    pub unused: BTreeSet<String>,
    /// Variables that some test does not set, although a prompt or an assertion reads them.
    pub unset: BTreeSet<String>,
    /// Variables that an assertion reads, where there is no prompt to say who else may.
    pub withheld: BTreeSet<String>,
    pub given: BTreeSet<String>,
    /// Whether a graded assertion names a `provider`.
    pub names_grader: bool,
}

impl Remarks {
    pub fn notes(&self) -> Vec<String> {
        let Self { tests, tasks, unchecked, .. } = self;
        let about = |names: &BTreeSet<String>, words: &str| {
            let names = Vec::from_iter(names.iter().take(20).map(String::as_str)).join(", ");
            (!names.is_empty()).then(|| format!("{words}: {names}"))
        };
        let notes = [
            (tests != tasks).then(|| format!("{tests} tests made {tasks} tasks: one for each prompt, and for each item of a list in `vars`")),
            (*unchecked > 0).then(|| format!("tests with no assertion are left out, since no answer could fail them: {unchecked} of {}", tests + unchecked)),
            about(&self.unused, "these keys of the task file are not used"),
            about(&self.unset, "a prompt or an assertion is left blank where a test does not set these variables"),
            about(&self.withheld, "these variables hold the answer, and are kept from the agent"),
            about(&self.given, "add `prompts` if the agent must not see these variables, which assertions read"),
            self.names_grader.then(|| "rubrics are graded by the model of [judge.model] or [model], and not by their `provider`".into()),
        ];
        notes.into_iter().flatten().collect()
    }
}
