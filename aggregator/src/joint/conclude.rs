//! The end of a joint trial: the final scopes, what is reported, and what is remembered.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Counts, Entry, Estimated, Finding, Scope, TEAM};
use trial::{Fit, RULES};

use super::{JointTrial, Role, choice::Choice};
use crate::{Candidate, Policy, Record, reason::Reason};

pub(crate) struct Decided {
    pub candidate: Candidate,
    /// How each team fares with what it was to get, against what it had.
    pub findings: Vec<Finding>,
    pub estimates: Vec<Estimated>,
    pub record: Record,
}

impl JointTrial {
    /// Decides on the reports so far, however few they are.
    pub fn conclude(&mut self) -> Decided {
        if self.policy == Policy::SelectBest {
            return self.keep_best_offer();
        }
        let fit = self.fit();
        self.choose(&fit);
        let (mut choices, mut findings, mut losers) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name, team) in &self.teams {
            let Some((choice, counts)) = team.best() else { continue };
            // A team that reported harm and then fell silent is still harmed.
            let counts = counts
                .or_else(|| team.compared.values().flatten().copied().min_by_key(|c| c.score));
            let is_plain =
                !team.noisy && counts.is_some_and(|counts| counts.broke == 0 && counts.fixed > 0);
            let (compared, mut choice) = (choice, choice.clone());
            if !(is_plain
                || self.is_confirmed(&fit)
                || team.profile.is_some_and(|p| p.takes_likely))
            {
                choice.used.retain(|&at| {
                    matches!(self.factors[at].role, Role::Firm | Role::InUse | Role::Crowded)
                });
            }
            // A noisy team's gain from what it does not get would be luck, and is not reported.
            let reported = counts.filter(|_| !team.noisy || choice == *compared);
            findings.extend(reported.map(|counts| self.finding(name, &choice, counts)));
            if let Some(counts) = counts.filter(|c| self.narrows && trial::loses(*c, !team.noisy)) {
                // It keeps what it has, so nothing is reported as taken from it.
                let is_held = |at: &usize| self.factors[*at].is_in_force();
                choice.used.retain(|&at| self.factors[at].role != Role::Wider);
                choice.used.extend((0..self.factors.len()).filter(is_held));
                choice.cut.retain(|(at, _)| !is_held(at));
                losers.push((name, counts));
            }
            choices.insert(name.clone(), choice);
        }
        let usual = self.choice(&fit, None, false);
        if !self.narrows {
            choices.values_mut().for_each(|choice| choice.clone_from(&usual));
        }
        let mut candidate = self.applied(&choices, &usual, &fit);
        for (team, counts) in losers {
            candidate.restore_for(team);
            let reason = Reason::TeamLoses(team.clone(), counts);
            for at in
                Vec::from_iter(candidate.foreign_to(team).filter(|&at| candidate.is_added(at)))
            {
                candidate.narrow(at, team, &Scope::tag_in(TEAM, [team]), &reason);
            }
        }
        candidate.retire_dependents();
        for at in candidate.added().filter(|&at| !candidate.has_reason(at)).collect::<Vec<_>>() {
            candidate.note(at, &Reason::OnlyAuthorTried);
        }
        for (at, factor) in self.factors.iter().enumerate() {
            // What clearly does harm is not to be offered again.
            if fit.belief(at, None).lead() < -RULES.clear {
                candidate.tentative.retain(|position| !factor.positions.contains(position));
            }
        }
        let record = self.remembered(&fit, &candidate, &findings);
        Decided { estimates: self.estimates(&fit), candidate, findings, record }
    }

    fn finding(&self, team: &str, choice: &Choice, counts: Counts) -> Finding {
        let positions = choice.used.iter().flat_map(|&at| &self.factors[at].positions);
        let added = positions.filter(|at| self.candidate.is_added(**at));
        let authors: BTreeSet<_> =
            added.filter_map(|&at| self.candidate.entries[at].authors.first()).collect();
        let authors = authors.into_iter().filter(|author| *author != team).cloned().collect();
        Finding { team: team.to_owned(), subject: Finding::WHOLE.to_owned(), counts, authors }
    }

    fn estimates(&self, fit: &Fit) -> Vec<Estimated> {
        let of_factor = |(at, factor): (usize, &super::Factor)| {
            let teams = self
                .teams
                .keys()
                .enumerate()
                .map(|(number, name)| (name.clone(), fit.estimate(at, Some(number))));
            Estimated {
                adaptations: factor
                    .positions
                    .iter()
                    .map(|&at| self.candidate.entries[at].id())
                    .collect(),
                overall: fit.estimate(at, None),
                teams: teams.filter(|(_, estimate)| estimate.pairs > 0).collect(),
            }
        };
        // An estimate for wider scopes is about other tasks than those that the entries apply to.
        let tried =
            self.factors.iter().enumerate().filter(|(_, factor)| factor.role != Role::Wider);
        tried.map(of_factor).filter(|estimated| estimated.overall.pairs > 0).collect()
    }

    fn remembered(&self, fit: &Fit, candidate: &Candidate, findings: &[Finding]) -> Record {
        let mut record = self.record.clone();
        fit.kinds.iter().for_each(|(kind, belief)| record.learn(*kind, *belief));
        // Where every team is steady and no task broke, nothing that came in can be doing harm.
        let is_harmless = self.teams.values().all(|team| !team.noisy)
            && findings.iter().all(|finding| finding.counts.broke == 0);
        for (at, factor) in self.factors.iter().enumerate().filter(|(_, f)| f.role != Role::Wider) {
            let ids = factor.positions.iter().map(|&at| candidate.entries[at].id());
            if fit.is_proven(at)
                || factor.is_bulk && factor.size > 0.0 && record.helpful.contains(&factor.kind)
            {
                ids.for_each(|id| _ = record.doubted.remove(&id));
            } else if !is_harmless && candidate.is_added(factor.positions[0]) {
                record.doubted.extend(ids);
            }
        }
        let is_shared =
            |entry: &&Entry| !Scope::tag_in(TEAM, entry.authors.iter()).contains(&entry.scope);
        let shared: BTreeSet<_> =
            candidate.entries.iter().filter(is_shared).map(Entry::id).collect();
        record.doubted.retain(|id| shared.contains(id));
        record
    }
}
