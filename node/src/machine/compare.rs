//! Comparing one harness with another on the hidden tasks: a trial of one factor.

use std::sync::Arc;

use protocol::{Digest, capability};
use trial::{Look, RULES};

use super::{
    Action, Adopt, Node, Out,
    lab::{Halt, Lab},
    own_trial::Next,
    pairs::{Pair, Pairs},
    state::Pending,
    variant::Variant,
};
use crate::tasks::Case;

/// Gains smaller than this are rounding.
const NOTHING: f64 = 1e-9;
pub(super) const SMOKE: &str = "with it, the agent fails its smoke test";

impl Node {
    /// Runs both harnesses on all `cases` at once. A noisy agent gets new runs for each `name`.
    pub(super) fn check_once(
        &mut self,
        before: &Variant,
        after: &Variant,
        cases: &[Arc<Case>],
        name: Digest,
    ) -> Result<Pairs, Halt> {
        self.is_noisy()?;
        self.lab.compare_at_once(before, after, cases, self.repeat_for(name))
    }

    /// The repeat number that gives new runs for each `name`, unless they would be the same again.
    pub(super) fn repeat_for(&self, name: Digest) -> u64 {
        if self.is_known_noisy() && !self.settings.deterministic { name.number() } else { 0 }
    }

    /// Whether `no_regressions` forbids a change. With a noisy agent, a task must break three times.
    pub(super) fn regresses(
        &mut self,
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
            broken = match self.check_once(before, after, &broken, name) {
                Err(Halt::Spent) => break,
                pairs => pairs?.broken(),
            };
        }
        Ok(!broken.is_empty())
    }

    /// Compares a proposal by itself. It stops early once the result is plain, unless `in_full`.
    fn compare_by_itself(&mut self, pending: &Pending, in_full: bool) -> Result<Pairs, Halt> {
        let (before, after) = (self.current.clone(), self.with_proposal(pending));
        let cases = Lab::affected(&before, &after, &self.deciders());
        let old = self.lab.baseline(&before, &cases, 0)?;
        let mut order: Vec<_> = cases.into_iter().zip(old).collect();
        // The smoke test comes first, on a task that works. Then those with room to improve.
        order.sort_by_key(|(_, mark)| (mark.error.is_some(), mark.score >= 1.0));
        let wrong =
            order.iter().filter(|(_, mark)| mark.error.is_none() && mark.score < 1.0).count();
        let cases: Vec<_> = order.into_iter().map(|(case, _)| case).collect();
        let smoke = self.lab.compare(&before, &after, &cases[..cases.len().min(1)], 0)?;
        if smoke.smoke().is_some() {
            return Ok(smoke);
        }
        if !in_full && !self.settings.objective.has_costs() {
            let pairs = self.lab.compare(&before, &after, &cases[..wrong], 0)?;
            if pairs.counts().fixed == 0 {
                return Ok(pairs);
            }
        }
        self.lab.compare(&before, &after, &cases, 0)
    }

    /// The owner's own edits need only do no harm.
    pub(super) fn try_owners(&mut self, pending: &Pending, out: &mut Out) -> Result<(), Halt> {
        let cases = Lab::affected(&self.current, &self.with_proposal(pending), &self.deciders());
        let noisy = !cases.is_empty() && self.is_noisy()?;
        let pairs = self.compare_by_itself(pending, true)?;
        let counts = pairs.counts();
        let mut text = format!("on hidden tasks it {counts}");
        let mut passed = counts.z() >= if noisy { -2.0 * RULES.harm } else { -RULES.harm };
        if let Some(error) = pairs.smoke() {
            (passed, text) = (false, format!("{SMOKE}: {error}"));
        } else if cases.is_empty() {
            text = "it changes nothing for any hidden task".into();
        } else if self.settings.no_regressions && !noisy && counts.broke > 0 {
            (passed, text) = (false, format!("{text}, and `no_regressions` is set"));
        }
        self.state.pending.pop_front();
        let record = self.describe(
            pending,
            if passed { Action::Adopted } else { Action::Rejected },
            text,
            &pairs,
        );
        match passed {
            true => self.adopt(vec![(pending.clone(), record)], &pairs, out),
            false => self.reject(pending, record, true, out),
        }
        Ok(())
    }

    /// With a steady agent, a proposal that fixes tasks and breaks none is taken at once, so that the
    /// evolver can build on it. One that does both needs the trial as a whole to be more than noise.
    pub(super) fn compare(&mut self, at: usize, out: &mut Out) -> Result<(), Halt> {
        let pending = self.trial.pending(at).clone();
        // The harness may have changed since the proposal was put on trial.
        if let Some(refusal) = self.refusal(&pending, &self.with_proposal(&pending))? {
            self.trial.tested[at].open = None;
            self.trial.save(out);
            self.reject(
                &pending,
                pending.record(Action::Rejected, refusal.text),
                refusal.is_final,
                out,
            );
            return Ok(());
        }
        // Whether it is mixed shows only on all tasks.
        let pairs =
            self.compare_by_itself(&pending, self.current.base.get(capability::FILE).is_some())?;
        let (counts, objective) = (pairs.counts(), self.settings.objective);
        let mut trial = self.trial.clone();
        trial.pairs.retain(|pair| !matches!(pair.signs[..], [(only, _)] if only == at));
        trial.pairs.extend(pairs.as_trial(&[at], &objective));
        let regressed = self.settings.no_regressions && counts.broke > 0;
        let gains = pairs.gain(&objective) > NOTHING && !regressed;
        let is_plain = pairs.0.iter().all(|pair: &Pair| pair.gain(&objective) > -NOTHING);
        let passed = gains
            && (is_plain
                || self.settings.adopt == Adopt::Likely
                || trial.is_confirmed(!self.pools(), Look::Early));
        let routed = if passed { None } else { self.routed(&pending, counts)? };

        self.trial = trial;
        self.trial.tested[at].open = None;
        let evolution = self.evolution();
        evolution.misses = if passed { 0 } else { evolution.misses + 1 };
        let text = format!("on hidden tasks it {counts}");
        let may_help = !regressed && (gains || counts.fixed > 0 && counts.z() > -2.0 * RULES.harm);
        // The network's trial takes it apart for no further rollouts.
        let parts = if gains || may_help && self.pools() { Vec::new() } else { pending.parts() };
        if passed {
            let record = self.describe(&pending, Action::Adopted, text, &pairs);
            self.adopt(vec![(pending, record)], &pairs, out);
        } else if may_help && routed.is_none() && parts.is_empty() {
            self.trial.tested[at].open = Some((pending, Next::Decision));
        } else {
            let text = match (pairs.smoke(), &routed) {
                (Some(error), _) => format!("{SMOKE}: {error}"),
                (_, Some(_)) => format!("{text}, so it is tried for some tasks only"),
                _ if regressed => format!("{text}, and `no_regressions` is set"),
                _ => format!("no gain: {text}"),
            };
            let record = self.describe(&pending, Action::Rejected, text, &pairs);
            self.reject(&pending, record, true, out);
            let next = routed.map_or(parts, |routed| vec![routed]);
            next.into_iter().rev().for_each(|next| self.state.pending.push_front(next));
        }
        self.trial.save(out);
        Ok(())
    }
}
