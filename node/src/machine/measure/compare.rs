//! Comparing two harnesses on the same tasks.

use std::sync::Arc;

use protocol::Digest;

use super::{Halt, Measurer, Pairs};
use crate::machine::{Case, Variant};

impl Measurer {
    /// Runs both harnesses on all `cases` at once. A noisy agent gets new runs for each `name`.
    pub(crate) fn check_once(
        &mut self,
        current: &Variant,
        before: &Variant,
        after: &Variant,
        cases: &[Arc<Case>],
        name: Digest,
    ) -> Result<Pairs, Halt> {
        self.is_noisy(current)?;
        self.results.compare_at_once(before, after, cases, self.repeat_for(name))
    }

    /// The repeat number that gives new runs for each `name`, unless they would be the same again.
    pub(crate) fn repeat_for(&self, name: Digest) -> u64 {
        if self.is_known_noisy() && !self.settings.deterministic { name.number() } else { 0 }
    }

    /// Whether `no_regressions` forbids a change. With a noisy agent, a task must break three times.
    pub(crate) fn regresses(
        &mut self,
        current: &Variant,
        before: &Variant,
        after: &Variant,
        check: &Pairs,
        name: Digest,
    ) -> Result<bool, Halt> {
        if !self.settings.no_regressions {
            return Ok(false);
        }
        let mut broken = check.broken();
        for again in [1, 2] {
            let name = protocol::Hasher::new("again").digest(name).number(again).finish();
            broken = match self.check_once(current, before, after, &broken, name) {
                Err(Halt::Spent) => break,
                pairs => pairs?.broken(),
            };
        }
        Ok(!broken.is_empty())
    }
}
