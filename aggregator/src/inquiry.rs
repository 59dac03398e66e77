//! The deprecated way to decide on a candidate, over [`JointTrial`].

#![allow(deprecated)]

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Ask, Finding, Report, Trial};

use crate::{Candidate, Record, Settings, joint::JointTrial};

/// Each team's report on the latest trial.
pub type Answers<'a> = BTreeMap<&'a str, &'a Report>;

/// Decides on a candidate from paired comparisons alone, as for nodes that cannot run waves.
#[deprecated(note = "`Aggregator` runs joint trials, which tell far more for their rollouts")]
pub struct Inquiry {
    pub candidate: Candidate,
    pub findings: Vec<Finding>,
    pub record: Record,
    trial: JointTrial,
}

impl Inquiry {
    pub fn new(
        candidate: Candidate,
        teams: BTreeSet<String>,
        settings: &Settings,
        version: u64,
        record: Record,
    ) -> Self {
        let teams = teams.into_iter().map(|team| (team, None)).collect();
        let trial = JointTrial::new(candidate.clone(), teams, settings, version, record.clone());
        Self { candidate, findings: Vec::new(), record, trial }
    }

    /// Takes the answers to the last trial, and gives the next one. `None` means that it is decided.
    pub fn next(&mut self, answers: &Answers) -> Option<Trial> {
        answers.iter().for_each(|(team, report)| self.trial.take_report(team, report));
        if let Some(Ask::Trial(trial)) = self.trial.next() {
            return Some(trial);
        }
        let decided = self.trial.conclude();
        (self.candidate, self.findings, self.record) =
            (decided.candidate, decided.findings, decided.record);
        None
    }
}
