//! Keeping to their authors the groups that do harm over all teams.

use protocol::Question;

use super::{Group, Inquiry, Probe, Stage, attribute::without, by_subject, by_team};
use crate::{Part, Policy};

/// More than this many are unlikely to be harmful only together, and each costs a full trial.
const MAX_COMPANY: usize = 3;

/// Each team's answer about one group, and why the pool finds it harmful.
pub(super) struct Accused {
    pub probes: Vec<Probe>,
    pub reason: String,
    /// Whether its whole kind is harmful.
    pub is_spread: bool,
}

impl Inquiry {
    /// Two groups that are harmful only together both look guilty, so each is first tried alone.
    pub(super) fn ask_apart(&mut self) -> Stage {
        let company: Vec<_> = self
            .accused
            .iter()
            .filter(|accused| !accused.is_spread)
            .map(|accused| accused.probes.clone())
            .collect();
        if self.policy == Policy::Scoped && (2..=MAX_COMPANY).contains(&company.len()) {
            let groups: Vec<Group> =
                company.into_iter().flatten().map(|probe| probe.group).collect();
            for group in &groups {
                let all = Vec::from_iter(
                    groups
                        .iter()
                        .filter(|other| other.team == group.team)
                        .flat_map(|other| other.positions.clone()),
                );
                let others =
                    Vec::from_iter(all.iter().copied().filter(|at| !group.positions.contains(at)));
                self.ask(
                    group.clone(),
                    Question {
                        before: without(&all),
                        after: without(&others),
                        focus: None,
                        fresh: true,
                    },
                );
            }
        }
        Stage::Apart
    }

    pub(super) fn after_apart(&mut self, probes: &[Probe]) -> Stage {
        let alone = by_subject(probes)
            .into_iter()
            .map(|(subject, probes)| (subject, self.record.pool(&by_team(&probes))));
        let innocent = alone
            .filter(|(_, counts)| counts.z() > 1.0)
            .max_by_key(|(_, counts)| counts.net())
            .map(|(subject, _)| subject);
        for Accused { probes, reason, .. } in std::mem::take(&mut self.accused) {
            let Group { subject, positions, .. } = &probes[0].group;
            if innocent == Some(subject) {
                self.record.acquit(subject, &self.candidate.entries[positions[0]].authors);
                continue;
            }
            self.has_confined = true;
            let helped: Vec<_> = probes
                .iter()
                .filter(|probe| probe.counts().z() > 2.0)
                .map(|probe| &probe.group.team)
                .collect();
            for &at in probes.iter().flat_map(|probe| &probe.group.positions) {
                match self.policy {
                    Policy::Scoped => self.candidate.confine(at, &helped, &reason),
                    _ => self.candidate.remove(at, &reason),
                }
            }
        }
        if self.policy != Policy::Scoped || self.without.contains(&Part::Narrowing) {
            return Stage::Done;
        }
        let mut suspects = std::mem::take(&mut self.parents);
        suspects.retain(|probe| self.is_suspect(probe));
        self.ask_parts(suspects, 1)
    }
}
