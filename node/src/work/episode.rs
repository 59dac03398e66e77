//! A rollout as an evolver sees it.

use protocol::Tags;
use serde::Serialize;
use serde_json::Value;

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
