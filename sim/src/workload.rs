//! A workload: a starting harness, and teams with their tasks and tools.

use std::sync::Arc;

use harness::input::Mistake;
use node::{
    Worker,
    tasks::{Case, Tasks},
};
use protocol::{Harness, Tags};

use crate::{
    Scenario, routing,
    scenario::{Conduct, WorkloadKind},
};

pub(crate) struct Team {
    pub conduct: Conduct,
    pub tags: Tags,
    /// Its tasks from each of these rounds on. Visible ones are in the order of their rounds.
    pub phases: Vec<(u64, Tasks)>,
    /// Visible tasks for each proposal.
    pub batch: usize,
}

type MakeWorker = dyn Fn(&Conduct, Vec<Arc<Case>>) -> Worker + Send + Sync;

pub struct Workload {
    pub(crate) base: Harness,
    pub(crate) teams: Vec<Team>,
    /// Makes a team's worker, given the tasks that must not leave it. The default conduct is honest.
    pub(crate) worker: Box<MakeWorker>,
}

impl Workload {
    /// Draws the teams' tasks for the scenario's seed.
    pub fn of(scenario: &Scenario) -> Result<Self, Mistake> {
        match scenario.workload {
            WorkloadKind::Routing => routing::workload(scenario),
        }
    }

    pub fn base(&self) -> &Harness {
        &self.base
    }

    pub fn teams(&self) -> impl ExactSizeIterator<Item = &str> {
        self.teams.iter().map(|team| team.conduct.name.as_str())
    }
}
