//! The local loop: show the evolver a batch of visible tasks, and gate what it proposes.

use std::{collections::BTreeMap, sync::Arc};

use harness::diff;
use protocol::{Digest, Hasher, Manifest};
use serde_json::Value;

use super::{
    Action, Bundle, Goal, Node, Out, Record,
    gate::{Ruling, SMOKE},
    lab::{Halt, Lab},
    state::{Evolution, Pending, push_bounded},
};
use crate::{
    evolver::Rejected,
    words::clip,
    work::{Consultation, Screened, Work},
};

const REJECTIONS_KEPT: usize = 500;
const REJECTIONS_SHOWN: usize = 20;
const REGRESSIONS_KEPT: usize = 100;
const MAX_WAITING: usize = 32;
/// Each costs every team a question in the trial.
const MAX_HOPES: usize = 2;
const MAX_FAULTS: u32 = 3;
/// The evolver is out of ideas once it has seen every visible task, and this many proposals in a
/// row have brought nothing.
const PATIENCE: u32 = 6;
/// Without a limit of the owner's: alone, and in one round.
const PROPOSALS: (u32, u32) = (50, 4);

impl Pending {
    pub fn key(&self) -> Digest {
        let claims: BTreeMap<_, _> =
            self.locals.iter().map(|local| (local.entry.id(), &local.entry.scope)).collect();
        Hasher::new("proposal").value(&claims).finish()
    }

    fn record(&self, action: Action, text: impl Into<String>) -> Record {
        Record {
            why: self.why.clone(),
            adaptations: self.adaptations(),
            ..Record::new(action, text)
        }
    }
}

impl Node {
    pub(super) fn begin_evolution(&mut self, round: Option<u64>) {
        self.state.evolution =
            Some(Evolution { round, first_meter: self.lab.meter, ..Evolution::default() });
        self.changed = true;
    }

    fn evolution(&mut self) -> &mut Evolution {
        self.state.evolution.get_or_insert_default()
    }

    /// Goes on until no more proposals are to be made. The lab's limits must be set.
    pub(super) fn evolve(&mut self, out: &mut Out) -> Result<(), Halt> {
        while self.evolution().ended.is_none() {
            let step = match self.state.pending.front().cloned() {
                Some(pending) => self.rule_on(&pending, out).map(|()| None),
                None => self.consult(),
            };
            let ended = match step {
                Err(Halt::Spent) if self.lab.time.is_some_and(|time| time.is_zero()) => {
                    Some("the time budget is spent".into())
                }
                Err(Halt::Spent) => Some("the rollout budget is spent".into()),
                step => step?,
            };
            (self.evolution().ended, self.changed) = (ended, true);
        }
        Ok(())
    }

    pub(super) fn is_out_of_ideas(&self) -> bool {
        self.state.barren.0 >= PATIENCE && self.state.barren.1 >= self.tasks.visible.len()
    }

    fn batch_size(&self) -> usize {
        let more = self.state.evolution.as_ref().map_or(0, |evolution| evolution.more);
        self.settings.plan(&self.tasks).batch.saturating_add(more).min(self.tasks.visible.len())
    }

    /// Asks the evolver for a proposal, or says why not.
    fn consult(&mut self) -> Result<Option<String>, Halt> {
        let Evolution { proposals, faults: (faults, fault), .. } = self.evolution().clone();
        let usual = if self.settings.goal == Goal::Evolve { PROPOSALS.0 } else { PROPOSALS.1 };
        let at_limit = proposals >= self.settings.budget.proposals.unwrap_or(usual);
        if faults >= MAX_FAULTS || faults > 0 && faults == proposals && at_limit {
            return Err(Halt::Failed(format!("the evolver gave no proposal: {fault}")));
        } else if self.settings.goal == Goal::Propose {
            return Ok(Some("your edits were tried".into()));
        } else if at_limit {
            return Ok(Some("the limit on proposals is reached".into()));
        } else if self.tasks.visible.is_empty() || self.tasks.hidden.is_empty() {
            return Ok(Some("there are too few tasks to both learn from and decide on".into()));
        } else if self.is_out_of_ideas() {
            return Ok(Some("the evolver has no more to offer".into()));
        }
        let (plan, current, deciders) =
            (self.settings.plan(&self.tasks), self.current.clone(), self.deciders());
        let noisy = self.is_noisy()?;
        let hidden = self.lab.baseline(&current, &deciders, 0)?;
        let has_costs = self.settings.objective.has_costs();
        if !has_costs
            && !noisy
            && hidden.iter().all(|mark| mark.score >= 1.0 || mark.error.is_some())
        {
            return Ok(Some("every hidden task is right".into()));
        }
        let gate_cost = deciders.len() + if noisy { plan.confirmation() } else { 0 };
        let batch: Vec<_> = self
            .tasks
            .visible
            .iter()
            .cycle()
            .skip(self.state.cursor)
            .take(self.batch_size())
            .cloned()
            .collect();
        if self.lab.affordable() < gate_cost {
            return Err(Halt::Spent);
        }
        let marks = self.lab.baseline(&current, &batch, 0)?;
        // Edits are made to one harness: the one with the most failures.
        let mut groups: BTreeMap<Digest, (usize, Vec<_>)> = BTreeMap::new();
        for (rollout, mark) in Lab::rollouts(&current, &batch, 0)
            .into_iter()
            .zip(marks)
            .filter(|(_, mark)| mark.error.is_none())
        {
            let (failures, rollouts) = groups.entry(rollout.harness.digest).or_default();
            *failures += usize::from(mark.score < 1.0);
            rollouts.push(rollout);
        }
        let worst =
            groups.into_values().max_by_key(|(failures, rollouts)| (*failures, rollouts.len()));
        let Some((_, rollouts)) = worst.filter(|(failures, _)| *failures > 0 || has_costs) else {
            self.next_batch();
            return Ok(None);
        };
        let rejected = self.state.rejected.iter().rev().take(REJECTIONS_SHOWN).rev();
        Err(self.lab.need(Work::Propose(Box::new(Consultation {
            rollouts,
            goal: Manifest::of(&current.base).unwrap_or_default().goal,
            rejected: rejected.map(|(_, rejected)| rejected.clone()).collect(),
            state: self.state.evolver.clone(),
            public: current.base.clone(),
            limit: self.lab.limit.saturating_sub(gate_cost as u64),
        }))))
    }

    fn next_batch(&mut self) {
        let size = self.batch_size();
        self.state.cursor = (self.state.cursor + size) % self.tasks.visible.len().max(1);
        self.state.barren = (self.state.barren.0 + 1, self.state.barren.1 + size);
        (self.evolution().more, self.changed) = (0, true);
    }

    pub(super) fn take_proposal(
        &mut self,
        screened: Screened,
        saved: Option<Value>,
        more: usize,
        out: &mut Out,
    ) {
        if let Some(saved) = saved {
            self.state.save_evolver(saved, out);
        }
        let evolution = self.evolution();
        (evolution.proposals, evolution.faults) = (evolution.proposals + 1, Default::default());
        if screened.edits.is_empty() && more > 0 && self.batch_size() < self.tasks.visible.len() {
            let evolution = self.evolution();
            evolution.more = evolution.more.saturating_add(more);
            self.changed = true;
            return;
        }
        self.next_batch();
        if !screened.edits.is_empty() {
            let mut pending = self.divide(screened, false);
            pending.locals.retain(|local| !self.state.disowned.contains(&local.entry.id()));
            self.state.pending.extend(Some(pending).filter(|pending| !pending.locals.is_empty()));
        }
    }

    pub(super) fn take_evolver_fault(&mut self, problem: String, out: &mut Out) {
        self.history.write(self.now, Record::new(Action::Discarded, &problem), out);
        let evolution = self.evolution();
        (evolution.proposals, evolution.faults) =
            (evolution.proposals + 1, (evolution.faults.0 + 1, problem));
        self.changed = true;
    }

    fn was_rejected(&self, pending: &Pending) -> bool {
        let key = pending.key();
        !pending.by_owner && self.state.rejected.iter().any(|(known, _)| *known == key)
            || self.state.waiting.iter().any(|(waiting, _)| waiting.key() == key)
    }

    fn rule_on(&mut self, pending: &Pending, out: &mut Out) -> Result<(), Halt> {
        if self.was_rejected(pending) {
            self.state.pending.pop_front();
            return Ok(());
        }
        let (ids, after) = (pending.ids(), self.with_proposal(pending));
        let manifest = Manifest::of(&self.current.base).unwrap_or_default();
        let admitted =
            pending.adaptations().iter().all(|adaptation| manifest.admits(adaptation).is_ok());
        let mut unapproved = after.unapproved(self.team());
        unapproved.retain(|id, _| ids.contains(id));
        if let Some(reason) = unapproved.values().next().filter(|_| admitted) {
            if pending.by_owner || self.settings.trust_evolver {
                Arc::make_mut(&mut self.state.overlay.approved).extend(ids);
                self.refresh();
                return Ok(());
            }
            self.state.pending.pop_front();
            if self.state.waiting.len() < MAX_WAITING {
                self.history.write(
                    self.now,
                    pending.record(
                        Action::Waiting,
                        format!("{reason}, so it waits for `evolvenet review`"),
                    ),
                    out,
                );
                self.state.waiting.push((pending.clone(), reason.clone()));
            }
            return Ok(());
        }
        let ruling = self.gate(pending)?;
        let routed =
            if ruling.passed { None } else { self.routed(pending, ruling.pairs.counts())? };
        self.state.pending.pop_front();
        self.state.fresh += u64::from(ruling.confirmed);
        let evolution = self.evolution();
        evolution.confirming = None;
        evolution.judged += 1;
        evolution.confirmations += u32::from(ruling.confirmed);
        evolution.unconfirmed += u32::from(ruling.in_doubt);
        if let Some(routed) = routed {
            let text = format!("{}, so it is tried for some tasks only", ruling.text);
            self.history.write(self.now, pending.record(Action::Rejected, text), out);
            self.remember_rejection(pending, &ruling.text, true);
            self.state.pending.push_front(routed);
        } else if ruling.passed {
            self.adopt(pending, &ruling, out);
        } else {
            let record = pending.record(Action::Rejected, &ruling.text);
            let record = if ruling.pairs.0.is_empty() {
                record
            } else {
                ruling.pairs.describe(record, &self.settings.shared_tags)
            };
            self.history.write(self.now, record, out);
            // An agent's complaint may quote a hidden task, and the evolver must not read one.
            self.remember_rejection(
                pending,
                if ruling.text.starts_with(SMOKE) { SMOKE } else { &ruling.text },
                // What had no room may fit once something has been retired.
                !ruling.in_doubt && !ruling.text.contains("`max_bytes`"),
            );
            self.hope_for(pending, &ruling);
            pending.parts().into_iter().rev().for_each(|part| self.state.pending.push_front(part));
        }
        Ok(())
    }

    /// Keeps a proposal that this team's tasks could not decide on, for the network to try.
    fn hope_for(&mut self, pending: &Pending, ruling: &Ruling) {
        let counts = ruling.pairs.counts();
        let is_open = counts.fixed > 0
            && !counts.shows_harm()
            && (!self.settings.no_regressions || counts.broke == 0);
        if is_open
            && self.settings.pools
            && self.follows_network()
            && !pending.by_owner
            && pending.parts().is_empty()
        {
            let hopes = &mut self.state.hopes;
            hopes.push(Bundle {
                locals: pending.locals.clone(),
                evidence: ruling.pairs.evidence(&self.settings.shared_tags),
            });
            hopes.sort_by_key(|hope| -hope.evidence.total().net());
            hopes.truncate(MAX_HOPES);
        }
    }

    /// Shows a proposal to the evolver as rejected, and if `for_good` never pays for it again.
    pub(super) fn remember_rejection(&mut self, pending: &Pending, reason: &str, for_good: bool) {
        let [before, after] = [self.current.clone(), self.with_proposal(pending)]
            .map(|variant| variant.resolve(&self.settings.tags));
        let added = || {
            pending
                .adaptations()
                .iter()
                .flat_map(|a| a.edits().iter().map(|edit| edit.added().into_owned()))
                .collect()
        };
        let diff = Some(diff::unified(&before.harness, &after.harness))
            .filter(|diff| !diff.is_empty())
            .unwrap_or_else(added);
        let rejected = Rejected {
            why: clip(&pending.why, 500),
            diff: clip(&diff, 1500),
            reason: reason.to_owned(),
        };
        let key = if for_good { pending.key() } else { Digest::default() };
        push_bounded(&mut self.state.rejected, (key, rejected), REJECTIONS_KEPT);
        // Only the latest are ever shown. Of the others, the key is enough.
        if let Some((_, old)) = self.state.rejected.iter_mut().rev().nth(REJECTIONS_SHOWN) {
            *old = Rejected { why: String::new(), diff: String::new(), reason: String::new() };
        }
    }

    pub(super) fn adopt(&mut self, pending: &Pending, ruling: &Ruling, out: &mut Out) {
        if !self.follows_network() {
            let version = self.history.version();
            let next = version.next(version.base, self.with_proposal(pending).entries.clone());
            self.history.install(Arc::new(next), self.history.base(), out);
        }
        let ids = pending.ids();
        self.state.overlay.retain_locals(|local| !ids.contains(&local.entry.id()));
        let evidence = ruling.pairs.evidence(&self.settings.shared_tags);
        self.state.overlay.bundles.push(Bundle { locals: pending.locals.clone(), evidence });
        let record = ruling
            .pairs
            .describe(pending.record(Action::Adopted, &ruling.text), &self.settings.shared_tags);
        self.history.write(self.now, record, out);
        for pair in ruling.pairs.0.iter().filter(|pair| pair.is_fixed()) {
            self.state.regressions.retain(|task| task.input != pair.case.task.input);
            push_bounded(&mut self.state.regressions, pair.case.task.clone(), REGRESSIONS_KEPT);
        }
        if let Some(evolution) = &mut self.state.evolution {
            evolution.adopted.extend(ids);
        }
        (self.state.barren, self.changed) = (Default::default(), true);
        self.refresh();
    }
}
