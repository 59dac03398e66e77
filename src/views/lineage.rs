//! Versions with their bases and cards, for the commands that write Git repositories.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{AdaptationId, Harness, Tags, Version};
use serde::{Deserialize, Serialize};

use super::Catalogue;

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub version: Arc<Version>,
    pub base: Arc<Harness>,
    pub card: String,
    /// In milliseconds since 1970, where that is known.
    pub time: u64,
    pub tags: Tags,
    /// What a node's owner has approved to be run.
    pub approved: Option<Arc<BTreeSet<AdaptationId>>>,
    /// Whether it still waits for the operator.
    pub waits: bool,
}

impl Catalogue<'_> {
    /// The version with this number, or else the one that waits or the current one. `None` if
    /// it is no longer kept.
    pub fn step(&self, number: Option<u64>) -> Option<Step> {
        let waiting = self.release.filter(|_| number.is_none());
        let found = match waiting {
            Some((version, _)) => Some((Arc::new(version.clone()), self.base.clone())),
            None => (self.numbered)(number.unwrap_or(self.version.number)),
        };
        found.map(|(version, base)| Step {
            card: self.card(&version, waiting.map(|(_, summary)| summary)),
            time: self
                .records
                .iter()
                .find(|record| record.version == version.number)
                .map_or(0, |record| record.time.0),
            tags: self.tags.clone(),
            approved: self.approved.clone(),
            waits: waiting.is_some(),
            version,
            base,
        })
    }
}
