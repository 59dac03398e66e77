//! Widening: a team tries what has been kept from it, by an author's claim or an earlier trial.

use std::collections::BTreeMap;

use protocol::{Arm, Edit, Entry, Harness, Kind, Question, Scope, TEAM, overlapping_edits};

use super::{Group, Inquiry, Probe, Stage};

impl Inquiry {
    /// The entries that a wider scope could be tried for.
    fn widenable(&self) -> Vec<usize> {
        let entries = &self.candidate.entries;
        let only_adds = |entry: &Entry| {
            entry.adaptation.edits().iter().all(|edit| matches!(edit, Edit::AddBlock { .. }))
        };
        let changing: Vec<_> = entries.iter().filter(|entry| !only_adds(entry)).collect();
        // A scope that settles a conflict must stay as it is.
        let has_rival = |entry: &Entry| {
            let clashes = |other: &Entry| {
                other.id() != entry.id()
                    && overlapping_edits(&entry.adaptation, &other.adaptation, &Harness::default())
                        .is_some()
            };
            if only_adds(entry) {
                changing.iter().copied().any(clashes)
            } else {
                entries.iter().any(clashes)
            }
        };
        let is_open = |at: &usize| {
            let entry = &entries[*at];
            let is_limited = !entry.scope.is_global() && !entry.scope.is_nowhere();
            is_limited
                && !self.candidate.has_reason(*at)
                && !self.suspect_kinds.contains(&entry.adaptation.kind())
                && entry.authors.iter().any(|author| self.record.standing(author) >= 0)
                && !has_rival(entry)
        };
        (0..entries.len()).filter(is_open).collect()
    }

    /// The trial gets a global copy of each such entry, which only these questions switch on.
    pub(super) fn ask_wider(&mut self) -> Stage {
        let Some(since) =
            self.candidate.entries[self.candidate.added()].first().map(|entry| entry.since)
        else {
            return Stage::Widen;
        };
        let (open, first_copy) = (self.widenable(), self.candidate.entries.len());
        let copy = |&at: &usize| Entry {
            scope: Scope::global(),
            since,
            ..self.candidate.entries[at].clone()
        };
        self.copies = open.iter().map(copy).collect();
        let without = |kept: &[usize]| Arm::Candidate {
            without: (0..open.len())
                .filter(|&copy| kept.binary_search(&open[copy]).is_err())
                .map(|copy| first_copy + copy)
                .collect(),
        };
        for team in self.teams.clone() {
            let whole_team = Scope::tag_in(TEAM, [&team]);
            let mut kinds: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
            for &at in &open {
                let entry = &self.candidate.entries[at];
                if !entry.authors.contains(&team) && !entry.scope.contains(&whole_team) {
                    kinds.entry(entry.adaptation.kind()).or_default().push(at);
                }
            }
            for (kind, positions) in kinds {
                let question = Question {
                    before: without(&[]),
                    after: without(&positions),
                    focus: None,
                    fresh: true,
                };
                let subject = format!("the {kind} adaptations that had been kept from it");
                self.ask(
                    Group { team: team.clone(), subject, kind: Some(kind), positions },
                    question,
                );
            }
        }
        Stage::Widen
    }

    /// A tie keeps an adaptation where it is, and does not take it further.
    pub(super) fn after_wider(&mut self, probes: &[Probe]) -> Stage {
        self.copies.clear();
        let mut widened = Vec::new();
        for probe in probes {
            let team = &probe.group.team;
            let needed = if self.noisy.contains(team) { 2.0 } else { 1.0 };
            if probe.counts().z() > needed && !probe.evidence.shows_harm() {
                let reason = probe.reason();
                for &at in &probe.group.positions {
                    if let Ok(scope) =
                        self.candidate.entries[at].scope.union(&Scope::tag_in(TEAM, [team]))
                    {
                        self.candidate.rescope(at, scope, &reason);
                    }
                }
                widened.push(team);
            }
        }
        for team in self.teams.clone() {
            let has_changed = |(probe, had): &(Probe, Vec<usize>)| {
                probe.counts().shows_harm()
                    || !self.candidate.foreign_to(&team).eq(had.iter().copied())
            };
            if widened.contains(&&team) || self.whole.get(&team).is_some_and(has_changed) {
                self.ask_whole(&team, true);
            }
        }
        Stage::Verify { last: false }
    }
}
