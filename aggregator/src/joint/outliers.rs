//! Teams that are at odds with the rest. They may have other needs, wrong labels or bad intent; all
//! are reasons not to go by their word.

use std::collections::BTreeSet;

use protocol::{Arm, Counts, Question, Report, Trial};
use trial::RULES;

use super::{Factor, JointTrial, Role, Team};
use crate::Policy;

/// Among fewer teams or offers, none is the odd one.
const FEWEST: usize = 3;

/// What a trial looks for, once each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outlier {
    /// A first comparison that contradicts most teams'.
    Report,
    /// Offers that may be spoiling their kind's record.
    Suspect,
    /// One of those that does harm when tried by itself.
    Offer,
}

impl Factor {
    /// Whether it is a mass of small edits from a team at odds. Waves cannot tell it from its kind.
    pub(super) fn is_disputed_mass(&self) -> bool {
        self.is_bulk && self.size == 0.0 && matches!(self.role, Role::Disputed | Role::Tentative)
    }

    /// Whether it is a new mass of small edits, which is taken to be like the others of its kind.
    fn goes_by_its_kind(&self) -> bool {
        self.is_bulk && self.size > 0.0 && matches!(self.role, Role::Firm | Role::Tentative)
    }
}

impl JointTrial {
    /// Takes the benefit of the doubt from offers whose authors are all at odds with the rest.
    pub(super) fn dispute(&mut self) -> bool {
        let is_doubted = |at: &usize| {
            self.candidate.entries[*at].authors.iter().all(|a| self.record.is_at_odds(a))
        };
        let mut has_changed = false;
        for factor in
            self.factors.iter_mut().filter(|f| f.size > 0.0 && f.positions.iter().all(is_doubted))
        {
            factor.role = if factor.role == Role::Firm { Role::Disputed } else { factor.role };
            (factor.size, has_changed) = (0.0, true);
        }
        has_changed
    }

    /// A team that clearly loses from what most teams clearly gain from is at odds with them.
    pub(super) fn weigh_reports(&mut self) {
        let lead = |(name, team): (&String, &Team)| Some((team.best()?.1?.z(), name.clone()));
        let mut leads: Vec<_> = self.teams.iter().filter_map(lead).collect();
        leads.sort_by(|a, b| a.0.total_cmp(&b.0));
        if leads.len() < FEWEST
            || leads[(leads.len() - 1) / 2].0 <= RULES.harm
            || self.policy != Policy::Scoped
        {
            return;
        }
        for (lead, team) in leads {
            self.record.credit(&team, i8::from(lead > 0.0) - i8::from(lead < -RULES.harm));
        }
        if self.dispute() {
            self.teams.values_mut().for_each(|team| team.choices.clear());
        }
    }

    /// The new masses of edits of the kind that does best, if not even that kind helps. A few harmful
    /// authors may then be spoiling its record, and waves are too coarse to say which.
    fn suspects(&self) -> Vec<usize> {
        let fit = self.fit();
        let offers = || (0..self.factors.len()).filter(|&at| self.factors[at].goes_by_its_kind());
        let lead = |at: &usize| fit.kinds[&self.factors[*at].kind].lead();
        let best =
            offers().max_by(|a, b| lead(a).total_cmp(&lead(b))).filter(|at| lead(at) < RULES.harm);
        let kind =
            best.map(|at| self.factors[at].kind).filter(|kind| !self.record.is_settled(*kind));
        let suspects: Vec<_> = offers().filter(|&at| Some(self.factors[at].kind) == kind).collect();
        // Tentative offers make no claim that could be false.
        let is_vouched_for = suspects.iter().any(|&at| self.factors[at].role == Role::Firm);
        if is_vouched_for && suspects.len() >= FEWEST && self.policy == Policy::Scoped {
            suspects
        } else {
            Vec::new()
        }
    }

    /// Asks each steady team to try one suspect at a time, on the tasks that they change together.
    /// Leaving one out would not do: two that break the same tasks hide each other.
    pub(super) fn ask_about_suspects(&mut self) -> Option<Trial> {
        let (suspects, mut trial) = (self.suspects(), self.candidate.trial());
        let without = |factors: &[usize]| Arm::Candidate {
            without: factors
                .iter()
                .flat_map(|&at| self.factors[at].positions.iter().copied())
                .collect(),
        };
        for (name, team) in self.teams.iter_mut().filter(|(_, team)| !team.noisy) {
            let is_foreign =
                |at: &&usize| self.factors[**at].concerns(name, &self.candidate.entries);
            let all: Vec<_> = suspects
                .iter()
                .filter(is_foreign)
                .copied()
                .take(Trial::MAX_QUESTIONS - 1)
                .collect();
            if all.is_empty() {
                continue;
            }
            // A focus needs every task's result with `after`, so that is the arm which all questions share.
            let question =
                |before, focus| Question { before, after: without(&all), focus, fresh: false };
            let only = |at: &usize| {
                without(&Vec::from_iter(all.iter().copied().filter(|other| other != at)))
            };
            let each = all.iter().map(|at| question(only(at), Some(Arm::candidate())));
            trial.questions.insert(
                name.clone(),
                [question(Arm::candidate(), None)].into_iter().chain(each).collect(),
            );
            team.asked_apart = all;
        }
        (!trial.questions.is_empty()).then_some(trial)
    }

    /// An author whose offer clearly does harm, where most of its kind do none, is at odds with the rest.
    pub(super) fn weigh_offers(&mut self) {
        let lead = |at: usize| {
            let mut all: Vec<_> =
                self.teams.values().filter_map(|team| team.apart.get(&at)).copied().collect();
            all.sort_by_key(|counts| counts.score);
            let extremes = all.len() / 5;
            (!all.is_empty()).then(|| {
                (at, all[extremes..all.len() - extremes].iter().copied().sum::<Counts>().z())
            })
        };
        let leads: Vec<_> = (0..self.factors.len()).filter_map(lead).collect();
        let harmful: Vec<_> = leads.iter().filter(|(_, lead)| *lead < -RULES.clear).collect();
        let positions = harmful
            .iter()
            .filter(|_| harmful.len() * 2 <= leads.len())
            .flat_map(|(at, _)| &self.factors[*at].positions);
        let authors: BTreeSet<_> =
            positions.filter_map(|&at| self.candidate.entries[at].authors.first()).collect();
        for author in authors {
            let to_be_at_odds = -1 - self.record.standing(author).max(0);
            self.record.credit(author, to_be_at_odds);
        }
        if self.dispute() {
            self.teams.values_mut().for_each(|team| team.choices.clear());
        }
    }
}

impl Team {
    /// Takes the answers about suspects. Each is about taking one away, and the first about all of
    /// them, on all tasks.
    pub(super) fn take_apart(&mut self, report: &Report) {
        let mut answers =
            report.answers.iter().map(|answer| answer.as_ref().map(protocol::Evidence::total));
        let (asked, all) = (std::mem::take(&mut self.asked_apart), answers.next().flatten());
        let on_all_tasks = |(at, counts): (usize, Option<Counts>)| {
            let Counts { fixed, broke, score, .. } = counts?;
            Some((
                at,
                Counts {
                    tasks: all?.tasks,
                    fixed: broke,
                    broke: fixed,
                    score: -score,
                    ..Counts::default()
                },
            ))
        };
        self.apart.extend(asked.into_iter().zip(answers).filter_map(on_all_tasks));
    }
}
