//! Tasks that were drafted from transcripts, and wait for their owner.

use std::{collections::BTreeSet, fs};

use node::evolver::Episode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    error::{Result, cannot},
    state::Home,
};

const FILE: &str = "drafts.json";

/// What went wrong in a transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Correction,
    FailingCommand,
    MissedSkill,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Draft {
    pub id: String,
    pub causes: BTreeSet<Cause>,
    /// When the request was made.
    pub time: String,
    /// Its line for the task file.
    pub task: Map<String, Value>,
    pub episode: Episode,
    /// Whether a model has been shown the episode. Its task can then only be practice.
    pub was_shown: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Drafts {
    pub waiting: Vec<Draft>,
    /// The ids of those that were accepted or dropped, so that they are not drafted again.
    pub decided: BTreeSet<String>,
}

impl Drafts {
    pub fn read(home: &Home) -> Result<Self> {
        home.read_json(FILE)
    }

    /// Changes them, while no other process does.
    pub fn change<T>(home: &Home, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let turn: fs::File = home.lock_file(FILE)?;
        turn.lock().map_err(cannot("lock", &home.folder))?;
        let mut drafts = Self::read(home)?;
        let result = change(&mut drafts)?;
        home.write_json(FILE, &drafts).map(|()| result)
    }
}
