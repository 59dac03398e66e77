//! Evolvers: a harness and what happened on visible tasks go in, edits come out.

mod briefing;
mod cards;
mod change;
mod coder;
mod command;
mod gepa;
mod keywords;
mod lemmas;
mod prompt_only;
mod reflect;
mod section;
mod skillopt;
mod toolbox;
mod world_model;

use std::{sync::Arc, time::Duration};

pub use cards::Cards;
pub use coder::CoderEvolver;
pub use command::CommandEvolver;
pub(super) use command::PersistentEvolver;
use harness::input::duration;
use serde::Deserialize;

use super::{
    model::{Endpoint, Model, Program},
    setup::{Setup, SetupError},
};
pub use crate::{
    machine::Rejected,
    work::evolver::{Brief, Episode, Evolver, Proposal, SkillUse, TryOut},
};

/// What an evolver is made from.
pub(crate) enum Maker {
    /// Its table alone.
    Plain(fn(&EvolverConfig) -> Arc<dyn Evolver>),
    Model(fn(Model) -> Arc<dyn Evolver>),
    /// What its team has set up, such as Lean.
    Setup(fn(&Setup) -> Result<Arc<dyn Evolver>, SetupError>),
    Coder(Program),
    Command,
}

kinds! {
    /// What `kind` under `[evolver]` can name.
    #[non_exhaustive]
    EvolverKind => Maker {
        Command => Maker::Command,
        Cards => Maker::Plain(|_| Arc::new(Cards)),
        Keywords => Maker::Plain(|config| Arc::new(keywords::Keywords { mute: config.mute })),
        Toolbox => Maker::Plain(|_| Arc::new(toolbox::Toolbox)),
        Reflect => Maker::Model(|model| Arc::new(reflect::Reflect(model))),
        PromptOnly => Maker::Model(|model| Arc::new(prompt_only::PromptOnly(model))),
        Gepa => Maker::Model(|model| Arc::new(gepa::Gepa(model))),
        Skillopt => Maker::Model(|model| Arc::new(skillopt::SkillOpt(model))),
        WorldModel => Maker::Model(|model| Arc::new(world_model::WorldModel(model))),
        Claude => Maker::Coder(Program::Claude),
        Codex => Maker::Coder(Program::Codex),
        Pi => Maker::Coder(Program::Pi),
        Lemmas => Maker::Setup(lemmas::make),
    }
}

/// `[evolver]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EvolverConfig {
    pub kind: Option<EvolverKind>,
    pub command: Option<String>,
    /// Whether the command stays running.
    pub persistent: bool,
    /// A function, as `module:name`.
    pub python: Option<String>,
    #[serde(deserialize_with = "duration::optional")]
    pub timeout: Option<Duration>,
    pub batch: Option<usize>,
    pub mute: bool,
    pub model: Option<Endpoint>,
    pub allow_executable: bool,
    /// Whether it is shown episodes from real work. It is, unless this says otherwise.
    pub experience: Option<bool>,
}

impl EvolverKind {
    /// The evolver of this kind, unless it is or needs a program. `model` is called only if one is needed.
    pub fn built_in<E>(
        self,
        mute: bool,
        model: impl FnOnce() -> Result<Model, E>,
    ) -> Result<Option<Arc<dyn Evolver>>, E> {
        Ok(match self.maker() {
            Maker::Plain(make) => Some(make(&EvolverConfig { mute, ..EvolverConfig::default() })),
            Maker::Model(make) => Some(make(model()?)),
            Maker::Setup(_) | Maker::Coder(_) | Maker::Command => None,
        })
    }
}
