//! Versions with their bases and cards, for the commands that write Git repositories.

use std::sync::Arc;

use protocol::{Harness, Summary, Tags, Version};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{catalogue::Catalogue, pack};
use crate::output::Output;

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub version: Arc<Version>,
    pub base: Arc<Harness>,
    pub card: String,
    /// In milliseconds since 1970, where that is known.
    pub time: u64,
    pub tags: Tags,
    /// Whether it still waits for the operator.
    pub waits: bool,
}

impl Catalogue<'_> {
    /// The version with this number, or else the one that waits or the current one.
    pub fn step(&self, number: Option<u64>, waiting: Option<(&Version, &Summary)>) -> Output {
        let waiting = waiting.filter(|_| number.is_none());
        let found = match waiting {
            Some((version, _)) => Some((Arc::new(version.clone()), self.base.clone())),
            None => (self.numbered)(number.unwrap_or(self.version.number)),
        };
        let step = found.map(|(version, base)| Step {
            card: self.card(&version, waiting.map(|(_, summary)| summary)),
            time: self
                .records
                .iter()
                .find(|record| record.version == version.number)
                .map_or(0, |record| record.time.0),
            tags: self.tags.clone(),
            waits: waiting.is_some(),
            version,
            base,
        });
        Output::new(json!(pack(&step)), "")
    }
}

/// `None` if that version is no longer kept.
pub fn step(folder: &std::path::Path, number: Option<u64>) -> crate::failure::Result<Option<Step>> {
    super::unpack(
        super::ask(folder, super::Request::Step(number))?.json.as_str().unwrap_or_default(),
    )
}
