//! The work that the machine asks for, and what it gets back.

use std::{sync::Arc, time::Duration};

use protocol::{Digest, Edit, Harness, Hasher, Kind, Resolved, Scope};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::case::Case;
use crate::Fault;

pub struct Job {
    pub work: Work,
    /// What is left of the time budget.
    pub time: Option<Duration>,
}

pub enum Work {
    /// Runs what is not cached, unless that would take the meter past `limit`.
    Rollouts {
        rollouts: Vec<Rollout>,
        limit: u64,
    },
    Propose(Box<Consultation>),
    /// Several proposals at once, from an evolver that saves no state.
    ProposeEach(Vec<Consultation>),
    /// Looks for what tells apart the visible tasks that a change helps and harms.
    Group {
        pairs: Vec<(Rollout, Rollout)>,
        public: Arc<Harness>,
    },
    /// Runs the manifest's check command in a harness.
    Check {
        command: String,
        harness: Arc<Resolved>,
    },
}

/// One task with one harness. Repeats of it are separate runs.
#[derive(Clone)]
pub struct Rollout {
    pub case: Arc<Case>,
    pub harness: Arc<Resolved>,
    pub repeat: u64,
}

/// What the state machine learns about a rollout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mark {
    pub score: f64,
    pub tokens: u64,
    pub millis: u64,
    /// Set if the rollout failed twice. Errors are not cached.
    pub error: Option<Arc<str>>,
    /// Where the run is in the log, and the digest of its content.
    pub run: (Digest, Digest),
}

impl Mark {
    /// In a trial, a run that ended after a denial keeps its score. As an error it would count as a
    /// full loss, and an edit that only kept the agent from trying would look like a gain.
    pub(super) fn for_trial(self) -> Self {
        let was_judged = self.run != Default::default();
        Self { error: self.error.filter(|_| !was_judged), ..self }
    }
}

/// One for each rollout. `None` means that the budget or the time ran out first.
pub type Marks = Vec<(Rollout, Option<Mark>)>;

/// What an evolver's brief is made from.
pub struct Consultation {
    /// Visible rollouts, all with one harness.
    pub rollouts: Vec<Rollout>,
    pub goal: String,
    pub rejected: Vec<Rejected>,
    pub open: Vec<Rejected>,
    pub state: Arc<Value>,
    /// Text in here is known to the other members already.
    pub public: Arc<Harness>,
    /// The evolver's own rollouts may not take the meter past this.
    pub limit: u64,
}

/// An earlier proposal, which was turned down or is still on trial. It names no task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    /// The reason that the evolver gave for it.
    pub why: String,
    pub diff: String,
    /// Why it was turned down.
    pub reason: String,
}

/// A proposal, after the scan for what must not leave the node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Screened {
    /// Each edit, with the reason why it must stay local, if it must.
    pub edits: Vec<(Kind, Edit, Option<String>)>,
    pub why: String,
    pub why_is_private: bool,
    pub scope: Scope,
}

pub enum Outcome {
    Rollouts(Marks),
    Proposed {
        screened: Screened,
        state: Option<Value>,
        more: usize,
    },
    Each(Vec<Result<Outcome, Fault>>),
    Grouped(Option<Screened>),
    /// The check's complaint, if it had one.
    Checked(Option<String>),
}

pub struct Done {
    pub outcome: Result<Outcome, Fault>,
    /// How many times the agent has ever been started for this project.
    pub meter: u64,
    pub took: Duration,
}

impl Job {
    pub fn id(&self) -> Digest {
        let of = |purpose, rollouts: &[Rollout]| {
            let add = |h: Hasher, r: &Rollout| {
                h.number(r.case.key.number()).number(r.harness.digest.number()).number(r.repeat)
            };
            rollouts.iter().fold(Hasher::new(purpose), add)
        };
        match &self.work {
            Work::Rollouts { rollouts, limit } => of("rollouts", rollouts).number(*limit),
            Work::Group { pairs, .. } => {
                of("group", &Vec::from_iter(pairs.iter().map(|(_, after)| after.clone())))
            }
            Work::Propose(consultation) => of("propose", &consultation.rollouts),
            Work::ProposeEach(all) => {
                of("propose", &Vec::from_iter(all.iter().flat_map(|one| one.rollouts.clone())))
            }
            Work::Check { command, harness } => {
                Hasher::new("check").bytes(command).digest(harness.digest)
            }
        }
        .finish()
    }
}
