//! Gathering proposals: showing the evolver visible tasks, and putting what is valid on trial.

use std::{collections::BTreeMap, sync::Arc};

use protocol::{Digest, Manifest};

use serde_json::Value;

use super::{EVOLVER_KEY, Ended, Evolution, Evolving, own_trial::Next, rejection::Rejection};
use crate::machine::{
    Action, Case, Consultation, Goal, Out, Record, Rollout, Screened, Work,
    divide::divide,
    measure::{Halt, Pairs, Refusal, rollouts_of},
    pending::Pending,
};

const MAX_WAITING: usize = 32;
const MAX_FAULTS: u32 = 3;
/// The evolver is out of ideas once it has seen every visible task, and this many of its replies in
/// a row had nothing new.
const PATIENCE: u32 = 6;
/// A noisy agent's proposals each see a third of their shared batch, or this many tasks.
const FEWEST_SHOWN: usize = 8;

impl Evolving<'_> {
    pub(super) fn is_out_of_ideas(&self) -> bool {
        self.state.pending.is_empty()
            && self.state.barren.0 >= PATIENCE
            && self.state.barren.1 >= self.tasks.visible.len()
    }

    /// How many visible tasks are run for a proposal, and how many of those it is shown.
    fn batch_sizes(&self) -> (usize, usize) {
        let more = self.state.evolution.as_ref().map_or(0, |evolution| evolution.more);
        let run = self.measurer.plan().batch.saturating_add(more).min(self.tasks.visible.len());
        let shares = self.measurer.is_known_noisy() && self.settings.batch.is_none() && more == 0;
        (run, if shares { run.min(FEWEST_SHOWN.max(run / 3)) } else { run })
    }

    /// The tasks to show for the proposal that comes `ahead` after the next.
    fn shown(&self, ahead: usize) -> Vec<Arc<Case>> {
        let (run, shown) = self.batch_sizes();
        if !self.measurer.is_known_noisy() {
            return self.measurer.visible_from(ahead * run, run);
        }
        let turn = self.state.evolution.as_ref().map_or(0, |evolution| evolution.turn) + ahead;
        self.measurer
            .visible_from(0, run)
            .iter()
            .cycle()
            .skip(turn * shown)
            .take(shown)
            .cloned()
            .collect()
    }

    /// Whether a noisy agent's evolver has seen all of its batch, and had nothing new.
    fn has_exhausted_batch(&self) -> bool {
        let in_vain = self.state.evolution.as_ref().map_or(0, |evolution| evolution.shown_in_vain);
        self.state.pending.is_empty() && in_vain >= self.batch_sizes().0.max(1)
    }

    /// Whether it is no use asking the evolver again before what is open has been decided.
    pub(super) fn is_stuck(&self) -> bool {
        self.is_out_of_ideas() || self.has_exhausted_batch() && self.state.barren.0 >= PATIENCE
    }

    /// Moves on to visible tasks that have not just been shown.
    pub(super) fn move_cursor(&mut self) {
        let (batch, _) = self.batch_sizes();
        if self.has_exhausted_batch() {
            self.state.barren.1 += batch;
        }
        self.evolution().shown_in_vain = 0;
        self.measurer.move_cursor(batch);
    }

    fn next_batch(&mut self) {
        let (_, shown) = self.batch_sizes();
        self.state.barren.0 += 1;
        if self.measurer.is_known_noisy() {
            self.evolution().shown_in_vain += shown;
        } else {
            self.state.barren.1 += shown;
            self.move_cursor();
        }
        let evolution = self.evolution();
        (evolution.more, evolution.turn) = (0, evolution.turn + 1);
        *self.changed = true;
    }

    /// Why the evolver is not to be asked again in this run.
    fn reason_to_end(&mut self) -> Result<Option<Ended>, Halt> {
        let Evolution { proposals, faults: (faults, fault), .. } = self.evolution().clone();
        let at_limit = proposals >= self.measurer.plan().most_proposals;
        if faults >= MAX_FAULTS || faults > 0 && faults == proposals && at_limit {
            return Err(Halt::Failed(format!("the evolver gave no proposal: {fault}")));
        } else if self.settings.goal == Goal::Propose {
            return Ok(Some(Ended::OwnEditsTried));
        } else if at_limit {
            return Ok(Some(Ended::ProposalLimit));
        } else if self.tasks.visible.is_empty() || self.tasks.hidden.is_empty() {
            return Ok(Some(Ended::TooFewTasks));
        } else if self.is_out_of_ideas() {
            return Ok(Some(Ended::NoMoreToOffer));
        } else if self.measurer.is_noisy(&self.installed.current)?
            || self.settings.objective.has_costs()
        {
            return Ok(None);
        }
        let hidden = self.measurer.results.baseline(
            &self.installed.current,
            &self.measurer.deciders(),
            0,
        )?;
        let none_wrong = hidden.iter().all(|mark| mark.score >= 1.0 || mark.error.is_some());
        let has_errors = hidden.iter().any(|mark| mark.error.is_some());
        Ok(none_wrong.then_some(if has_errors { Ended::RightOrErrors } else { Ended::AllRight }))
    }

    /// Asks the evolver for as many proposals as there is room for, or says why not.
    pub(super) fn consult(&mut self) -> Result<Option<Ended>, Halt> {
        if self.has_exhausted_batch() && self.trial.needing(Next::Wave).is_empty() {
            self.move_cursor();
            *self.changed = true;
        }
        if let Some(ended) = self.reason_to_end()? {
            return Ok(Some(ended));
        }
        let (plan, noisy) = (self.measurer.plan(), self.measurer.is_known_noisy());
        let to_decide = self.cost_of_deciding();
        if self.measurer.results.affordable() < to_decide {
            return Err(Halt::Spent);
        }
        // An evolver that saves state needs each reply before the next call. The first one tells.
        let Evolution { proposals, faults, .. } = self.evolution().clone();
        let is_stateless = proposals > faults.0 && faults.0 == 0 && self.state.evolver.is_null();
        let room = self.room().min((plan.most_proposals - proposals) as usize);
        let together = if is_stateless { room.clamp(1, self.settings.jobs.max(1)) } else { 1 };
        let shown: Vec<_> = (0..together).map(|ahead| self.shown(ahead)).collect();
        let run = if noisy {
            self.measurer.visible_from(0, self.batch_sizes().0)
        } else {
            shown.concat()
        };
        let marks = self.measurer.results.baseline(&self.installed.current, &run, 0)?;
        let mut batches = Vec::new();
        for cases in &shown {
            batches.extend(self.worst_harness(cases)?);
        }
        if batches.is_empty() {
            if noisy && marks.iter().all(|mark| mark.score >= 1.0) {
                self.evolution().shown_in_vain = self.batch_sizes().0;
                self.next_batch();
                self.move_cursor();
            } else {
                self.next_batch();
            }
            return Ok(None);
        }
        batches.iter().flatten().for_each(|rollout| self.measurer.note_shown(&rollout.case));
        *self.changed = true;
        // The evolver's own rollouts get a share, and must leave enough to decide on its proposal.
        let spare = self.measurer.results.affordable().saturating_sub(to_decide) as u64;
        let limit = self.measurer.results.meter
            + if noisy { spare / (2 * plan.open as u64) } else { spare };
        let (rejected, open) = (self.latest_rejections(), self.describe_open());
        let consultation = |rollouts| Consultation {
            rollouts,
            goal: Manifest::of(&self.installed.current.base).unwrap_or_default().goal,
            rejected: rejected.clone(),
            open: open.clone(),
            state: self.state.evolver.clone(),
            public: self.installed.current.base.clone(),
            limit,
        };
        Err(self
            .measurer
            .results
            .need(Work::ProposeEach(batches.into_iter().map(consultation).collect())))
    }

    /// Edits are made to one harness: of those that these tasks get, the one with the most failures.
    fn worst_harness(&mut self, cases: &[Arc<Case>]) -> Result<Option<Vec<Rollout>>, Halt> {
        let marks = self.measurer.results.marks(&self.installed.current, cases, 0)?;
        let mut groups: BTreeMap<Digest, (usize, Vec<_>)> = BTreeMap::new();
        let run = rollouts_of(&self.installed.current, cases, 0).into_iter().zip(marks);
        for (rollout, mark) in run.filter(|(_, mark)| mark.error.is_none()) {
            let (failures, rollouts) = groups.entry(rollout.harness.digest).or_default();
            *failures += usize::from(mark.score < 1.0);
            rollouts.push(rollout);
        }
        let worst =
            groups.into_values().max_by_key(|(failures, rollouts)| (*failures, rollouts.len()));
        let has_costs = self.settings.objective.has_costs();
        Ok(worst.filter(|(failures, _)| *failures > 0 || has_costs).map(|(_, rollouts)| rollouts))
    }

    pub fn take_proposal(
        &mut self,
        screened: Screened,
        saved: Option<Value>,
        more: usize,
        out: &mut Out,
    ) {
        if let Some(saved) = saved {
            out.save(EVOLVER_KEY, &(self.settings.evolver, &saved));
            self.state.evolver = Arc::new(saved);
        }
        let has_more = self.batch_sizes().1 < self.tasks.visible.len();
        let evolution = self.evolution();
        (evolution.proposals, evolution.faults) = (evolution.proposals + 1, Default::default());
        if screened.edits.is_empty() && more > 0 && has_more {
            evolution.more = evolution.more.saturating_add(more);
            *self.changed = true;
            return;
        }
        self.next_batch();
        if !screened.edits.is_empty() {
            let mut pending = divide(self.installed, self.settings, self.tasks, screened, false);
            pending.locals.retain(|local| !self.installed.disowned.contains(&local.entry.id()));
            self.state.pending.extend(Some(pending).filter(|pending| !pending.locals.is_empty()));
        }
    }

    pub fn take_evolver_fault(&mut self, problem: String, out: &mut Out) {
        self.installed.record(Record::new(Action::Discarded, &problem), out);
        let evolution = self.evolution();
        (evolution.proposals, evolution.faults) =
            (evolution.proposals + 1, (evolution.faults.0 + 1, problem));
        *self.changed = true;
    }

    /// Whether a proposal is on trial, waits for the owner, or was shown to be of no use.
    fn is_known(&self, pending: &Pending) -> bool {
        let key = pending.key();
        let offered =
            self.state.tentative.iter().chain(&self.state.last_tentative).flat_map(|b| &b.locals);
        let offered = offered.map(|local| local.entry.id()).collect();
        let is_old = self.state.rejected.iter().any(|(known, _)| *known == key)
            || self.trial.all_open().any(|(_, open, _)| open.key() == key)
            || pending.ids().is_subset(&offered);
        is_old && !pending.by_owner
            || self.state.waiting.iter().any(|(waiting, _)| waiting.key() == key)
    }

    /// Takes the first proposal off the queue, to be put on trial, turned down, or held for the owner.
    pub(super) fn admit(&mut self, pending: &Pending, out: &mut Out) -> Result<(), Halt> {
        if self.is_known(pending) {
            self.state.pending.pop_front();
            return Ok(());
        }
        let (ids, after) = (pending.ids(), self.installed.with_proposal(pending));
        let manifest = Manifest::of(&self.installed.current.base).unwrap_or_default();
        let admitted =
            pending.adaptations().iter().all(|adaptation| manifest.admits(adaptation).is_ok());
        let mut unapproved = after.unapproved(self.settings.team());
        unapproved.retain(|id, _| ids.contains(id));
        if let Some(reason) = unapproved.values().next().filter(|_| admitted) {
            if pending.by_owner || self.settings.trust_evolver {
                Arc::make_mut(&mut self.installed.overlay.approved).extend(ids);
                self.installed.refresh();
                return Ok(());
            }
            self.state.pending.pop_front();
            if self.state.waiting.len() < MAX_WAITING {
                let text = format!("{reason}, so it waits for `evolvenet review`");
                self.installed.record(pending.record(Action::Waiting, text), out);
                self.state.waiting.push((pending.clone(), reason.clone()));
            }
            return Ok(());
        }
        let refusal = self.measurer.refusal(&self.installed.current, pending, &after)?;
        if pending.by_owner && refusal.is_none() {
            return self.try_owners(pending, out);
        }
        let noisy = refusal.is_none() && self.measurer.is_noisy(&self.installed.current)?;
        self.state.pending.pop_front();
        if self.trial.find(pending).is_none() && refusal.as_ref().is_none_or(Refusal::is_final) {
            (self.state.barren, self.evolution().shown_in_vain) = Default::default();
        }
        let mut parts = Vec::new();
        match refusal {
            Some(refusal) => {
                self.reject(pending, Rejection::Invalid(refusal), &Pairs::default(), out);
                parts = pending.parts();
            }
            None if noisy && pending.by_kind().len() > 1 => parts = pending.by_kind(),
            None => {
                self.trial.open(pending);
                self.trial.save(out);
            }
        }
        parts.into_iter().rev().for_each(|part| self.state.pending.push_front(part));
        Ok(())
    }

    /// Whether a proposal must wait, because too many that overlap with it are on trial.
    pub(super) fn is_crowded_out(&self, pending: &Pending) -> bool {
        let open = self.trial.needing(Next::Wave).into_iter().map(|at| self.trial.pending(at));
        let harness = self.installed.current.resolve(&self.settings.tags);
        let rivals = open.filter(|open| open.overlaps(pending, &harness.harness)).count();
        !pending.by_owner && rivals >= trial::RULES.rivals
    }
}
