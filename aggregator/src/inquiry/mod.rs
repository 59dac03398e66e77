//! A series of trials that ends in a candidate that harms no team that answered.
//!
//! | Stage | Each team compares | Only if |
//! |---|---|---|
//! | Retry | the current version with and without an old group | one is due |
//! | Prove | its own offer with and without one that no author could prove | there is any |
//! | Whole | the candidate with its own offer alone | |
//! | Kinds | the candidate with and without the others' adaptations of one kind | a task broke |
//! | Authors | the same, for one author's adaptations of one kind | a task broke |
//! | Apart | the candidate with only one of the groups that the pool finds harmful | there are two or three |
//! | Parts | the same, for parts of a group that harmed it | it was harmed |
//! | Pairs | the candidate with one excluded group put back | two or more were excluded |
//! | Widen | the candidate with and without what has been kept from it | there is any |
//! | Verify | the narrowed candidate with its own offer alone | something changed for it |
//! | Rebuild | its own offer with and without one author's | it is still harmed |
//!
//! A team that is still harmed after that gets its own offer and nothing else.

mod attribute;
mod confine;
mod prove;
mod retire;
mod select;
mod verify;
mod widen;

use crate::{Part, Settings, pool::ByTeam};
use std::collections::{BTreeMap, BTreeSet};

use protocol::{Arm, Counts, Evidence, Finding, Kind, Question, Report, Scope, TEAM, Trial};

use crate::{Candidate, Policy, Record};

/// Each team's report on the latest trial.
pub type Answers<'a> = BTreeMap<&'a str, &'a Report>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Start,
    Retry,
    Prove { look: u8 },
    Whole,
    Kinds,
    Authors,
    Apart,
    Parts { depth: u8 },
    Pairs,
    Widen,
    Verify { last: bool },
    Rebuild,
    Select,
    Done,
}

/// Entries that are judged together, for one team.
#[derive(Clone, Debug)]
struct Group {
    team: String,
    subject: String,
    kind: Option<Kind>,
    positions: Vec<usize>,
}

/// A question about a group, and in time its answer.
#[derive(Clone, Debug)]
struct Probe {
    group: Group,
    question: Question,
    evidence: Evidence,
}

impl Probe {
    fn counts(&self) -> Counts {
        self.evidence.total()
    }

    fn reason(&self) -> String {
        format!("for {}, {} {}", self.group.team, self.group.subject, self.counts())
    }

    /// The harmed tasks: whole slices where the rest of the team gained, else the whole team.
    fn harmed_scope(&self) -> Scope {
        let team = Scope::tag_in(TEAM, [&self.group.team]);
        let (harmed, rest): (Vec<_>, Vec<_>) =
            self.evidence.slices.iter().partition(|s| s.counts.net() < 0);
        let rest: Counts = rest.iter().map(|slice| slice.counts).sum();
        if rest.z() <= 1.0 {
            return team;
        }
        let mut slices = harmed.iter().map(|slice| Scope::of_tags(&slice.tags));
        let slices = slices.try_fold(Scope::nowhere(), |all, one| all.union(&one?));
        slices.and_then(|slices| slices.intersect(&team)).unwrap_or(team)
    }
}

fn by_subject(probes: &[Probe]) -> BTreeMap<&str, Vec<&Probe>> {
    let mut subjects: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for probe in probes {
        subjects.entry(probe.group.subject.as_str()).or_default().push(probe);
    }
    subjects
}

fn by_team(probes: &[&Probe]) -> ByTeam {
    probes.iter().map(|probe| (probe.group.team.clone(), probe.counts())).collect()
}

pub struct Inquiry {
    pub candidate: Candidate,
    pub findings: Vec<Finding>,
    pub record: Record,
    policy: Policy,
    without: Vec<Part>,
    /// The number of the current version.
    version: u64,
    stage: Stage,
    members: BTreeSet<String>,
    /// The teams that are asked where harm comes from.
    concerned: Vec<String>,
    /// What has been reported so far about each unproven group, by its first position.
    proof: BTreeMap<usize, ByTeam>,
    /// The teams that have answered every trial so far.
    teams: BTreeSet<String>,
    noisy: BTreeSet<String>,
    asked: Vec<Probe>,
    /// What each team last reported about the whole candidate, and which entries it then had.
    whole: BTreeMap<String, (Probe, Vec<usize>)>,
    accused: Vec<confine::Accused>,
    /// Whether the pool has kept something to its authors in this round.
    has_confined: bool,
    /// Kinds that did harm over all teams.
    suspect_kinds: BTreeSet<Kind>,
    /// Groups that harmed their team, to be narrowed once no finer cause is found.
    harmful: Vec<Probe>,
    /// The groups whose parts are being asked about.
    parents: Vec<Probe>,
    /// Entries that are in the next trial only, after the candidate's.
    copies: Vec<protocol::Entry>,
}

impl Inquiry {
    pub fn new(
        candidate: Candidate,
        teams: BTreeSet<String>,
        settings: &Settings,
        version: u64,
        record: Record,
    ) -> Self {
        Self {
            candidate,
            findings: Vec::new(),
            record,
            policy: settings.policy,
            without: settings.without.clone(),
            version,
            members: teams.clone(),
            concerned: Vec::new(),
            proof: BTreeMap::new(),
            stage: Stage::Start,
            teams,
            noisy: BTreeSet::new(),
            asked: Vec::new(),
            whole: BTreeMap::new(),
            suspect_kinds: BTreeSet::new(),
            has_confined: false,
            accused: Vec::new(),
            harmful: Vec::new(),
            parents: Vec::new(),
            copies: Vec::new(),
        }
    }

    /// Takes the answers to the last trial, and gives the next one. `None` means that it is decided.
    pub fn next(&mut self, answers: &Answers) -> Option<Trial> {
        let mut answered = self.take_answers(answers);
        while self.asked.is_empty() {
            let probes = std::mem::take(&mut answered);
            self.stage = match self.stage {
                Stage::Start => self.start(),
                Stage::Retry => self.after_retry(&probes),
                Stage::Prove { look } => self.after_proof(&probes, look),
                Stage::Whole => self.after_whole(probes),
                Stage::Kinds => self.after_kinds(probes),
                Stage::Authors => self.after_authors(probes),
                Stage::Apart => self.after_apart(&probes),
                Stage::Parts { depth } => self.after_parts(probes, depth),
                Stage::Pairs => self.after_pairs(&probes),
                Stage::Verify { last } => self.after_verify(probes, last),
                Stage::Widen => self.after_wider(&probes),
                Stage::Rebuild => self.after_rebuild(&probes),
                Stage::Select => self.after_select(&probes),
                Stage::Done => {
                    self.explain_the_rest();
                    return None;
                }
            };
        }
        let mut trial = self.candidate.trial();
        trial.added.extend(self.copies.iter().cloned());
        for probe in &self.asked {
            trial
                .questions
                .entry(probe.group.team.clone())
                .or_default()
                .push(probe.question.clone());
        }
        Some(trial)
    }

    fn start(&mut self) -> Stage {
        match self.policy {
            Policy::Union | Policy::Route => Stage::Done,
            Policy::SelectBest => self.ask_each_offer(),
            Policy::Scoped | Policy::GlobalOnly => self.ask_again(),
        }
    }

    fn ask_everyone(&mut self) -> Stage {
        for team in self.teams.clone() {
            self.ask_whole(&team, false);
        }
        Stage::Whole
    }

    fn ask_whole(&mut self, team: &str, fresh: bool) {
        if self.candidate.is_news_to(team) {
            let positions =
                self.candidate.foreign_to(team).filter(|&at| self.candidate.is_added(at));
            let subject = Finding::WHOLE.to_owned();
            let group = Group {
                team: team.to_owned(),
                subject,
                kind: None,
                positions: positions.collect(),
            };
            let before = self.candidate.own_arm(team, &[]);
            self.ask(group, Question { before, after: Arm::candidate(), focus: None, fresh });
        }
    }

    fn ask(&mut self, group: Group, question: Question) {
        let so_far = self.asked.iter().filter(|probe| probe.group.team == group.team).count();
        if so_far < Trial::MAX_QUESTIONS && self.teams.contains(&group.team) {
            self.asked.push(Probe { group, question, evidence: Evidence::default() });
        }
    }

    /// The probes that got an answer.
    fn take_answers(&mut self, answers: &Answers) -> Vec<Probe> {
        let mut turns: BTreeMap<String, usize> = BTreeMap::new();
        let mut answered = Vec::new();
        for mut probe in std::mem::take(&mut self.asked) {
            let team = &probe.group.team;
            let Some(report) = answers.get(team.as_str()) else {
                self.teams.remove(team);
                continue;
            };
            self.noisy.extend(report.noisy.then(|| team.clone()));
            let turn = turns.entry(team.clone()).or_default();
            if let Some(Some(evidence)) = report.answers.get(*turn) {
                probe.evidence = evidence.clone();
                answered.push(probe);
            }
            *turn += 1;
        }
        let is_whole = matches!(self.stage, Stage::Whole | Stage::Verify { .. });
        for probe in answered.iter().filter(|probe| is_whole || probe.counts().net() != 0) {
            let Group { team, subject, positions, .. } = probe.group.clone();
            let named = positions.iter().filter(|_| is_whole || self.stage == Stage::Authors);
            let authors: BTreeSet<_> = named
                .filter_map(|&at| self.candidate.entries[at].authors.first().cloned())
                .collect();
            self.findings.push(Finding {
                team,
                subject,
                counts: probe.counts(),
                authors: Vec::from_iter(authors),
            });
        }
        answered
    }

    fn note_whole(&mut self, probe: Probe) {
        let had = self.candidate.foreign_to(&probe.group.team).collect();
        self.whole.insert(probe.group.team.clone(), (probe, had));
    }

    /// Gives a reason to the entries that nothing happened to.
    fn explain_the_rest(&mut self) {
        let total: Counts = self.whole.values().map(|(probe, _)| probe.counts()).sum();
        let reason = match self.whole.len() {
            0 => "it passed its author's gate, and no other team tried it".to_owned(),
            teams => format!("no harm was traced to it; on {teams} teams the candidate {total}"),
        };
        for at in self.candidate.added() {
            if !self.candidate.has_reason(at) {
                self.candidate.note(at, &reason);
            }
        }
    }
}
