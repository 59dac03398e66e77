//! The `select-best` baseline: every team tries every offer, and one offer wins.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Arm, Picks, Question};

use super::{Group, Inquiry, Probe, Stage};

impl Inquiry {
    pub(super) fn ask_each_offer(&mut self) -> Stage {
        let added = &self.candidate.entries[self.candidate.added()];
        let authors: BTreeSet<_> =
            added.iter().flat_map(|entry| entry.authors.iter().cloned()).collect();
        for team in self.teams.clone() {
            for author in &authors {
                let group = Group {
                    team: team.clone(),
                    subject: author.clone(),
                    kind: None,
                    positions: Vec::new(),
                };
                let (before, after) =
                    (Arm::Current { with: Picks::default() }, self.candidate.own_arm(author, &[]));
                self.ask(group, Question { before, after, focus: None, fresh: false });
            }
        }
        Stage::Select
    }

    pub(super) fn after_select(&mut self, probes: &[Probe]) -> Stage {
        let mut gains: BTreeMap<&str, f64> = BTreeMap::new();
        for probe in probes {
            let counts = probe.counts();
            *gains.entry(&probe.group.subject).or_default() +=
                counts.score as f64 / f64::from(counts.tasks.max(1));
        }
        let best =
            gains.into_iter().filter(|(_, gain)| *gain > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
        for at in self.candidate.added() {
            match best {
                Some((best, _)) if self.candidate.entries[at].authors.contains(best) => {
                    self.candidate.note(at, &format!("the offer of {best} did best"));
                }
                Some((best, _)) => {
                    self.candidate.remove(at, &format!("the offer of {best} did better"))
                }
                None => self.candidate.remove(at, "no offer gained over all teams"),
            }
        }
        Stage::Done
    }
}
