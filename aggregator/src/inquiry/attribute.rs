//! Tracing harm: from the whole candidate to a kind, an author, and at last a file.

use super::{by_subject, by_team};
use std::collections::BTreeMap;

use protocol::{Arm, Counts, Kind, Question};

use super::{Group, Inquiry, Probe, Stage};
use crate::{Policy, pool::ByTeam};

/// A team is asked about at most this many authors of a kind; more are taken several at a time.
const MAX_AUTHORS: usize = 16;
/// A harmful group is cut into this many parts, and those once more.
const PARTS: usize = 8;
const MAX_DEPTH: u8 = 2;
/// Five tasks broken and none fixed, or eight against one.
const CLEAR_HARM: f64 = -2.0;

pub(super) fn without(positions: &[usize]) -> Arm {
    Arm::Candidate { without: positions.iter().copied().collect() }
}

impl Inquiry {
    /// Asks what a group adds to the candidate.
    fn leave_out(&mut self, group: Group, focus: Option<Arm>) {
        let before = without(&group.positions);
        let fresh = focus.is_some();
        self.ask(group, Question { before, after: Arm::candidate(), focus, fresh });
    }

    fn foreign_by_kind(&self, team: &str) -> BTreeMap<Kind, Vec<usize>> {
        let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for at in self.candidate.foreign_to(team) {
            kinds.entry(self.candidate.entries[at].adaptation.kind()).or_default().push(at);
        }
        kinds
    }

    /// The pooled counts of a subject, if they show harm. A good record outweighs a slightly bad
    /// round, and a bad record counts only against something that shows no gain now.
    fn pooled_harm(&mut self, subject: &str, now: &ByTeam) -> Option<Counts> {
        let pool = |by_team: &ByTeam| match self.policy {
            Policy::Scoped => self.record.pool(by_team),
            _ => by_team.values().copied().sum(),
        };
        let (present, overall) = (pool(now), pool(&self.record.with(subject, now)));
        self.record.add(subject, now);
        // Noise alone passes the trial rule one time in six.
        let bar = if now.keys().any(|team| self.noisy.contains(team)) { -2.0 } else { -1.0 };
        let convincing = [(present, bar - 1.0), (overall, bar)]
            .into_iter()
            .find(|(counts, bar)| counts.z() < *bar);
        convincing.map(|(counts, _)| counts).filter(|_| present.net() <= 0)
    }

    pub(super) fn after_whole(&mut self, probes: Vec<Probe>) -> Stage {
        let unbroken = probes.iter().all(|probe| probe.counts().broke == 0);
        probes.into_iter().for_each(|probe| self.note_whole(probe));
        if unbroken {
            return if self.policy == Policy::Scoped { self.ask_wider() } else { Stage::Done };
        }
        // A steady team on which nothing changed has no task that the offers bear on.
        let is_concerned = |(team, (whole, _)): &(&String, &(Probe, _))| {
            self.noisy.contains(*team) || whole.counts().fixed + whole.counts().broke > 0
        };
        self.concerned =
            self.whole.iter().filter(is_concerned).map(|(team, _)| team.clone()).collect();
        // Unharmed teams are asked too: a pool of only the harmed would condemn anything.
        for team in self.concerned.clone() {
            let kinds = self.foreign_by_kind(&team);
            if kinds.len() > 1 {
                for (kind, positions) in kinds {
                    let subject = format!("the other teams' {kind} adaptations");
                    self.leave_out(
                        Group { team: team.clone(), subject, kind: Some(kind), positions },
                        None,
                    );
                }
            }
        }
        Stage::Kinds
    }

    pub(super) fn after_kinds(&mut self, probes: Vec<Probe>) -> Stage {
        for (subject, probes) in by_subject(&probes) {
            if self.pooled_harm(subject, &by_team(&probes)).is_some() {
                self.suspect_kinds.extend(probes[0].group.kind);
            }
        }
        let labels = self.author_labels();
        for team in self.concerned.clone() {
            for (kind, positions) in self.foreign_by_kind(&team) {
                let harms_team = |p: &Probe| {
                    p.group.team == team && p.group.kind == Some(kind) && p.counts().shows_harm()
                };
                let is_suspect =
                    self.suspect_kinds.contains(&kind) || probes.iter().any(harms_team);
                let group = |(author, positions)| Group {
                    team: team.clone(),
                    subject: format!("the {kind} adaptations of {author}"),
                    kind: Some(kind),
                    positions,
                };
                // A kind or an author that does harm is tried again in full, its adopted entries included.
                let groups = self.by_author(&labels, positions).into_iter().map(group);
                let (in_full, rest): (Vec<_>, Vec<_>) =
                    groups.partition(|group| is_suspect || self.record.is_losing(&group.subject));
                let focus = without(&Vec::from_iter(
                    in_full.iter().flat_map(|group| group.positions.clone()),
                ));
                in_full.into_iter().for_each(|group| self.leave_out(group, Some(focus.clone())));
                for mut group in rest {
                    group.positions.retain(|&at| self.candidate.is_added(at));
                    if !group.positions.is_empty() {
                        self.leave_out(group, Some(self.candidate.own_arm(&team, &[])));
                    }
                }
            }
        }
        Stage::Authors
    }

    pub(super) fn by_author(
        &self,
        labels: &BTreeMap<String, String>,
        positions: Vec<usize>,
    ) -> BTreeMap<String, Vec<usize>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for at in positions {
            let label =
                self.candidate.entries[at].authors.first().map(|author| labels[author].clone());
            groups.entry(label.unwrap_or_default()).or_default().push(at);
        }
        groups
    }

    /// An author is borne out if one of its kinds helps the others, and refuted if all do harm.
    fn weigh_claims(&mut self, subjects: &BTreeMap<&str, Vec<&Probe>>) {
        let mut best: BTreeMap<String, f64> = BTreeMap::new();
        for probes in subjects.values() {
            let mut authors = probes[0]
                .group
                .positions
                .iter()
                .filter_map(|&at| self.candidate.entries[at].authors.first());
            if let Some(author) =
                authors.next().filter(|first| authors.all(|other| other == *first))
            {
                let z = self.record.pool(&by_team(probes)).z();
                best.entry(author.clone()).and_modify(|best| *best = best.max(z)).or_insert(z);
            }
        }
        best.iter().for_each(|(author, z)| {
            self.record.credit(author, i8::from(*z > 0.0) - i8::from(*z < -1.0))
        });
    }

    /// Each author's name, or in a large network the range of names that it is asked about with.
    pub(super) fn author_labels(&self) -> BTreeMap<String, String> {
        let mut authors: Vec<_> =
            self.candidate.entries.iter().filter_map(|e| e.authors.first()).collect();
        authors.sort();
        authors.dedup();
        let mut labels = BTreeMap::new();
        for some in authors.chunks(authors.len().div_ceil(MAX_AUTHORS).max(1)) {
            let label = match some {
                [first, .., last] => format!("{first} to {last}"),
                _ => some[0].clone(),
            };
            labels.extend(some.iter().map(|author| (author.to_string(), label.clone())));
        }
        labels
    }

    pub(super) fn after_authors(&mut self, probes: Vec<Probe>) -> Stage {
        let subjects = by_subject(&probes);

        for (subject, answers) in &subjects {
            let (harm, probes) = (
                self.pooled_harm(subject, &by_team(answers)),
                answers.iter().map(|probe| (*probe).clone()).collect(),
            );
            let spread = answers[0].group.kind.filter(|kind| self.harm_is_spread(*kind, &subjects));
            let reason =
                spread.map(|kind| format!("most teams' {kind} adaptations harm the other teams"));
            match reason.or(harm.map(|counts| format!("over the other teams, {subject} {counts}")))
            {
                Some(reason) => self.accused.push(super::confine::Accused {
                    probes,
                    reason,
                    is_spread: spread.is_some(),
                }),
                None => self.parents.extend(probes),
            }
        }
        self.weigh_claims(&subjects);
        self.ask_apart()
    }

    /// Whether a harmful kind is harmful as such, and not through one or two of its authors. Then
    /// an author that merely ties goes with the rest.
    fn harm_is_spread(&self, kind: Kind, subjects: &BTreeMap<&str, Vec<&Probe>>) -> bool {
        let of_kind = subjects.values().filter(|probes| probes[0].group.kind == Some(kind));
        let nets: Vec<i64> =
            of_kind.map(|probes| probes.iter().map(|p| p.counts().net().signum()).sum()).collect();
        let count = |sign: i64| nets.iter().filter(|net| net.signum() == sign).count();
        self.suspect_kinds.contains(&kind) && count(-1) >= 3 && count(-1) > count(1)
    }

    /// A team tests many groups, and some lose a task or two by chance; leaving those out costs more
    /// than it saves. So any loss counts only where the candidate as a whole harmed the team.
    fn is_guilty(&self, probe: &Probe) -> bool {
        let (team, counts) = (&probe.group.team, probe.counts());
        // Once the pool has found a cause, that may be all that harmed the team. Verifying will tell.
        let is_harmed = !self.has_confined
            && self.whole.get(team).is_some_and(|(whole, _)| whole.counts().shows_harm());
        match self.noisy.contains(team) {
            true => probe.evidence.shows_harm(),
            false => {
                counts.z() < CLEAR_HARM
                    || probe.evidence.has_harmed_slice()
                    || is_harmed && counts.net() < 0
            }
        }
    }

    pub(super) fn is_suspect(&self, probe: &Probe) -> bool {
        let divisible = probe.group.positions.len() > 1 && !self.noisy.contains(&probe.group.team);
        let tasks = self.whole.get(&probe.group.team).map_or(0, |(whole, _)| whole.counts().tasks);
        self.is_guilty(probe)
            || divisible && probe.counts().may_hide_harm() && probe.counts().broke >= tasks / 10
    }

    /// Marks a group for narrowing, unless it was only looked into.
    fn convict(&mut self, probe: Probe) {
        if self.is_guilty(&probe) {
            self.harmful.push(probe);
        }
    }

    pub(super) fn ask_parts(&mut self, suspects: Vec<Probe>, depth: u8) -> Stage {
        for suspect in suspects {
            let Group { team, subject, kind, mut positions } = suspect.group.clone();
            // A noisy team is asked once more about a single entry, so that chance must strike twice.
            let confirm = depth == 1 && self.noisy.contains(&team);
            if depth > MAX_DEPTH || positions.len() == 1 && !confirm {
                self.convict(suspect);
                continue;
            }
            let focus = without(&positions);
            positions.sort_by_cached_key(|&at| self.candidate.entries[at].adaptation.files());
            for part in positions.chunks(positions.len().div_ceil(PARTS)) {
                let subject = match part {
                    [at] => format!("adaptation {}", self.candidate.entries[*at].id().short()),
                    _ => format!(
                        "{} of {}",
                        part.len(),
                        subject
                            .split_once(" of the")
                            .map_or(subject.clone(), |(_, s)| format!("the{s}"))
                    ),
                };
                let group = Group { team: team.clone(), subject, kind, positions: part.to_vec() };
                self.leave_out(group, Some(focus.clone()));
            }
            self.parents.push(suspect);
        }
        if self.asked.is_empty() {
            std::mem::take(&mut self.parents).into_iter().for_each(|parent| self.convict(parent));
            return self.ask_pairs();
        }
        Stage::Parts { depth }
    }

    pub(super) fn after_parts(&mut self, probes: Vec<Probe>, depth: u8) -> Stage {
        let mut suspects = Vec::new();
        for parent in std::mem::take(&mut self.parents) {
            let Group { team, positions, .. } = &parent.group;
            let noisy = self.noisy.contains(team);
            let parts = probes
                .iter()
                .filter(|p| p.group.team == *team && positions.contains(&p.group.positions[0]));
            let guilty = |p: &&Probe| self.is_suspect(p);
            let guilty: Vec<_> = parts.clone().filter(guilty).cloned().collect();
            // If no part explains the harm, the parts do it together. For a noisy team, it was chance.
            if guilty.is_empty() && !(noisy && parts.count() > 0) {
                self.convict(parent);
            }
            suspects.extend(guilty);
        }
        self.ask_parts(suspects, depth + 1)
    }
}
