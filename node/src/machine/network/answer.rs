//! Answering the comparisons that end a network's trial, on hidden tasks.

use std::{collections::HashSet, sync::Arc};

use protocol::{
    Arm, Ask, Call, Digest, Evidence, Hasher, Message, Question, Replica, Report, Trial, Verified,
};

use super::Serving;
use crate::machine::{
    Case, Out, Variant,
    measure::{Halt, Pairs, affected},
    push_bounded,
};

/// Consecutive questions share arms, and each has at most three.
const ARMS_KEPT: usize = 4;
const TRIED_KEPT: usize = 16;

/// The node's work on one call.
pub(super) struct Answering {
    call: Verified<Call>,
    answers: Vec<Option<Evidence>>,
    arms: Vec<(Arm, Arc<Variant>)>,
    report: Option<Verified<Message>>,
}

impl Answering {
    /// The report, while its round is open.
    pub fn report(&self, replica: &Replica) -> Option<&Verified<Message>> {
        let is_current = replica.call().is_some_and(|call| {
            call.digest() == self.call.digest() && call.round > replica.last_round()
        });
        self.report.as_ref().filter(|_| is_current)
    }
}

/// Names the files that a variant gives these tasks.
pub(super) fn harnesses_digest(variant: &Variant, cases: &[Arc<Case>]) -> Digest {
    cases
        .iter()
        .fold(Hasher::new("harnesses"), |hasher, case| {
            hasher.digest(variant.for_task(&case.task).digest)
        })
        .finish()
}

impl Serving<'_> {
    pub(super) fn answer(&mut self, out: &mut Out) -> Result<(), Halt> {
        let last = self.link.answering.take();
        let Some(call) = self.link.replica.call().filter(|call| self.link.is_open(call)).cloned()
        else {
            return Ok(());
        };
        let mut answering = last
            .filter(|answering| answering.call.digest() == call.digest())
            .unwrap_or(Answering { call, answers: Vec::new(), arms: Vec::new(), report: None });
        let outcome = self.work_on(&mut answering, out);
        self.link.answering = Some(answering);
        outcome
    }

    fn work_on(&mut self, answering: &mut Answering, out: &mut Out) -> Result<(), Halt> {
        let call = answering.call.clone();
        let Ask::Trial(trial) = &call.ask else { return Ok(()) };
        let Some(questions) =
            trial.questions.get(self.settings.team()).filter(|_| answering.report.is_none())
        else {
            return Ok(());
        };
        while let Some(question) = questions.get(answering.answers.len()) {
            let answer = match self.try_question(answering, trial, question) {
                Ok(pairs) => Some(pairs.evidence(&self.settings.shared_tags)),
                Err(Halt::Spent) => None,
                Err(Halt::Failed(problem)) => {
                    self.link.troubled(problem);
                    answering.answers.resize(questions.len() - 1, None);
                    None
                }
                Err(need) => return Err(need),
            };
            answering.answers.push(answer);
        }
        answering.arms.clear();
        self.measurer.results.tidy();
        let noisy = self.measurer.is_known_noisy();
        let report = Report { call: call.digest(), noisy, answers: answering.answers.clone() };
        tracing::info!(
            round = call.round,
            questions = questions.len(),
            "compared the round's changes with going without, on hidden tasks, and sent the counts"
        );
        answering.report = Some(self.link.tell_aggregator(Message::Report(Arc::new(report)), out));
        Ok(())
    }

    /// An arm as this node would run it: under its overlay.
    fn arm(
        &self,
        answering: &mut Answering,
        trial: &Trial,
        arm: &Arm,
    ) -> Result<Arc<Variant>, Halt> {
        let known = answering
            .arms
            .iter()
            .position(|(known, _)| known == arm)
            .map(|at| answering.arms.remove(at).1);
        let variant = match known {
            Some(variant) => variant,
            None => {
                let (version, base) =
                    self.link.trusted_version(self.installed).ok_or(Halt::Spent)?;
                let in_trial: HashSet<_> = trial.added.iter().map(protocol::Entry::id).collect();
                let entries = trial.entries(&version, arm);
                let entries = self.installed.overlay.lay_over(entries, version.number, |local| {
                    !in_trial.contains(&local.entry.id())
                });
                Arc::new(self.installed.variant(base, entries))
            }
        };
        answering.arms.insert(0, (arm.clone(), variant.clone()));
        answering.arms.truncate(ARMS_KEPT);
        Ok(variant)
    }

    fn try_question(
        &mut self,
        answering: &mut Answering,
        trial: &Trial,
        question: &Question,
    ) -> Result<Pairs, Halt> {
        let (before, after) = (
            self.arm(answering, trial, &question.before)?,
            self.arm(answering, trial, &question.after)?,
        );
        let deciders = self.measurer.deciders();
        if deciders.is_empty() {
            return Err(Halt::Spent);
        }
        let mut cases = affected(&before, &after, &deciders);
        let is_whole = matches!(question.before, Arm::Current { .. }) && question.focus.is_none();
        // Tasks picked for having changed would change back by chance, so a noisy agent has no focus.
        if let Some(focus) = &question.focus
            && !self.measurer.is_noisy(&self.installed.current)?
        {
            let focus = self.arm(answering, trial, focus)?;
            cases = self.measurer.results.compare(&focus, &after, &cases, 0)?.discordant();
        }
        let runs = if question.fresh { answering.call.serial } else { answering.call.round << 16 };
        let name = Hasher::new("trial").number(runs).finish();
        let pairs =
            self.measurer.check_once(&self.installed.current, &before, &after, &cases, name)?;
        let counts = pairs.counts();
        if counts.errored * 2 > counts.tasks {
            return Err(Halt::Spent);
        }
        if is_whole && self.measurer.loses(counts) {
            // This answer may come too late to count, so the version must be checked here.
            self.link.waves.tested.clear();
        }
        if is_whole
            && !self.measurer.loses(counts)
            && !(self.settings.no_regressions && counts.broke > 0)
        {
            push_bounded(
                &mut self.link.state.tried,
                harnesses_digest(&after, &deciders),
                TRIED_KEPT,
            );
            self.link.changed = true;
        }
        Ok(pairs)
    }
}
