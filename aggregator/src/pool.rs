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
pub struct Record(BTreeMap<String, ByTeam>);

impl Record {
    /// This round's counts on top of the earlier ones.
    pub(crate) fn with(&self, subject: &str, now: &ByTeam) -> ByTeam {
        let mut all = now.clone();
        for (team, counts) in &mut all {
            *counts += self
                .0
                .get(subject)
                .and_then(|earlier| earlier.get(team))
                .copied()
                .unwrap_or_default();
        }
        all
    }

    pub(crate) fn add(&mut self, subject: &str, now: &ByTeam) {
        let all = self.with(subject, now);
        self.0.entry(subject.to_owned()).or_default().extend(all);
    }

    /// Fades every count by a quarter, so that an author can live down a bad round and the record
    /// stays bounded.
    pub(crate) fn fade(&mut self) {
        let less = |count: u32| count - count.div_ceil(4);
        for by_team in self.0.values_mut() {
            for counts in by_team.values_mut() {
                let (tasks, fixed, broke) =
                    (less(counts.tasks), less(counts.fixed), less(counts.broke));
                *counts = Counts { tasks, fixed, broke, ..Counts::default() };
            }
            by_team.retain(|_, counts| counts.fixed > 0 || counts.broke > 0);
        }
        self.0.retain(|_, by_team| !by_team.is_empty());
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
