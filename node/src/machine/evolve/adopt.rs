//! What follows from a decision on a proposal: a new harness or a remembered rejection.

use harness::diff;
use trial::Fit;

use super::{Evolving, rejection::Rejection};
use crate::{
    machine::{
        Action, Adopt, Bundle, Out, Record, Rejected, measure::Pairs, pending::Pending,
        push_bounded,
    },
    words::{clip, in_trial, on_hidden_tasks},
};

const REJECTIONS_KEPT: usize = 500;
const REJECTIONS_SHOWN: usize = 20;
impl Evolving<'_> {
    /// The journal's record of a proposal that was compared by itself.
    pub(super) fn describe(
        &self,
        pending: &Pending,
        action: Action,
        text: String,
        pairs: &Pairs,
    ) -> Record {
        let record = pending.record(action, text);
        if pairs.0.is_empty() {
            return record;
        }
        let estimate = Some(pairs.estimate(&self.settings.objective));
        pairs.describe(Record { estimate, ..record }, &self.settings.shared_tags)
    }

    /// A proposal as the evolver is shown it.
    fn for_evolver(&self, pending: &Pending, reason: &str) -> Rejected {
        let [before, after] =
            [self.installed.current.clone(), self.installed.with_proposal(pending)]
                .map(|variant| variant.resolve(&self.settings.tags));
        let added = || {
            let edits = pending.locals.iter().flat_map(|local| local.entry.adaptation.edits());
            edits.map(|edit| edit.added().into_owned()).collect()
        };
        let diff = Some(diff::unified(&before.harness, &after.harness))
            .filter(|diff| !diff.is_empty())
            .unwrap_or_else(added);
        Rejected {
            why: clip(&pending.why, 500),
            diff: clip(&diff, 1500),
            reason: reason.to_owned(),
        }
    }

    pub(super) fn describe_open(&self) -> Vec<Rejected> {
        self.trial.all_open().map(|(_, open, _)| self.for_evolver(open, "it is on trial")).collect()
    }

    pub(super) fn latest_rejections(&self) -> Vec<Rejected> {
        let latest = self.state.rejected.iter().rev().take(REJECTIONS_SHOWN).rev();
        latest.map(|(_, rejected)| rejected.clone()).collect()
    }

    /// Shows a proposal to the evolver as rejected, and if `is_final` never pays for it again.
    pub(super) fn remember_rejection(&mut self, pending: &Pending, reason: &str, is_final: bool) {
        let key = if is_final { pending.key() } else { Default::default() };
        let rejected = self.for_evolver(pending, reason);
        push_bounded(&mut self.state.rejected, (key, rejected), REJECTIONS_KEPT);
        // Only the latest are ever shown. Of the others, the key is enough.
        if let Some((_, old)) = self.state.rejected.iter_mut().rev().nth(REJECTIONS_SHOWN) {
            *old = Rejected::default();
        }
    }

    /// Turns a proposal down. `pairs` compared it by itself, and may be empty.
    pub(super) fn reject(
        &mut self,
        pending: &Pending,
        why: Rejection,
        pairs: &Pairs,
        out: &mut Out,
    ) {
        let mut record = self.describe(pending, Action::Rejected, why.to_string(), pairs);
        if let Rejection::Dropped { estimate, .. } = why {
            record.estimate = Some(estimate);
        }
        self.remember_rejection(pending, &why.for_evolver(), why.is_final());
        self.installed.record(record, out);
        let evolution = self.evolution();
        evolution.judged += 1;
        evolution.unconfirmed += u32::from(!why.rules_out_gain());
    }

    /// Adopts a peer's offer, which `pairs` compared with the harness in use.
    pub fn adopt_borrowed(&mut self, pending: Pending, pairs: &Pairs, out: &mut Out) {
        let text = format!("{}; {}", pending.why, on_hidden_tasks(pairs.counts()));
        let record = self.describe(&pending, Action::Adopted, text, pairs);
        self.adopt(vec![(pending, record)], pairs, out);
    }

    /// Adopts what a trial chose. `proposals` are those at `chosen`, with repeated lines left out.
    pub(super) fn adopt_chosen(
        &mut self,
        chosen: &[usize],
        proposals: Vec<Pending>,
        check: &Pairs,
        fit: &Fit,
        out: &mut Out,
    ) {
        let mut adopted = Vec::new();
        for (&at, pending) in chosen.iter().zip(proposals) {
            self.trial.tested[at].open = None;
            let estimate = fit.estimate(at, Some(0));
            let grounds = match self.settings.adopt {
                Adopt::Confirmed => "the trial's results as a whole are more than chance",
                Adopt::Likely => {
                    "that may be chance, but `adopt = \"likely\"` takes the best guess"
                }
            };
            let text = format!("{}; {grounds}", in_trial(estimate));
            let record = match chosen.len() == 1 && !self.measurer.is_known_noisy() {
                true => {
                    self.describe(&pending, Action::Adopted, on_hidden_tasks(check.counts()), check)
                }
                false => {
                    Record { estimate: Some(estimate), ..pending.record(Action::Adopted, text) }
                }
            };
            adopted.extend((!pending.locals.is_empty()).then_some((pending, record)));
        }
        self.adopt(adopted, check, out);
    }

    /// Makes proposals part of the harness. `check` compared the harness with and without them.
    pub(super) fn adopt(&mut self, adopted: Vec<(Pending, Record)>, check: &Pairs, out: &mut Out) {
        if !self.installed.follows_network {
            let proposals = Vec::from_iter(adopted.iter().map(|(pending, _)| pending));
            self.installed.install_next(self.installed.with_proposals(&proposals).entries, out);
        }
        for (pending, record) in adopted {
            let ids = pending.ids();
            let own = || self.trial.find(&pending).map(|at| self.trial.evidence(at));
            let evidence = record.evidence.clone().or_else(own).unwrap_or_default();
            self.installed.overlay.retain_locals(|local| !ids.contains(&local.entry.id()));
            self.installed.overlay.bundles.push(Bundle { locals: pending.locals, evidence });
            self.installed.record(record, out);
            if let Some(evolution) = &mut self.state.evolution {
                evolution.adopted.extend(ids);
            }
        }
        self.measurer.keep_fixed(check);
        (self.state.barren, *self.changed) = (Default::default(), true);
        self.installed.refresh();
    }
}
