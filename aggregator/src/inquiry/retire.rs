//! Retirement: adopted entries are tried again, a few groups a round, and those that no longer pay go.

use std::collections::{BTreeMap, HashSet};

use protocol::{Arm, Counts, Question, Scope};

use super::{Group, Inquiry, Probe, Stage};
use crate::{pool::ByTeam, settings::Part};

const GROUPS_A_ROUND: usize = 4;
/// The versions after which a group is due again. In a crowded harness, any new one will do.
const AGE: u64 = 12;

impl Inquiry {
    /// A group is what one author brought of one kind into one version. The longest untried go first.
    pub(super) fn ask_again(&mut self) -> Stage {
        let adopted = &self.candidate.entries[..self.candidate.added().start];
        let mut groups: BTreeMap<String, (u64, Vec<usize>)> = BTreeMap::new();
        for (at, entry) in adopted.iter().enumerate() {
            let author = entry.authors.first().map_or("", String::as_str);
            let subject = format!(
                "the {} adaptations of {author} from version {}",
                entry.adaptation.kind(),
                entry.since
            );
            let tried =
                self.record.retried.get(&subject).copied().unwrap_or(entry.since.saturating_sub(1));
            groups.entry(subject).or_insert((tried, Vec::new())).1.push(at);
        }
        self.record.retried.retain(|subject, _| groups.contains_key(subject));
        let age = if self.candidate.crowded { 1 } else { AGE };
        let mut due: Vec<_> =
            groups.into_iter().filter(|(_, (tried, _))| tried + age <= self.version).collect();
        due.sort_by_key(|(_, (tried, _))| *tried);
        due.truncate(if self.without.contains(&Part::Retirement) { 0 } else { GROUPS_A_ROUND });

        let without = |some: &[usize]| Arm::Candidate {
            without: self.candidate.added().chain(some.iter().copied()).collect(),
        };
        let (after, focus) = (
            without(&[]),
            without(&Vec::from_iter(due.iter().flat_map(|(_, (_, group))| group.clone()))),
        );
        let arms: Vec<_> = due.iter().map(|(_, (_, positions))| without(positions)).collect();
        for ((subject, (_, positions)), before) in due.into_iter().zip(arms) {
            self.record.retried.insert(subject.clone(), self.version);
            for team in self.teams.clone() {
                let group = Group {
                    team,
                    subject: subject.clone(),
                    kind: None,
                    positions: positions.clone(),
                };
                self.ask(
                    group,
                    Question {
                        before: before.clone(),
                        after: after.clone(),
                        focus: Some(focus.clone()),
                        fresh: false,
                    },
                );
            }
        }
        Stage::Retry
    }

    /// With room to spare, only harm retires a group. Without, a tie does too. Either way it stays
    /// for each team that gains from it or gave no answer.
    pub(super) fn after_retry(&mut self, probes: &[Probe]) -> Stage {
        for (subject, probes) in super::by_subject(probes) {
            let by_team: ByTeam = super::by_team(&probes);
            let (all, pool): (Counts, _) =
                (by_team.values().copied().sum(), self.record.pool(&by_team));
            let is_spent = match self.candidate.crowded {
                true => all.net() <= 0 && pool.net() <= 0,
                false => pool.z() < -2.0,
            };
            // Fewer than three teams make no pool, and each then speaks for itself.
            let bar = if by_team.len() < 3 { 0.0 } else { 1.0 };
            let can_spare =
                |team: &&String| by_team.get(*team).is_some_and(|counts| counts.z() <= bar);
            let keeping =
                Scope::tag_in(protocol::TEAM, self.members.iter().filter(|team| !can_spare(team)));
            for &at in probes[0].group.positions.iter().filter(|_| is_spent) {
                if let Ok(scope) = self.candidate.entries[at].scope.intersect(&keeping) {
                    self.candidate.rescope(at, scope, &format!("tried again, {subject} {all}"));
                }
            }
        }
        let mut gone = HashSet::new();
        for at in 0..self.candidate.added().start {
            if self.candidate.entries[at]
                .adaptation
                .builds_on()
                .iter()
                .any(|below| gone.contains(below))
            {
                self.candidate.remove(at, "what it builds on is retired");
            }
            gone.extend(
                self.candidate.entries[at]
                    .scope
                    .is_nowhere()
                    .then(|| self.candidate.entries[at].id()),
            );
        }
        self.ask_proof(1)
    }
}
