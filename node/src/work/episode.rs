//! A rollout as an evolver sees it.

use protocol::Tags;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One rollout on a visible task, or one piece of real work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
