//! Evolvers: a harness and what happened on visible tasks go in, edits come out.

mod briefing;
mod cards;
mod coder;
mod command;
mod keywords;
mod prompt_only;
mod reflect;

pub use cards::Cards;
pub use coder::CoderEvolver;
pub use command::CommandEvolver;
pub use keywords::Keywords;
pub use prompt_only::PromptOnly;
use protocol::{Edit, Harness, Kind, Scope, Tags};
pub use reflect::Reflect;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::work::Fault;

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

/// An earlier proposal that was turned down. It names no task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    /// The reason that the evolver gave for it.
    pub why: String,
    pub diff: String,
    /// Why it was turned down.
    pub reason: String,
}

/// All that an evolver is shown. Every episode ran with `harness`.
#[derive(Serialize)]
pub struct Brief<'a> {
    pub goal: &'a str,
    pub failures: Vec<Episode>,
    pub successes: Vec<Episode>,
    pub rejected: &'a [Rejected],
    /// What the evolver saved last time.
    pub state: &'a Value,
    #[serde(skip)]
    pub harness: &'a Harness,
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

pub trait Evolver: Send + Sync {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault>;
}
