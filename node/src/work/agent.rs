//! What the worker needs of an agent.

use protocol::{Digest, Resolved, Tags};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Scratch;
use crate::Fault;

/// What an agent is given. The expected answer is not in it.
#[derive(Serialize)]
pub struct Request<'a> {
    pub id: &'a str,
    pub input: &'a Value,
    pub tags: &'a Tags,
    #[serde(skip)]
    pub harness: &'a Resolved,
    /// Differs for each task, harness and repeat, and is the same when a rollout is run again.
    #[serde(skip)]
    pub seed: u64,
    #[serde(skip)]
    pub scratch: &'a Scratch,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub output: String,
    pub trace: String,
    pub tokens: u64,
    /// What it cost, as far as that is known.
    #[serde(default)]
    pub money: f64,
}

/// Answers one task with one harness.
pub trait Agent: Send + Sync {
    /// Changes whenever the agent may answer differently: its settings, program or model.
    fn fingerprint(&self) -> Digest;

    /// Whether it is known to repeat itself. The noise of any other agent is measured.
    fn is_deterministic(&self) -> bool {
        false
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault>;
}
