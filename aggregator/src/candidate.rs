//! The version that a round is working towards, with the reason for every change to it.

use std::collections::BTreeMap;

use protocol::{Arm, Conflict, Entry, Fate, Outcome, Scope, Summary, TEAM, Trial};

use crate::reason::Reason;

/// The current version's entries, then the offered ones. An entry keeps its position even when
/// its scope shrinks to nowhere, so that trials can name entries by position.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub entries: Vec<Entry>,
    pub conflicts: Vec<Conflict>,
    /// For each offered entry, the rank of the proposal that it is part of. The most promising is 0.
    pub(crate) proposals: BTreeMap<usize, usize>,
    /// Offered entries that their own authors do not use.
    pub(crate) tentative: std::collections::BTreeSet<usize>,
    /// Tentative entries that change the same text, the more promising first. The trial gives each
    /// team one of them at most.
    pub(crate) rivals: Vec<(usize, usize)>,
    /// Whether the harness is so near its size limit that offers may not fit.
    pub(crate) crowded: bool,
    /// The scopes of the current version's entries, before this round.
    in_force: Vec<Scope>,
    /// For each merge, the entries that it replaces, with the scopes that they had.
    replaced: BTreeMap<usize, Vec<(usize, Scope)>>,
    /// Only these entries get an outcome.
    reasons: BTreeMap<usize, Vec<Reason>>,
}

impl Candidate {
    pub(crate) fn of(current: &[Entry]) -> Self {
        let in_force = current.iter().map(|entry| entry.scope.clone()).collect();
        Self {
            entries: current.to_vec(),
            conflicts: Vec::new(),
            in_force,
            reasons: BTreeMap::new(),
            replaced: BTreeMap::new(),
            proposals: BTreeMap::new(),
            tentative: Default::default(),
            rivals: Vec::new(),
            crowded: false,
        }
    }

    /// The positions of the offered entries.
    pub fn added(&self) -> std::ops::Range<usize> {
        self.in_force.len()..self.entries.len()
    }

    pub(crate) fn is_added(&self, at: usize) -> bool {
        at >= self.in_force.len()
    }

    pub(crate) fn note(&mut self, at: usize, reason: &Reason) {
        let reasons = self.reasons.entry(at).or_default();
        if !reasons.contains(reason) {
            reasons.push(reason.clone());
        }
    }

    pub(crate) fn rescope(&mut self, at: usize, scope: Scope, reason: &Reason) {
        if self.entries[at].scope != scope {
            self.entries[at].scope = scope;
            self.note(at, reason);
            self.give_way(at);
        }
    }

    pub(crate) fn add_merge(&mut self, merge: Entry, rivals: [protocol::AdaptationId; 2]) {
        let held =
            self.entries.iter().enumerate().filter(|(_, entry)| rivals.contains(&entry.id()));
        self.replaced.insert(
            self.entries.len(),
            held.map(|(at, entry)| (at, entry.scope.clone())).collect(),
        );
        self.entries.push(merge);
        self.give_way(self.entries.len() - 1);
    }

    /// What a merge replaces applies only where the merge does not.
    fn give_way(&mut self, merge: usize) {
        for (at, scope) in self.replaced.get(&merge).cloned().unwrap_or_default() {
            let reason = Reason::MergedInto(self.entries[merge].id());
            self.rescope(at, scope.exclude(&self.entries[merge].scope).unwrap_or(scope), &reason);
        }
    }

    pub(crate) fn remove(&mut self, at: usize, reason: &Reason) {
        self.rescope(at, Scope::nowhere(), reason);
    }

    /// Takes `slice`, which lies within `team`, out of an entry's scope.
    pub(crate) fn narrow(&mut self, at: usize, team: &str, slice: &Scope, reason: &Reason) {
        let scope = &self.entries[at].scope;
        // If even the whole team cannot be cut out, its node leaves the entry out by its own check.
        let narrowed =
            scope.exclude(slice).or_else(|_| scope.exclude(&Scope::tag_in(TEAM, [team])));
        if let Ok(narrowed) = narrowed {
            self.rescope(at, narrowed, reason);
        }
    }

    /// Limits an entry to some teams.
    pub(crate) fn confine<'a>(
        &mut self,
        at: usize,
        teams: impl Iterator<Item = &'a String>,
        reason: &Reason,
    ) {
        let scope = self.entries[at].scope.intersect(&Scope::tag_in(TEAM, teams));
        self.rescope(at, scope.unwrap_or_else(|_| Scope::nowhere()), reason);
    }

    /// Gives an entry to all of a team's tasks.
    pub(crate) fn widen(&mut self, at: usize, team: &str, reason: &Reason) {
        if let Ok(scope) = self.entries[at].scope.union(&Scope::tag_in(TEAM, [team])) {
            self.rescope(at, scope, reason);
        }
    }

    /// Adds an offered entry that others have taken the place of, so that it gets an outcome.
    pub(crate) fn add_replaced(&mut self, entry: Entry, reason: &Reason) {
        self.entries.push(entry);
        self.remove(self.entries.len() - 1, reason);
    }

    /// Takes out what builds on an entry that applies nowhere.
    pub(crate) fn retire_dependents(&mut self) {
        let mut gone = std::collections::HashSet::new();
        for at in 0..self.entries.len() {
            if self.entries[at].adaptation.builds_on().iter().any(|below| gone.contains(below)) {
                self.remove(at, &Reason::NoFoundation);
            }
            gone.extend(self.entries[at].ids().filter(|_| self.entries[at].scope.is_nowhere()));
        }
    }

    /// The entries that would apply to a team, and that it did not write.
    pub(crate) fn foreign_to<'a>(&'a self, team: &'a str) -> impl Iterator<Item = usize> + 'a {
        (0..self.entries.len())
            .filter(move |&at| self.entries[at].scope.reaches(TEAM, team) && !self.is_own(at, team))
    }

    fn is_own(&self, at: usize, team: &str) -> bool {
        self.entries[at].authors.contains(team) && !self.tentative.contains(&at)
    }

    /// What a team would have without the others' offers, plus `extra`.
    pub(crate) fn own_arm(&self, team: &str, extra: &[usize]) -> Arm {
        let own = self.added().filter(|&at| self.is_own(at, team));
        Arm::Current { with: own.chain(extra.iter().copied()).collect() }
    }

    /// Whether the candidate gives a team anything but its own offer.
    pub(crate) fn is_news_to(&self, team: &str) -> bool {
        let own = Scope::tag_in(TEAM, [team]);
        self.foreign_to(team).any(|at| self.is_added(at))
            || self.rescoped().any(|at| {
                self.entries[at].scope.intersect(&own) != self.in_force[at].intersect(&own)
            })
    }

    fn rescoped(&self) -> impl Iterator<Item = usize> {
        (0..self.in_force.len()).filter(|&at| self.entries[at].scope != self.in_force[at])
    }

    /// Puts back the scopes that the current version gives a team.
    pub(crate) fn restore_for(&mut self, team: &str) {
        let own = Scope::tag_in(TEAM, [team]);
        for at in self.rescoped().collect::<Vec<_>>() {
            let (now, was) = (&self.entries[at].scope, &self.in_force[at]);
            if let Ok(scope) =
                now.exclude(&own).and_then(|others| others.union(&was.intersect(&own)?))
            {
                self.entries[at].scope = scope;
            }
        }
    }

    pub(crate) fn trial(&self) -> Trial {
        let rescoped =
            self.rescoped().map(|at| (self.entries[at].id(), self.entries[at].scope.clone()));
        Trial {
            added: self.entries[self.added()].to_vec(),
            rescoped: rescoped.collect(),
            ..Trial::default()
        }
    }

    /// Writes an outcome for every entry that was offered or changed.
    pub fn report(&self, summary: &mut Summary) {
        summary.conflicts.extend(self.conflicts.iter().cloned());
        for (&at, reasons) in &self.reasons {
            let entry = &self.entries[at];
            let was = self.in_force.get(at).unwrap_or(&entry.adaptation.claim);
            let fate = match self.is_added(at) {
                true if entry.scope.is_nowhere() && self.tentative.contains(&at) => Fate::Unproven,
                true if entry.scope.is_nowhere() => Fate::Dropped,
                false if entry.scope.is_nowhere() => Fate::Retired,
                _ if !entry.scope.contains(was) => Fate::Narrowed,
                _ if !was.contains(&entry.scope) => Fate::Widened,
                _ => Fate::Adopted,
            };
            let reasons =
                reasons.iter().map(|reason| summary.intern(&reason.to_string())).collect();
            summary.outcomes.push(Outcome::of(entry, fate, reasons));
        }
    }

    pub(crate) fn has_reason(&self, at: usize) -> bool {
        self.reasons.get(&at).is_some_and(|reasons| !reasons.is_empty())
    }
}
