//! Narrowing what did harm, and checking that the result is safe for each team.

use std::collections::BTreeMap;

use protocol::{Arm, Question, Scope, TEAM};

use super::{Group, Inquiry, Probe, Stage};

impl Inquiry {
    /// Two adaptations that are harmful only together each look guilty when left out alone.
    /// Putting each back by itself shows that one of them can stay.
    pub(super) fn ask_pairs(&mut self) -> Stage {
        for probe in self.harmful.clone() {
            let of_team: Vec<_> =
                self.harmful.iter().filter(|p| p.group.team == probe.group.team).collect();
            if of_team.len() > 1 {
                let all = || of_team.iter().flat_map(|p| &p.group.positions).copied();
                let before = Arm::Candidate { without: all().collect() };
                let after = Arm::Candidate {
                    without: all().filter(|at| !probe.group.positions.contains(at)).collect(),
                };
                self.ask(probe.group, Question { before, after, focus: None, fresh: false });
            }
        }
        Stage::Pairs
    }

    pub(super) fn after_pairs(&mut self, probes: &[Probe]) -> Stage {
        let mut innocent: BTreeMap<&str, &Probe> = BTreeMap::new();
        for probe in
            probes.iter().filter(|probe| probe.counts().net() >= 0 && !probe.evidence.shows_harm())
        {
            let best = innocent.entry(&probe.group.team).or_insert(probe);
            *best = std::cmp::max_by_key(probe, *best, |probe| probe.counts().net());
        }
        for probe in std::mem::take(&mut self.harmful) {
            let Group { team, positions, .. } = &probe.group;
            if innocent.get(team.as_str()).is_none_or(|kept| kept.group.positions != *positions) {
                self.narrow(&probe, positions, &probe.harmed_scope());
            }
        }
        self.ask_wider()
    }

    fn narrow(&mut self, cause: &Probe, positions: &[usize], scope: &Scope) {
        let reason = cause.reason();
        for &at in positions {
            self.candidate.narrow(at, &cause.group.team, scope, &reason);
        }
    }

    pub(super) fn after_verify(&mut self, probes: Vec<Probe>, last: bool) -> Stage {
        probes.into_iter().for_each(|probe| self.note_whole(probe));
        // A team that reported harm and then fell silent is still harmed.
        for (probe, _) in
            self.whole.clone().into_values().filter(|(probe, _)| probe.counts().shows_harm())
        {
            let team = &probe.group.team;
            self.candidate.restore_for(team);
            let added: Vec<_> =
                self.candidate.foreign_to(team).filter(|&at| self.candidate.is_added(at)).collect();
            if last || !self.teams.contains(team) {
                self.narrow(&probe, &added, &Scope::tag_in(TEAM, [team]));
                self.whole.remove(team);
                continue;
            }
            let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
            for (author, positions) in self.by_author(&self.author_labels(), added) {
                for at in positions {
                    let kind = self.candidate.entries[at].adaptation.kind();
                    groups
                        .entry(format!("alone, the {kind} adaptations of {author}"))
                        .or_default()
                        .push(at);
                }
            }
            for (subject, positions) in groups {
                let (before, after) =
                    (self.candidate.own_arm(team, &[]), self.candidate.own_arm(team, &positions));
                let group = Group { team: team.clone(), subject, kind: None, positions };
                self.ask(group, Question { before, after, focus: None, fresh: false });
            }
        }
        if last { Stage::Done } else { Stage::Rebuild }
    }

    /// For a team that leaving out did not help, whatever loses by itself goes.
    pub(super) fn after_rebuild(&mut self, probes: &[Probe]) -> Stage {
        for probe in probes.iter().filter(|probe| probe.counts().net() < 0) {
            self.narrow(probe, &probe.group.positions, &Scope::tag_in(TEAM, [&probe.group.team]));
        }
        for (team, (probe, _)) in self.whole.clone() {
            if probe.counts().shows_harm() {
                self.ask_whole(&team, true);
            }
        }
        Stage::Verify { last: true }
    }
}
