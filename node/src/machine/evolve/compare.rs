//! Trying one proposal by itself on the hidden tasks.

use protocol::capability;
use trial::{Look, RULES};

use super::{
    Evolving,
    own_trial::Next,
    rejection::Rejection,
    steps::{FEWEST_TO_TELL, NEGLIGIBLE},
};
use crate::{
    machine::{
        Action, Adopt, Out,
        measure::{Halt, Pair, Pairs, affected},
        pending::Pending,
    },
    words::on_hidden_tasks,
};

/// Gains smaller than this are rounding.
const NOTHING: f64 = 1e-9;
impl Evolving<'_> {
    /// Compares a proposal by itself. It stops early once the result is plain, unless `in_full`.
    fn compare_by_itself(&mut self, pending: &Pending, in_full: bool) -> Result<Pairs, Halt> {
        let (before, after) =
            (self.installed.current.clone(), self.installed.with_proposal(pending));
        let cases = affected(&before, &after, &self.measurer.deciders());
        let old = self.measurer.results.baseline(&before, &cases, 0)?;
        let mut order: Vec<_> = cases.into_iter().zip(old).collect();
        // The smoke test comes first, on a task that works. Then those with room to improve.
        order.sort_by_key(|(_, mark)| (mark.error.is_some(), mark.score >= 1.0));
        let wrong =
            order.iter().filter(|(_, mark)| mark.error.is_none() && mark.score < 1.0).count();
        let cases: Vec<_> = order.into_iter().map(|(case, _)| case).collect();
        let smoke =
            self.measurer.results.compare(&before, &after, &cases[..cases.len().min(1)], 0)?;
        if smoke.smoke().is_some() {
            return Ok(smoke);
        }
        if !in_full && !self.settings.objective.has_costs() {
            let pairs = self.measurer.results.compare(&before, &after, &cases[..wrong], 0)?;
            if pairs.counts().fixed == 0 {
                return Ok(pairs);
            }
        }
        self.measurer.results.compare(&before, &after, &cases, 0)
    }

    /// The owner's own edits need only do no harm.
    pub(super) fn try_owners(&mut self, pending: &Pending, out: &mut Out) -> Result<(), Halt> {
        let cases = affected(
            &self.installed.current,
            &self.installed.with_proposal(pending),
            &self.measurer.deciders(),
        );
        let noisy = !cases.is_empty() && self.measurer.is_noisy(&self.installed.current)?;
        let pairs = self.compare_by_itself(pending, true)?;
        let counts = pairs.counts();
        let rejection = if let Some(complaint) = pairs.smoke() {
            Some(Rejection::BreaksAgent(complaint.into()))
        } else if self.settings.no_regressions && !noisy && counts.broke > 0 {
            Some(Rejection::Regresses(counts))
        } else {
            let least = if noisy { -2.0 * RULES.harm } else { -RULES.harm };
            (counts.z() < least).then_some(Rejection::Harms(counts))
        };
        self.state.pending.pop_front();
        if let Some(rejection) = rejection {
            self.reject(pending, rejection, &pairs, out);
        } else {
            let text = match cases.is_empty() {
                true => "it changes nothing for any hidden task".into(),
                false => on_hidden_tasks(counts),
            };
            let record = self.describe(pending, Action::Adopted, text, &pairs);
            self.adopt(vec![(pending.clone(), record)], &pairs, out);
        }
        Ok(())
    }

    /// With a steady agent, a proposal that fixes tasks and breaks none is taken at once, so that the
    /// evolver can build on it. One that does both needs the trial as a whole to be more than noise.
    pub(super) fn compare(&mut self, at: usize, out: &mut Out) -> Result<(), Halt> {
        let pending = self.trial.pending(at).clone();
        // The harness may have changed since the proposal was put on trial.
        if let Some(refusal) = self.measurer.refusal(
            &self.installed.current,
            &pending,
            &self.installed.with_proposal(&pending),
        )? {
            self.trial.tested[at].open = None;
            self.trial.save(out);
            self.reject(&pending, Rejection::Invalid(refusal), &Pairs::default(), out);
            return Ok(());
        }
        // Whether it is mixed shows only on all tasks.
        let pairs = self.compare_by_itself(
            &pending,
            self.installed.current.base.get(capability::FILE).is_some(),
        )?;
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

        *self.trial = trial;
        self.trial.tested[at].open = None;
        let evolution = self.evolution();
        evolution.misses = if passed { 0 } else { evolution.misses + 1 };
        let text = on_hidden_tasks(counts);
        let may_help = !regressed && (gains || counts.fixed > 0 && counts.z() > -2.0 * RULES.harm);
        // The network's trial takes it apart for no further rollouts.
        let parts = if gains || may_help && self.pools() { Vec::new() } else { pending.parts() };
        if passed {
            let record = self.describe(&pending, Action::Adopted, text, &pairs);
            self.adopt(vec![(pending, record)], &pairs, out);
        } else if may_help && routed.is_none() && parts.is_empty() {
            self.trial.tested[at].open = Some((pending, Next::Decision));
        } else {
            let wrong =
                pairs.0.iter().filter(|pair| !pair.is_void() && pair.before.score < 1.0).count();
            // Among enough hidden tasks, a few wrong ones leave no room for a gain that matters.
            let room = (wrong + 1) as f64 / self.measurer.deciders().len() as f64;
            let is_too_few = counts.fixed + counts.broke == 0
                && wrong < FEWEST_TO_TELL
                && room > NEGLIGIBLE
                && !objective.has_costs();
            let rejection = match (pairs.smoke(), &routed) {
                (Some(complaint), _) => Rejection::BreaksAgent(complaint.into()),
                (_, Some(_)) => Rejection::Mixed(counts),
                _ if regressed => Rejection::Regresses(counts),
                _ if is_too_few => Rejection::TooFewWrong(wrong as u32),
                _ => Rejection::NoGain(counts),
            };
            self.reject(&pending, rejection, &pairs, out);
            let next = routed.map_or(parts, |routed| vec![routed]);
            next.into_iter().rev().for_each(|next| self.state.pending.push_front(next));
        }
        self.trial.save(out);
        Ok(())
    }
}
