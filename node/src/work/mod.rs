//! The work that a node's state machine asks for, and all the I/O that it takes.

mod consult;
mod folders;
mod group;
mod repository;
mod rollouts;
mod runs;
mod sandbox;
mod scan;
mod shell;

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

pub use consult::Consultation;
pub use folders::{Folders, Scratch};
use protocol::{Digest, Edit, Harness, Hasher, Kind, Resolved, Scope};
pub use repository::check_repository;
pub use rollouts::{Mark, Marks, Rollout};
pub use runs::{Run, RunLog};
pub use sandbox::Sandbox;
pub use scan::Scanner;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use shell::{Shell, Stop};

use crate::{Agent, Evolver, judge::Judge, tasks::Case};

/// Why an agent, judge or evolver gave no result. It is never a wrong answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// This attempt failed. Another may not.
    #[error("{0}")]
    Failed(String),
    /// No attempt can succeed, as on a full disk.
    #[error("{0}")]
    Fatal(String),
    #[error("stopped")]
    Stopped,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Fatal(format!("cannot use a working file: {error}"))
    }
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

pub struct Job {
    pub work: Work,
    /// What is left of the time budget.
    pub time: Option<Duration>,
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

/// Does one node's jobs, one at a time.
pub struct Worker {
    pub agent: Arc<dyn Agent>,
    pub judge: Arc<dyn Judge>,
    pub evolver: Arc<dyn Evolver>,
    pub log: RunLog,
    pub shell: Arc<Shell>,
    pub scanner: Scanner,
    /// How many rollouts run at once.
    pub jobs: usize,
    /// The limit for a check, and for a repository's setup and its tests.
    pub timeout: Duration,
    /// On a simulated clock, what every rollout counts as. Real times would get into the evidence.
    pub rollout_time: Option<Duration>,
    /// Artifacts without which a run supports nothing.
    pub required_artifacts: Vec<String>,
    /// Told of each finished rollout.
    pub on_rollout: Box<dyn Fn() + Send + Sync>,
}

impl Worker {
    /// A worker that keeps its runs in memory and runs one rollout at a time.
    pub fn new(
        agent: Arc<dyn Agent>,
        judge: Arc<dyn Judge>,
        evolver: Arc<dyn Evolver>,
        cases: Vec<Arc<Case>>,
    ) -> Self {
        Self {
            agent,
            judge,
            evolver,
            log: RunLog::in_memory(),
            shell: Arc::new(Shell::new(".".into(), None)),
            scanner: Scanner::new(cases),
            jobs: 1,
            timeout: Duration::from_secs(600),
            rollout_time: None,
            required_artifacts: Vec::new(),
            on_rollout: Box::new(|| {}),
        }
    }

    pub fn work(&mut self, job: Job) -> Done {
        let started = Instant::now();
        self.shell.stop().set_deadline(job.time.map(|time| started + time));
        let outcome = match job.work {
            Work::Rollouts { rollouts, limit } => {
                self.roll_out(&rollouts, limit).map(Outcome::Rollouts)
            }
            Work::Group { pairs, public } => Ok(Outcome::Grouped(self.group(&pairs, &public))),
            Work::Propose(consultation) => self.consult(&[*consultation]).remove(0),
            Work::ProposeEach(all) => Ok(Outcome::Each(self.consult(&all))),
            Work::Check { command, harness } => {
                self.check(&command, &harness.harness).map(Outcome::Checked)
            }
        };
        Done { outcome, meter: self.log.meter(), took: started.elapsed() }
    }

    /// Runs a check command inside a copy of `harness`, and returns its complaint.
    pub fn check(&self, command: &str, harness: &Harness) -> Result<Option<String>, Fault> {
        let copy = tempfile::tempdir()?;
        harness::folder::write(harness, copy.path())?;
        let mut call = self.shell.call(command, self.timeout);
        let finished = call.writes("EVOLVENET_HARNESS", copy.path()).inside(copy.path()).run(&[]);
        match finished.and_then(|finished| finished.succeeded("the check command")) {
            Ok(_) => Ok(None),
            Err(Fault::Failed(complaint)) => Ok(Some(complaint)),
            Err(fault) => Err(fault),
        }
    }
}
