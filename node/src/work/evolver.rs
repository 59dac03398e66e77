//! What the worker needs of an evolver.

use protocol::{Edit, Harness, Kind, Scope, Tags};
use serde::Serialize;
use serde_json::Value;

use crate::{Fault, machine::Rejected};

/// Runs the brief's tasks that have these ids with another harness. `None` means that the budget
/// does not cover it, that the agent failed, or that the harness may not be run.
pub type TryOut<'a> = dyn Fn(&Harness, &[&str]) -> Result<Option<Vec<Episode>>, Fault> + 'a;

/// One rollout on a visible task.
#[derive(Clone, Debug, Serialize)]
pub struct Episode {
    pub id: String,
    pub input: Value,
    pub expected: Value,
    pub output: String,
    pub score: f64,
    pub feedback: String,
    pub tags: Tags,
    pub trace: String,
    pub tokens: u64,
}

/// All that an evolver is shown. Every episode ran with `harness`.
#[derive(Serialize)]
pub struct Brief<'a> {
    pub goal: &'a str,
    pub failures: Vec<Episode>,
    pub successes: Vec<Episode>,
    pub rejected: &'a [Rejected],
    /// The proposals on trial. They are not in `harness`, and a new one should differ from them.
    pub open: &'a [Rejected],
    /// What the evolver saved last time.
    pub state: &'a Value,
    #[serde(skip)]
    pub harness: &'a Harness,
    #[serde(skip)]
    pub try_out: &'a TryOut<'a>,
}

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub edits: Vec<(Kind, Edit)>,
    pub why: String,
    /// Where the edits are meant to apply. The default is everywhere.
    pub scope: Option<Scope>,
    /// Replaces the saved state.
    pub state: Option<Value>,
    /// With no edits, asks for this many more rollouts on visible tasks first.
    pub more: usize,
}

/// Proposes edits to a harness, from what happened on visible tasks.
pub trait Evolver: Send + Sync {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault>;
}
