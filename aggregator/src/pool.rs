//! Adding up what several teams report, across rounds, so that no one of them decides.

use std::collections::BTreeMap;

use protocol::Counts;
use serde::{Deserialize, Serialize};

/// Each team's counts for one subject.
pub(crate) type ByTeam = BTreeMap<String, Counts>;

/// The sum without the best and the worst fifth of the teams, and at least one of each. So fewer
/// than three teams pool nothing, and a false report cannot remove anything for another team.
pub(crate) fn trimmed(by_team: &ByTeam) -> Counts {
    let mut counts: Vec<_> = by_team.values().copied().collect();
    counts.sort_by_key(Counts::net);
    let cut = (counts.len() + 1).div_euclid(5).max(1);
    counts.get(cut..counts.len().saturating_sub(cut)).unwrap_or_default().iter().copied().sum()
}

/// What earlier trials showed about each kind, and each author's adaptations of a kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    subjects: BTreeMap<String, ByTeam>,
    /// For each author: the rounds in which trials bore out its claims, less those in which they
    /// did not, from -3 to 3.
    standing: BTreeMap<String, i8>,
    /// For each group of adopted entries, the version under which it was last tried again.
    pub(crate) retried: BTreeMap<String, u64>,
}

impl Record {
    pub(crate) fn standing(&self, author: &str) -> i8 {
        self.standing.get(author).copied().unwrap_or(0)
    }

    /// The reports of the teams whose own claims have not been refuted.
    pub(crate) fn counted(&self, by_team: &ByTeam) -> ByTeam {
        by_team
            .iter()
            .filter(|(team, _)| self.standing(team) >= 0)
            .map(|(team, counts)| (team.clone(), *counts))
            .collect()
    }

    /// Those reports, trimmed. All count if that would leave too few.
    pub(crate) fn pool(&self, by_team: &ByTeam) -> Counts {
        let counted = self.counted(by_team);
        trimmed(if counted.len() < 3 { by_team } else { &counted })
    }

    /// Takes back what was held against a group that did harm only in another's company.
    pub(crate) fn acquit(&mut self, subject: &str, authors: &std::collections::BTreeSet<String>) {
        self.subjects.remove(subject);
        authors.iter().for_each(|author| self.credit(author, 1));
    }

    pub(crate) fn credit(&mut self, author: &str, step: i8) {
        self.standing.insert(author.to_owned(), (self.standing(author) + step).clamp(-3, 3));
    }

    /// Whether a subject has, so far, broken more than it has fixed.
    pub(crate) fn is_losing(&self, subject: &str) -> bool {
        self.subjects.get(subject).is_some_and(|by_team| self.pool(by_team).net() < 0)
    }

    /// This round's counts on top of the earlier ones.
    pub(crate) fn with(&self, subject: &str, now: &ByTeam) -> ByTeam {
        let mut all = now.clone();
        for (team, counts) in &mut all {
            *counts += self
                .subjects
                .get(subject)
                .and_then(|earlier| earlier.get(team))
                .copied()
                .unwrap_or_default();
        }
        all
    }

    pub(crate) fn add(&mut self, subject: &str, now: &ByTeam) {
        let all = self.with(subject, now);
        self.subjects.entry(subject.to_owned()).or_default().extend(all);
    }

    /// Fades every count by a quarter, so that an author can live down a bad round and the record
    /// stays bounded.
    pub(crate) fn fade(&mut self) {
        let less = |count: u32| count - count.div_ceil(4);
        for by_team in self.subjects.values_mut() {
            for counts in by_team.values_mut() {
                let (tasks, fixed, broke) =
                    (less(counts.tasks), less(counts.fixed), less(counts.broke));
                *counts = Counts { tasks, fixed, broke, ..Counts::default() };
            }
            by_team.retain(|_, counts| counts.fixed > 0 || counts.broke > 0);
        }
        self.subjects.retain(|_, by_team| !by_team.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_team_cannot_move_the_pool() {
        for teams in 1..12 {
            let report = |broke| Counts { tasks: 1000, broke, ..Counts::default() };
            let mut by_team: ByTeam =
                (1..teams).map(|team| (format!("t{team}"), report(0))).collect();
            by_team.insert("liar".into(), report(1000));
            assert_eq!(trimmed(&by_team).broke, 0, "{teams} teams");
        }
    }
}
