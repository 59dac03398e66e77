//! Which tasks decide on a proposal, and why one may not even be tried.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{Adaptation, Entry, Manifest, Violation};

use super::{
    Node,
    lab::{Halt, Lab},
    state::Pending,
    variant::Variant,
};
use crate::tasks::Case;

pub(super) struct Refusal {
    pub text: String,
    /// If not, it may be proposed again: what has no room may fit once something has been retired.
    pub is_final: bool,
}

impl Refusal {
    fn for_good(text: impl ToString) -> Option<Self> {
        Some(Self { text: text.to_string(), is_final: true })
    }
}

impl Node {
    /// The hidden tasks that the budget covers, and the regression cases that are not among them.
    pub(super) fn deciders(&self) -> Vec<Arc<Case>> {
        let mut cases = self.tasks.hidden[..self.settings.plan(&self.tasks).hidden].to_vec();
        let room = cases.len() / 4;
        let earlier = self
            .state
            .regressions
            .iter()
            .rev()
            .filter(|task| cases.iter().all(|case| case.task.input != task.input));
        // If the file still has the task, its expected answer there is the one that counts.
        let current = |task: &protocol::Task| match self
            .tasks
            .all()
            .find(|case| case.task.input == task.input)
        {
            Some(case) => self
                .tasks
                .hidden
                .iter()
                .any(|hidden| Arc::ptr_eq(hidden, case))
                .then(|| case.clone()),
            None => Some(Case::new(task.clone(), &self.settings.tags)),
        };
        let earlier: Vec<_> = earlier.filter_map(current).take(room).collect();
        cases.extend(earlier);
        cases
    }

    /// The current entries with those of proposals, in the order that they would have once adopted.
    pub(super) fn with_proposals(&self, proposals: &[&Pending]) -> Variant {
        let since = self.history.version().number + 1;
        let mut entries = self.entries().to_vec();
        let locals = proposals.iter().flat_map(|pending| &pending.locals);
        entries.extend(locals.map(|local| Entry { since, ..local.entry.clone() }));
        Entry::sort(&mut entries);
        self.current.with(entries)
    }

    pub(super) fn with_proposal(&self, pending: &Pending) -> Arc<Variant> {
        let (key, mut last) = (pending.key(), crate::lock(&self.proposed));
        if let Some((_, variant)) = last.as_ref().filter(|(known, _)| *known == key) {
            return variant.clone();
        }
        last.insert((key, Arc::new(self.with_proposals(&[pending])))).1.clone()
    }

    /// Why the harness `after`, which has these new adaptations, breaks the manifest's rules.
    pub(super) fn validate(
        &mut self,
        adaptations: &[Adaptation],
        after: &Variant,
        cases: &[Arc<Case>],
    ) -> Result<Option<Refusal>, Halt> {
        let manifest = Manifest::of(&self.current.base).unwrap_or_default();
        for adaptation in adaptations {
            if let Err(violation) = manifest.admits(adaptation) {
                return Ok(Refusal::for_good(violation));
            } else if !adaptation.is_well_formed() {
                let (files, most) = (adaptation.files(), Adaptation::MAX_BYTES >> 10);
                return Ok(Refusal::for_good(format!("its edits to {files} are over {most} KiB")));
            }
        }
        let mut seen = BTreeSet::new();
        let untagged = protocol::Task { tags: self.settings.tags.clone(), ..Default::default() };
        for task in cases.iter().map(|case| &case.task).chain([&untagged]) {
            let (old, new) = (self.current.for_task(task), after.for_task(task));
            if !seen.insert((old.digest, new.digest)) {
                continue;
            }
            if let Err(violation) = manifest.allows(&old.harness, &new.harness) {
                let is_final = !matches!(violation, Violation::Size(..));
                return Ok(Some(Refusal { text: violation.to_string(), is_final }));
            }
            if let Some(command) = manifest.check.as_ref().filter(|_| old.digest != new.digest)
                && let Some(complaint) = self.lab.check(command, new.clone())?
            {
                return Ok(Refusal::for_good(complaint));
            }
        }
        Ok(None)
    }

    /// Why a proposal may not go on trial: it is invalid, or no hidden task could tell what it does.
    pub(super) fn refusal(
        &mut self,
        pending: &Pending,
        after: &Variant,
    ) -> Result<Option<Refusal>, Halt> {
        let cases = Lab::affected(&self.current, after, &self.deciders());
        let invalid = self.validate(&pending.adaptations(), after, &cases)?;
        if invalid.is_some() || !cases.is_empty() {
            return Ok(invalid);
        }
        let (resolved, ids) = (after.resolve(&self.settings.tags), pending.ids());
        Ok(match resolved.skipped.iter().find(|skipped| ids.contains(&skipped.id)) {
            Some(skipped) => Refusal::for_good(format!("it does not apply: {}", skipped.why)),
            None if pending.by_owner => None,
            None => Refusal::for_good("it changes nothing for any hidden task"),
        })
    }
}
