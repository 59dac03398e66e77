//! The loop's next step, and the waves in which open proposals are tried together.

use protocol::{Hasher, capability};
use trial::{Decision, Fit, Look, RULES, Standing};

use super::{Ended, Evolution, Evolving, own_trial::Next, rejection::Rejection};
use crate::machine::{
    Goal, Out,
    measure::{Draw, Halt, Layout, Pairs},
    pending::Pending,
    plan::FEWEST_PAIRS,
};

/// "No gain" is said only when a gain of this size is ruled out.
pub(super) const NEGLIGIBLE: f64 = 0.05;
/// With fewer hidden tasks to improve on, a trial that adopted nothing has shown nothing either.
pub(super) const FEWEST_TO_TELL: usize = 5;
/// A steady agent's proposals are compared one at a time, so that each can build on the last. Once
/// this many in a row have failed, they are screened together.
const MISSES: u32 = 3;
const SCREENED_TOGETHER: usize = 8;
/// A wave costs as much as two comparisons.
const NOT_WORTH_A_WAVE: usize = 2;

impl Evolving<'_> {
    pub(super) fn begin_evolution(&mut self, round: Option<u64>) {
        self.state.evolution = Some(Evolution {
            round,
            first_meter: self.measurer.results.meter,
            ..Evolution::default()
        });
        *self.changed = true;
    }

    /// Begins a run for a network's round. In one that it `sits_out`, it is asked for no offer.
    pub fn begin_round(&mut self, round: u64, sits_out: bool) {
        self.begin_evolution(Some(round));
        self.state.sat_out = if sits_out { round } else { 0 };
    }

    /// Goes on with that run. The meter's limit must be set.
    pub fn evolve_in_round(&mut self, out: &mut Out) -> Result<(), Halt> {
        let spent = self.evolution().spent;
        self.measurer.results.time =
            self.settings.budget.time.map(|time| time.saturating_sub(spent));
        self.evolve(out)
    }

    /// Ends that run, and returns its round.
    pub fn end_round(&mut self) -> u64 {
        self.measurer.results.tidy();
        *self.changed = true;
        self.state.evolution.take().and_then(|evolution| evolution.round).unwrap_or(0)
    }

    pub(super) fn evolution(&mut self) -> &mut Evolution {
        self.state.evolution.get_or_insert_default()
    }

    /// Goes on until all is decided that the budget can decide. The limits of rollouts and time must be set.
    pub(super) fn evolve(&mut self, out: &mut Out) -> Result<(), Halt> {
        let time = self.measurer.results.time;
        while !self.evolution().is_over {
            // A noisy agent's waves are worth nothing without the comparison that ends them.
            let is_waving = self.measurer.is_known_noisy() && self.evolution().shortfalls < 2;
            let kept = self.settings.budget.time.filter(|_| is_waving).unwrap_or_default() / 6;
            self.measurer.results.time = time.map(|time| time.saturating_sub(kept));
            let step = self.step(out);
            let no_time = self.measurer.results.time.is_some_and(|time| time.is_zero());
            // The job that is asked for gets the shorter time.
            self.measurer.results.time =
                if matches!(step, Err(Halt::Need(_))) { self.measurer.results.time } else { time };
            match step {
                Err(Halt::Spent) => {
                    let evolution = self.evolution();
                    let ended = evolution.ended.filter(|_| !no_time);
                    evolution.ended =
                        ended.or(Some(if no_time { Ended::Time } else { Ended::Rollouts }));
                    evolution.wave_under_way = None;
                    // First no more proposals, then no more waves, then no last comparison.
                    evolution.shortfalls += 1;
                    evolution.is_over = evolution.shortfalls > 2;
                }
                step => step?,
            }
            *self.changed = true;
        }
        Ok(())
    }

    fn step(&mut self, out: &mut Out) -> Result<(), Halt> {
        let Evolution { ended, shortfalls, wave_under_way, .. } = *self.evolution();
        if let Some(pairs) = wave_under_way {
            return self.wave(pairs, out);
        }
        if shortfalls < 2 {
            if let Some(&at) = self.trial.needing(Next::Comparison).first() {
                return self.compare(at, out);
            }
            let (room, waving) = (self.room(), self.trial.needing(Next::Wave));
            let may_enter =
                |next: &Pending| next.by_owner || room > 0 && !self.is_crowded_out(next);
            if let Some(next) = self
                .state
                .pending
                .iter()
                .position(may_enter)
                .and_then(|at| self.state.pending.remove(at))
            {
                self.state.pending.push_front(next.clone());
                return self.admit(&next, out);
            }
            // An evolver that is stuck may have more once what is open has been decided.
            let may_have_more = !self.is_stuck() || waving.is_empty();
            let has_room = room > 0 && self.state.pending.len() < RULES.rivals;
            if ended.is_none() && (has_room && may_have_more || self.settings.goal == Goal::Propose)
            {
                let ended = self.consult()?;
                self.evolution().ended = ended;
                return Ok(());
            }
            if !waving.is_empty() && self.settings.goal != Goal::Propose {
                let hidden = self.measurer.deciders().len();
                if self.measurer.is_noisy(&self.installed.current)? {
                    if let Some(pairs) = self.next_wave_size(waving.len()) {
                        return self.wave(pairs, out);
                    }
                } else if waving.len() > NOT_WORTH_A_WAVE
                    && self.measurer.results.affordable() >= 3 * hidden
                {
                    return self.wave(hidden, out);
                } else {
                    self.trial.set_next(waving[0], Next::Comparison);
                    return Ok(());
                }
            }
        }
        self.decide(out)
    }

    /// Whether what this node cannot decide goes to the network's trial.
    pub(super) fn pools(&self) -> bool {
        let round = self.state.evolution.as_ref().and_then(|evolution| evolution.round);
        self.settings.offers_undecided()
            && round.is_some_and(|round| round > 0 && round != self.state.sat_out)
    }

    /// The waves of one trial.
    fn waves(&self) -> u32 {
        self.measurer.plan().waves
    }

    /// How many more proposals may go on trial now.
    pub(super) fn room(&self) -> usize {
        let (plan, open) = (self.measurer.plan(), self.trial.needing(Next::Wave).len());
        let Some(evolution) = &self.state.evolution else { return 0 };
        let proposals_left = plan.most_proposals.saturating_sub(evolution.proposals) as usize;
        let all = if self.measurer.is_known_noisy() {
            let to_prove = if self.pools() { 1 } else { RULES.waves_to_prove.min(plan.waves) };
            if evolution.waves + to_prove <= plan.waves { plan.open } else { 0 }
        } else if evolution.misses < MISSES
            || self.measurer.results.affordable() / (plan.hidden + plan.batch).max(1) > proposals_left + open
            // Whether a proposal is mixed shows only when it is compared by itself.
            || self.installed.current.base.get(capability::FILE).is_some()
        {
            1
        } else {
            SCREENED_TOGETHER
        };
        all.saturating_sub(open)
    }

    /// The rollouts of the comparison that ends a noisy agent's trial.
    fn cost_of_comparing(&self) -> usize {
        self.settings.cost_of_comparing(self.measurer.deciders().len())
    }

    /// The fewest rollouts with which a new proposal could be decided.
    pub(super) fn cost_of_deciding(&self) -> usize {
        let hidden = self.measurer.deciders().len();
        if self.measurer.is_known_noisy() {
            self.cost_of_comparing() + 2 * FEWEST_PAIRS
        } else {
            hidden
        }
    }

    /// An equal share of what is left for this trial's waves, if there is to be another.
    fn next_wave_size(&mut self, open: usize) -> Option<usize> {
        let (plan, done) = (self.measurer.plan(), self.evolution().waves);
        let spare = self.measurer.results.affordable().saturating_sub(self.cost_of_comparing()) / 2;
        let left = plan.waves.checked_sub(done).filter(|left| *left > 0)? as usize;
        let most = plan.hidden.max(RULES.pairs_per_factor * open).max(2 * FEWEST_PAIRS);
        let most = if self.pools() { most.min(plan.pairs) } else { most };
        Some((spare / left).max(FEWEST_PAIRS.min(spare)).min(most))
            .filter(|pairs| *pairs >= FEWEST_PAIRS)
    }

    /// Runs a wave of these open proposals, and returns the estimates after it.
    fn own_wave(&mut self, open: &[usize], pairs: usize) -> Result<Fit, Halt> {
        let name =
            open.iter().fold(Hasher::new("own wave").number(self.trial.waves), |name, &at| {
                name.digest(self.trial.pending(at).key())
            });
        let layout = || {
            let proposals: Vec<_> = open.iter().map(|&at| self.trial.pending(at)).collect();
            let all = self.installed.with_proposals(&proposals);
            let factor = |(&at, pending): (&usize, &&Pending)| {
                let ids = pending.ids();
                let is_its = |position: &usize| ids.contains(&all.entries[*position].id());
                (
                    at,
                    pending.locals[0].entry.adaptation.kind(),
                    (0..all.entries.len()).filter(is_its).collect(),
                )
            };
            let harness = self.installed.current.resolve(&self.settings.tags);
            let two = (0..open.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
            let rivals = two
                .filter(|&(a, b)| proposals[a].overlaps(proposals[b], &harness.harness))
                .collect();
            Layout { factors: open.iter().zip(&proposals).map(factor).collect(), all, rivals }
        };
        let earlier = self.trial.pairs.clone();
        let drawn = self.measurer.draw(
            &self.installed.current,
            layout,
            Draw { name: name.finish(), pairs, earlier: &earlier, skipped: 0, by_kind: false },
        );
        let results = self.measurer.run_pairs(&self.installed.current, &drawn)?;
        self.trial.pairs.extend(results.into_iter().map(|(_, pair)| pair));
        self.trial.waves += 1;
        open.iter().for_each(|&at| self.trial.tested[at].waves += 1);
        Ok(self.trial.fit(!self.measurer.is_known_noisy()))
    }

    fn wave(&mut self, pairs: usize, out: &mut Out) -> Result<(), Halt> {
        let open = self.trial.needing(Next::Wave);
        self.evolution().wave_under_way = Some(pairs);
        let fit = self.own_wave(&open, pairs)?;
        self.evolution().wave_under_way = None;
        match self.measurer.is_known_noisy() {
            true => self.drop_losers(&open, &fit, out),
            false => self.pick_for_comparison(&open, &fit, out),
        }
        self.trial.save(out);
        Ok(())
    }

    fn drop_losers(&mut self, open: &[usize], fit: &Fit, out: &mut Out) {
        let plan = self.measurer.plan();
        self.evolution().waves += 1;
        // Where the evolver has no more to offer, one that trails a little may as well stay.
        let has_successors = self.evolution().proposals < plan.most_proposals && !self.is_stuck();
        for &at in open {
            let trails = fit.decide(at, Some(0), Standing::Open) == Decision::Drop;
            if trails && (has_successors || fit.belief(at, Some(0)).lead() < -RULES.harm) {
                self.drop_from_trial(at, fit, out);
            }
        }
        let is_clear = |&at: &usize| fit.belief(at, Some(0)).lead() > RULES.clear;
        let left = self.trial.needing(Next::Wave);
        if !left.is_empty()
            && left.iter().all(is_clear)
            && self.trial.is_confirmed(false, Look::Early)
        {
            self.evolution().waves = self.waves();
        }
    }

    /// With a steady agent, a wave only picks the proposals that are worth a comparison of their own.
    fn pick_for_comparison(&mut self, open: &[usize], fit: &Fit, out: &mut Out) {
        let mean = |at: usize| fit.belief(at, Some(0)).mean;
        let best = open.iter().copied().max_by(|a, b| mean(*a).total_cmp(&mean(*b)));
        for &at in open {
            let counts = self.trial.evidence(at).total();
            let decision = fit.decide(at, Some(0), Standing::Open);
            if counts.fixed > 0 && (decision == Decision::Use || Some(at) == best) {
                self.trial.set_next(at, Next::Comparison);
            } else if counts.fixed == 0 || self.trial.tested[at].waves >= RULES.waves_to_prove {
                self.drop_from_trial(at, fit, out);
            }
        }
    }

    /// Ends a proposal's trial. Unless a gain is ruled out, it may be proposed and tried again.
    pub(super) fn drop_from_trial(&mut self, at: usize, fit: &Fit, out: &mut Out) {
        let (estimate, counts) = (fit.estimate(at, Some(0)), self.trial.evidence(at).total());
        let Some((pending, next)) = self.trial.tested[at].open.take() else { return };
        let is_ruled_out = match self.measurer.is_known_noisy() {
            true => estimate.high < NEGLIGIBLE,
            false => counts.fixed == 0 && counts.tasks > 0,
        };
        let compared = (next == Next::Decision).then_some(counts);
        let rejection = Rejection::Dropped { is_ruled_out, estimate, compared };
        self.reject(&pending, rejection, &Pairs::default(), out);
    }
}
