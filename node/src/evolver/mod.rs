//! Evolvers: a harness and what happened on visible tasks go in, edits come out.

mod briefing;
mod cards;
mod coder;
mod command;
mod gepa;
mod keywords;
mod prompt_only;
mod reflect;
mod skillopt;
mod toolbox;
mod world_model;

use std::sync::Arc;

pub use cards::Cards;
pub use coder::CoderEvolver;
pub use command::CommandEvolver;
use protocol::{Edit, Harness, Kind, Scope, Tags};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{model::Model, work::Fault};

/// What `kind` under `[evolver]` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvolverKind {
    Command,
    Cards,
    Keywords,
    Toolbox,
    Reflect,
    PromptOnly,
    Gepa,
    Skillopt,
    WorldModel,
    Claude,
    Codex,
}

impl EvolverKind {
    /// The evolver of this kind, unless it is a program. `model` is called only if one is needed.
    pub fn built_in<E>(
        self,
        mute: bool,
        model: impl FnOnce() -> Result<Model, E>,
    ) -> Result<Option<Arc<dyn Evolver>>, E> {
        Ok(Some(match self {
            Self::Command | Self::Claude | Self::Codex => return Ok(None),
            Self::Cards => Arc::new(Cards),
            Self::Keywords => Arc::new(keywords::Keywords { mute }),
            Self::Toolbox => Arc::new(toolbox::Toolbox),
            Self::Reflect => Arc::new(reflect::Reflect(model()?)),
            Self::PromptOnly => Arc::new(prompt_only::PromptOnly(model()?)),
            Self::Gepa => Arc::new(gepa::Gepa(model()?)),
            Self::Skillopt => Arc::new(skillopt::SkillOpt(model()?)),
            Self::WorldModel => Arc::new(world_model::WorldModel(model()?)),
        }))
    }
}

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

/// An earlier proposal, which was turned down or is still on trial. It names no task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

pub trait Evolver: Send + Sync {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault>;
}
