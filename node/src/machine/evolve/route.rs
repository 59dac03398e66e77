//! Capability routing: a proposal that helps some tasks and harms others is tried again, only for
//! tasks like those that it helps.

use std::collections::BTreeSet;

use protocol::{Adaptation, Counts, Entry, Scope, capability};

use super::Evolving;
use crate::machine::{
    Local, Screened, Work,
    divide::divide,
    measure::{Halt, rollouts_of},
    pending::Pending,
};

/// A proposal is mixed if it fixes and breaks this many tasks, and a tenth of them.
const MIXED: u32 = 2;
const TASKS_GROUPED: usize = 100;

impl Evolving<'_> {
    /// The proposal under a new capability, with the router's line for it.
    pub(super) fn routed(
        &mut self,
        pending: &Pending,
        counts: Counts,
    ) -> Result<Option<Pending>, Halt> {
        let is_mixed = counts.fixed.min(counts.broke) >= MIXED.max(counts.tasks / 10);
        let is_unscoped = pending.locals.iter().all(|local| local.entry.scope.is_global());
        if !is_mixed
            || !is_unscoped
            || pending.by_owner
            || self.installed.current.base.get(capability::FILE).is_none()
        {
            return Ok(None);
        }
        // Visible tasks only: the cues leave the node, and hidden tasks have yet to judge them.
        let (before, after) =
            (self.installed.current.clone(), self.installed.with_proposal(pending));
        let cases = &self.tasks.visible[..self.tasks.visible.len().min(TASKS_GROUPED)];
        match self.measurer.results.compare(&before, &after, cases, 0) {
            Err(Halt::Spent) => return Ok(None),
            compared => compared?,
        };
        let Some(line) = self.measurer.results.grouped.take() else {
            let pairs =
                rollouts_of(&before, cases, 0).into_iter().zip(rollouts_of(&after, cases, 0));
            return Err(self
                .measurer
                .results
                .need(Work::Group { pairs: pairs.collect(), public: before.base.clone() }));
        };
        let Some(line) = line else { return Ok(None) };

        // The router retags every task, so its line is global.
        let (scope, why) =
            (line.scope.clone(), format!("only tasks with these cues need this: {}", pending.why));
        let mut routed = divide(
            self.installed,
            self.settings,
            self.tasks,
            Screened { scope: Scope::global(), why: "a new capability".into(), ..line },
            false,
        );
        let router = routed.ids();
        for Local { entry, sharing } in &pending.locals {
            let old = &entry.adaptation;
            if !old.builds_on().is_disjoint(&pending.ids()) {
                return Ok(None);
            }
            let builds_on: BTreeSet<_> = old.builds_on() | &router;
            let mut adaptation =
                Adaptation::new(old.kind(), old.edits().to_vec(), builds_on).because(&old.reason);
            (adaptation.claim, adaptation.base) = (scope.clone(), old.base);
            routed.locals.push(Local {
                entry: Entry::new(adaptation, self.settings.team(), 0),
                sharing: sharing.clone(),
            });
        }
        Ok(Some(Pending { why, divisible: false, ..routed }))
    }
}
