//! Pooled proof: what one team's few tasks could not decide, all teams' tasks decide together.

use std::collections::BTreeMap;

use protocol::{Counts, Question};

use super::{Group, Inquiry, Probe, Stage};
use crate::pool::{ByTeam, trimmed};

const MAX_GROUPS: usize = 12;
/// Noisy teams are asked again while the pool is between these, in standard deviations. Three looks
/// at this bar let through about one worthless group in a hundred.
const PROVEN: f64 = 2.2;
const HOPELESS: f64 = 0.5;
const LOOKS: u8 = 3;

impl Inquiry {
    fn turn_down(&mut self, positions: &[usize], reason: &str) {
        for &at in positions {
            match self.candidate.tentative.contains(&at) {
                true => self.candidate.remove(at, reason),
                false => self.candidate.confine(
                    at,
                    &[],
                    &format!("trials have refuted its author's claims before, and {reason}"),
                ),
            }
        }
    }

    /// Each group is tried on top of what a team has already. A question's `after` is the arm that
    /// is run on all tasks, and here that is the one without the group.
    pub(super) fn ask_proof(&mut self, look: u8) -> Stage {
        let mut groups = std::mem::take(&mut self.candidate.unproven);
        for extra in groups.split_off(groups.len().min(MAX_GROUPS)) {
            self.turn_down(&extra, "the trial had no room for it");
        }
        for team in self.teams.clone() {
            let (after, focus) = (
                self.candidate.own_arm(&team, &[]),
                self.candidate.own_arm(&team, &groups.concat()),
            );
            for positions in &groups {
                let before = self.candidate.own_arm(&team, positions);
                if before != after && (look == 1 || self.noisy.contains(&team)) {
                    let subject = format!(
                        "leaving out the unproven {}",
                        self.candidate.entries[positions[0]].id().short()
                    );
                    let group = Group {
                        team: team.clone(),
                        subject,
                        kind: None,
                        positions: positions.clone(),
                    };
                    self.ask(
                        group,
                        Question {
                            before,
                            after: after.clone(),
                            focus: Some(focus.clone()),
                            fresh: true,
                        },
                    );
                }
            }
        }
        self.candidate.unproven = groups;
        Stage::Prove { look }
    }

    pub(super) fn after_proof(&mut self, probes: &[Probe], look: u8) -> Stage {
        let mut open = BTreeMap::new();
        for positions in std::mem::take(&mut self.candidate.unproven) {
            let mut by_team: ByTeam = self.proof.remove(&positions[0]).unwrap_or_default();
            for probe in probes.iter().filter(|probe| probe.group.positions == positions) {
                *by_team.entry(probe.group.team.clone()).or_default() += probe.counts().reversed();
            }
            let authors = self.candidate.entries[positions[0]].authors.clone();
            let counted = self.record.counted(&by_team);
            let all: Counts = counted.values().copied().sum();
            let others: Counts = counted
                .iter()
                .filter(|(team, _)| !authors.contains(*team))
                .map(|(_, counts)| *counts)
                .sum();
            let pool = if counted.len() < 3 { others } else { trimmed(&counted) };
            let is_noisy = by_team.keys().any(|team| self.noisy.contains(team));
            let text = format!("over {} teams it {all}", by_team.len());
            // Where few teams have the tasks that it helps, trimming leaves a tie, and the sum decides.
            let has_gained = pool.net() > 0 || pool.net() == 0 && others.net() > 0 && all.net() > 0;
            if has_gained && (!is_noisy || pool.z() >= PROVEN) {
                positions.iter().for_each(|&at| self.candidate.note(at, &text));
                authors.iter().for_each(|author| self.record.credit(author, 1));
            } else if is_noisy && pool.z() >= HOPELESS && look < LOOKS {
                open.insert(positions[0], by_team);
                self.candidate.unproven.push(positions);
            } else {
                self.turn_down(&positions, &format!("it showed no gain: {text}"));
            }
        }
        self.proof = open;
        if self.proof.is_empty() { self.ask_everyone() } else { self.ask_proof(look + 1) }
    }
}
