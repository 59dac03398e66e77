//! What may leave the node, by the tasks, the settings and the base that it has now.
//!
//! The worker scans each proposal for tasks and traces, and this adds the tags, which go by the
//! settings. An offer is scanned again, since the owner may have stopped sharing something, or joined
//! a network that lacks the node's own base. Traces are left out of that: a later one that has an
//! adaptation's words got them from the adaptation.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use protocol::{Adaptation, Evidence, Harness, Scope, Slice, TEAM, Tags, capability};

use super::{Settings, Tasks, measure::MIN_SLICE};
use crate::scan::{Public, Scan, marks, task_marks};

/// What is said in place of a reason that may not leave the node.
pub(super) const PRIVATE_REASON: &str = "(the reason stays with its author)";

/// Why a tag's value may not leave the node, if so many distinct tasks have it.
fn private_value(key: &str, value: &str, tasks: usize, settings: &Settings) -> Option<String> {
    if [TEAM, capability::TAG].contains(&key) {
        return None;
    } else if !settings.shared_tags.contains(key) {
        return Some(format!("uses the tag `{key}`, which is not in `tags` under [share]"));
    }
    let is_own = settings.tags.get(key).is_some_and(|own| own == value);
    ((1..MIN_SLICE as usize).contains(&tasks) && !is_own)
        .then(|| format!("names a value of `{key}` that fewer than {MIN_SLICE} tasks have"))
}

/// Why a scope may not leave the node: its tags follow the same rules as those of evidence.
fn private_tag(scope: &Scope, settings: &Settings, tasks: &Tasks) -> Option<String> {
    let why = scope.values().find_map(|(key, value)| {
        let carriers = tasks.all().filter(|case| case.task.tags.get(key) == Some(value));
        let count = BTreeSet::from_iter(carriers.map(|case| case.cluster())).len();
        private_value(key, value, count, settings)
    });
    Some(format!("its scope {}", why?))
}

/// The marks of the tag values that may not leave. An evolver is shown those too.
fn tag_marks(settings: &Settings, tasks: &Tasks) -> HashSet<u64> {
    let (mut all, mut carriers) = (HashSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for case in tasks.all() {
        for tag in &case.task.tags {
            carriers.entry(tag).or_default().insert(case.cluster());
        }
    }
    for ((key, value), tasks) in carriers {
        if private_value(key, value, tasks.len(), settings).is_some() {
            marks(value, &mut all);
        }
    }
    all
}

/// Whether the owner still shares all the keys of a slice.
pub(super) fn is_shared(tags: &Tags, settings: &Settings) -> bool {
    tags.keys().all(|key| settings.shared_tags.contains(key))
}

pub(crate) struct Privacy<'a> {
    settings: &'a Settings,
    tasks: &'a Tasks,
    public: Public<'a>,
    /// What to look for. An offer with nothing in it needs none.
    marks: OnceCell<HashSet<u64>>,
}

impl<'a> Privacy<'a> {
    pub fn new(settings: &'a Settings, tasks: &'a Tasks, base: &'a Harness) -> Self {
        Self { settings, tasks, public: Public::new(base), marks: OnceCell::new() }
    }

    /// For a proposal, in which the worker has looked for the tasks' text already.
    pub fn of_tags(settings: &'a Settings, tasks: &'a Tasks, base: &'a Harness) -> Self {
        Self { marks: tag_marks(settings, tasks).into(), ..Self::new(settings, tasks, base) }
    }

    fn all_marks(&self) -> HashSet<u64> {
        let mut all = tag_marks(self.settings, self.tasks);
        self.tasks.all().for_each(|case| task_marks(&case.task, &mut all));
        all
    }

    fn scan(&self) -> Scan<'_> {
        Scan {
            public: &self.public,
            tasks: self.marks.get_or_init(|| self.all_marks()),
            is_of_trace: &|_| false,
            shares_examples: !self.settings.withholds_examples,
        }
    }

    /// Why an adaptation must stay on this node.
    pub fn objection(&self, adaptation: &Adaptation) -> Option<String> {
        let (scan, scope) = (self.scan(), &adaptation.claim);
        let in_edits = adaptation.edits().iter().find_map(|edit| scan.of_edit(edit));
        in_edits
            .or_else(|| private_tag(scope, self.settings, self.tasks))
            .or_else(|| scan.of_text(&scope.to_string()))
    }

    /// An adaptation as it leaves: without its reason, if that must stay.
    pub fn adaptation(&self, adaptation: Adaptation) -> Adaptation {
        match self.scan().of_text(&adaptation.reason) {
            Some(_) => adaptation.because(PRIVATE_REASON),
            None => adaptation,
        }
    }

    /// Evidence as it leaves: a slice whose tags are no longer shared counts among the rest.
    pub fn evidence(&self, evidence: &Evidence) -> Evidence {
        let is_named =
            |slice: &Slice| !slice.tags.is_empty() && is_shared(&slice.tags, self.settings);
        let (mut slices, rest): (Vec<_>, Vec<_>) =
            evidence.slices.iter().cloned().partition(is_named);
        let counts = rest.iter().map(|slice| slice.counts).sum();
        slices.extend((!rest.is_empty()).then_some(Slice { tags: Tags::new(), counts }));
        Evidence { slices, runs: evidence.runs }
    }
}
