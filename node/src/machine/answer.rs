//! Answering the comparisons that end a network's trial, on hidden tasks.

use std::{collections::HashSet, sync::Arc};

use protocol::{
    Arm, Ask, Call, Digest, Evidence, Hasher, Message, Question, Replica, Report, Trial, Verified,
};

use super::{
    Node, Out,
    lab::{Halt, Lab},
    pairs::Pairs,
    state::push_bounded,
    variant::Variant,
};
use crate::tasks::Case;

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

impl Node {
    pub(super) fn answer(&mut self, out: &mut Out) -> Result<(), Halt> {
        let Some(link) = &mut self.link else { return Ok(()) };
        let replica = &link.replica;
        let is_open = |call: &&Verified<Call>| {
            call.round > replica.last_round()
                && replica.version().is_some_and(|v| v.number == call.version)
        };
        let Some(call) = replica.call().filter(is_open).cloned() else {
            link.answering = None;
            return Ok(());
        };
        let mut answering = match link
            .answering
            .take()
            .filter(|answering| answering.call.digest() == call.digest())
        {
            Some(answering) => answering,
            None => Answering { call, answers: Vec::new(), arms: Vec::new(), report: None },
        };
        let outcome = self.work_on(&mut answering, out);
        self.link
            .iter_mut()
            .zip([answering])
            .for_each(|(link, answering)| link.answering = Some(answering));
        outcome
    }

    fn work_on(&mut self, answering: &mut Answering, out: &mut Out) -> Result<(), Halt> {
        let call = answering.call.clone();
        let Ask::Trial(trial) = &call.ask else { return Ok(()) };
        let Some(questions) =
            trial.questions.get(self.team()).filter(|_| answering.report.is_none())
        else {
            return Ok(());
        };
        while let Some(question) = questions.get(answering.answers.len()) {
            let answer = match self.try_question(answering, trial, question) {
                Ok(pairs) => Some(pairs.evidence(&self.settings.shared_tags)),
                Err(Halt::Spent) => None,
                Err(Halt::Failed(problem)) => {
                    self.troubled(problem);
                    answering.answers.resize(questions.len() - 1, None);
                    None
                }
                Err(need) => return Err(need),
            };
            answering.answers.push(answer);
        }
        answering.arms.clear();
        self.lab.tidy();
        let noisy = self.is_known_noisy();
        let report = Report { call: call.digest(), noisy, answers: answering.answers.clone() };
        tracing::info!(round = call.round, questions = questions.len(), "answered a trial");
        if let (Some(aggregator), Some(link)) = (self.aggregator(), &mut self.link) {
            let report = link.replica.sign(Message::Report(Arc::new(report)));
            link.replica.send(aggregator, &report, out);
            answering.report = Some(report);
        }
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
                let (version, base) = self.trusted_version().ok_or(Halt::Spent)?;
                let in_trial: HashSet<_> = trial.added.iter().map(protocol::Entry::id).collect();
                let entries = trial.entries(&version, arm);
                let entries = self.state.overlay.lay_over(entries, version.number, |local| {
                    !in_trial.contains(&local.entry.id())
                });
                Arc::new(self.variant(base, entries))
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
        let deciders = self.deciders();
        if deciders.is_empty() {
            return Err(Halt::Spent);
        }
        let mut cases = Lab::affected(&before, &after, &deciders);
        let is_whole = matches!(question.before, Arm::Current { .. }) && question.focus.is_none();
        // Tasks picked for having changed would change back by chance, so a noisy agent has no focus.
        if let Some(focus) = &question.focus
            && !self.is_noisy()?
        {
            let focus = self.arm(answering, trial, focus)?;
            cases = self.lab.compare(&focus, &after, &cases, 0)?.discordant();
        }
        let runs = if question.fresh { answering.call.serial } else { answering.call.round << 16 };
        let name = Hasher::new("trial").number(runs).finish();
        let pairs = self.check_once(&before, &after, &cases, name)?;
        let counts = pairs.counts();
        if counts.errored * 2 > counts.tasks {
            return Err(Halt::Spent);
        }
        if is_whole && self.loses(counts) {
            // This answer may come too late to count, so the version must be checked here.
            self.waves.tested.clear();
        }
        if is_whole && !self.loses(counts) && !(self.settings.no_regressions && counts.broke > 0) {
            push_bounded(&mut self.state.tried, harnesses_digest(&after, &deciders), TRIED_KEPT);
            self.changed = true;
        }
        Ok(pairs)
    }
}
