//! Which factors each team gets, and the scopes that say so.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Counts, Scope, TEAM, Tags};
use trial::{Decision, Fit};

use super::{JointTrial, Role, Team};
use crate::{
    Candidate, Policy,
    reason::{Doubt, Effect, Reason},
};

/// More factors than this are unlikely to be harmful only together, and each costs a comparison.
const TRIED_APART: usize = 3;

/// What one team gets.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Choice {
    pub used: BTreeSet<usize>,
    /// Slices of its tasks that a used factor is kept from.
    pub cut: BTreeSet<(usize, Tags)>,
}

impl Choice {
    pub fn union(choices: &[Self]) -> Self {
        let used = choices.iter().flat_map(|choice| &choice.used).copied().collect();
        Self { used, cut: choices.first().map(|first| first.cut.clone()).unwrap_or_default() }
    }
}

impl Team {
    /// Its choice, or another that did as well when compared, with the result of that comparison.
    pub(super) fn best(&self) -> Option<(&Choice, Option<Counts>)> {
        let mut all = self
            .choices
            .iter()
            .map(|choice| (choice, self.compared.get(choice).copied().flatten()));
        let first = all.next()?;
        let score = |counts: Option<Counts>| counts.map(|counts| counts.score);
        Some(all.fold(first, |best, other| {
            if other.1.is_some() && score(other.1) >= score(best.1) { other } else { best }
        }))
    }
}

impl JointTrial {
    /// The best guess for the team with this number, or with `None` for every team that was not
    /// asked. Unless `takes_likely`, what has yet to prove itself is in it only if the guard passes.
    pub(super) fn choice(&self, fit: &Fit, team: Option<usize>, takes_likely: bool) -> Choice {
        let team = team.filter(|_| self.narrows);
        let is_allowed = takes_likely || self.is_confirmed(fit);
        let is_used = |at: &usize| {
            let factor = &self.factors[*at];
            let unmeasured = || fit.estimate(*at, team).pairs == 0;
            let is_chosen = fit.decide(*at, team, factor.standing()) == Decision::Use;
            match factor.role {
                Role::Firm | Role::InUse => is_chosen,
                Role::Crowded => is_chosen || unmeasured(),
                Role::Wider => is_chosen && is_allowed && team.is_some(),
                Role::Tentative | Role::Disputed => is_chosen && is_allowed,
            }
        };
        let mut ranked: Vec<_> = (0..self.factors.len()).filter(is_used).collect();
        ranked.sort_by(|a, b| fit.belief(*b, team).mean.total_cmp(&fit.belief(*a, team).mean));
        let mut choice = Choice::default();
        for at in ranked {
            let is_rival = |other: &usize| {
                self.rivals.contains(&(at, *other)) || self.rivals.contains(&(*other, at))
            };
            if !choice.used.iter().any(is_rival) {
                choice.used.insert(at);
            }
        }
        let Some((name, team)) = team.and_then(|number| self.teams.iter().nth(number)) else {
            return choice;
        };
        for (tags, sums) in team
            .slices
            .iter()
            .filter(|(tags, sums)| !tags.is_empty() && sums.scores.len() == self.factors.len())
        {
            let harmful =
                Fit::harmful(sums, !team.noisy).into_iter().filter(|at| choice.used.contains(at));
            choice.cut.extend(harmful.map(|at| (at, tags.clone())));
        }
        choice.used.retain(|&at| self.factors[at].concerns(name, &self.candidate.entries));
        choice
    }

    /// Works out the choices of the teams that have none.
    pub(super) fn choose(&mut self, fit: &Fit) {
        let mut all = Vec::new();
        for (number, (name, team)) in
            self.teams.iter().enumerate().filter(|(_, (_, t))| t.choices.is_empty())
        {
            // The comparison may show a gain where the waves do not pass the guard.
            let choice = self.choice(fit, Some(number), true);
            // Edits that harm only together each look harmful, so each is also tried without the others.
            let is_left_out = |at: &usize| {
                let factor = &self.factors[*at];
                factor.role == Role::Firm
                    && !factor.is_bulk
                    && !choice.used.contains(at)
                    && factor.concerns(name, &self.candidate.entries)
            };
            let mut left_out: Vec<_> = (0..self.factors.len()).filter(is_left_out).collect();
            if team.noisy || !self.narrows || !(2..=TRIED_APART).contains(&left_out.len()) {
                left_out.clear();
            }
            let with =
                |at: usize| Choice { used: &choice.used | &[at].into(), cut: choice.cut.clone() };
            all.push((
                name.clone(),
                [choice.clone()].into_iter().chain(left_out.into_iter().map(with)).collect(),
            ));
        }
        for (name, choices) in all {
            self.teams.entry(name).or_default().choices = choices;
        }
    }

    /// The candidate with the scopes that give these teams their choices, and all others the `usual` one.
    pub(super) fn applied(
        &self,
        choices: &BTreeMap<String, Choice>,
        usual: &Choice,
        fit: &Fit,
    ) -> Candidate {
        let (mut candidate, is_confirmed) = (self.candidate.clone(), self.is_confirmed(fit));
        let number = |team: &str| self.teams.keys().position(|known| known == team);
        for (at, factor) in self.factors.iter().enumerate() {
            let concerned =
                choices.iter().filter(|(team, _)| factor.concerns(team, &self.candidate.entries));
            let (users, others): (Vec<_>, Vec<_>) =
                concerned.partition(|(_, choice)| choice.used.contains(&at));
            let overall = fit.estimate(at, None);
            let effect = |estimate| Effect { estimate, adaptations: factor.positions.len() };
            let measured = match overall.pairs {
                0 => Reason::Unmeasured,
                _ => Reason::Measured(effect(overall)),
            };
            let there = |team: &str| effect(fit.estimate(at, number(team)));
            let doubt = match fit.decide(at, None, factor.standing()) {
                Decision::Use if is_confirmed => Doubt::Rival,
                Decision::Use => Doubt::Chance,
                _ => Doubt::NoGain,
            };
            for &position in &factor.positions {
                let authors = candidate.entries[position].authors.clone();
                let is_spared = |team: &str| factor.spares_authors() && authors.contains(team);
                if factor.role == Role::Wider {
                    for (team, _) in &users {
                        candidate.widen(
                            position,
                            team,
                            &Reason::GivenTo(team.to_string(), there(team)),
                        );
                    }
                } else if usual.used.contains(&at)
                    || others.is_empty()
                        && factor.role == Role::Crowded
                        && users.len() == choices.len()
                {
                    if candidate.is_added(position) {
                        candidate.note(position, &measured);
                    }
                    for (team, _) in others.iter().filter(|(team, _)| !is_spared(team)) {
                        let reason = Reason::KeptFrom(team.to_string(), there(team));
                        candidate.narrow(position, team, &Scope::tag_in(TEAM, [*team]), &reason);
                    }
                } else {
                    let spared = authors
                        .iter()
                        .filter(|team| is_spared(team) && self.policy == Policy::Scoped);
                    let keepers =
                        BTreeSet::from_iter(users.iter().map(|(team, _)| *team).chain(spared));
                    let scope = &candidate.entries[position].scope;
                    let reached = keepers.iter().copied().filter(|team| scope.reaches(TEAM, team));
                    let reason = Reason::NotForAll {
                        keepers: reached.cloned().collect(),
                        doubt,
                        measured: measured.clone().into(),
                    };
                    candidate.confine(position, keepers.into_iter(), &reason);
                }
                for (team, choice) in users.iter().filter(|(team, _)| !is_spared(team)) {
                    for (_, tags) in choice.cut.iter().filter(|(cut, _)| *cut == at) {
                        let mut tags = tags.clone();
                        tags.insert(TEAM.into(), team.to_string());
                        let slice =
                            Scope::of_tags(&tags).unwrap_or_else(|_| Scope::tag_in(TEAM, [*team]));
                        candidate.narrow(
                            position,
                            team,
                            &slice,
                            &Reason::HarmsSlice(slice.clone()),
                        );
                    }
                }
            }
        }
        candidate
    }
}
