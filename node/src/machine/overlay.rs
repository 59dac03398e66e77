//! How a node's harness differs from the signed version.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{AdaptationId, Digest, Entry, Evidence};
use serde::{Deserialize, Serialize};

/// Where one of the node's own adaptations stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sharing {
    /// It will be in the next offer, or once the owner approves if the node holds its offers.
    Ready {
        approved: bool,
    },
    /// It stays on this node, for this reason.
    Private(String),
    Offered {
        offer: Digest,
        round: u64,
    },
    /// A peer's, in use here until the aggregator has ruled on that offer.
    Borrowed {
        offer: Digest,
        round: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Local {
    pub entry: Entry,
    pub sharing: Sharing,
}

/// Adaptations that were tried together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    pub locals: Vec<Local>,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftOut {
    Vetoed,
    Harmful(String),
    /// It could not be tried here yet.
    Untested,
}

/// How this node's harness differs from the signed version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overlay {
    pub bundles: Vec<Bundle>,
    pub left_out: BTreeMap<AdaptationId, LeftOut>,
    /// Executable adaptations that the owner has approved.
    pub approved: Arc<BTreeSet<AdaptationId>>,
    /// A new base with executable changes that the owner has approved.
    pub approved_base: Option<Digest>,
    /// No version after this one is installed.
    pub pin: Option<u64>,
}

impl Overlay {
    pub fn locals(&self) -> impl Iterator<Item = &Local> {
        self.bundles.iter().flat_map(|bundle| &bundle.locals)
    }

    pub(super) fn locals_mut(&mut self) -> impl Iterator<Item = &mut Local> {
        self.bundles.iter_mut().flat_map(|bundle| &mut bundle.locals)
    }

    pub(super) fn retain_locals(&mut self, mut keep: impl FnMut(&Local) -> bool) {
        self.bundles.iter_mut().for_each(|bundle| bundle.locals.retain(&mut keep));
        self.bundles.retain(|bundle| !bundle.locals.is_empty());
    }

    /// The entries of version `number`, less those left out, plus the local ones that `keep` picks.
    pub(super) fn lay_over(
        &self,
        mut entries: Vec<Entry>,
        number: u64,
        keep: impl Fn(&Local) -> bool,
    ) -> Vec<Entry> {
        if !self.left_out.is_empty() {
            entries.retain(|entry| !self.left_out.contains_key(&entry.id()));
        }
        let locals = self.locals().filter(|local| keep(local));
        entries.extend(locals.map(|local| Entry { since: number + 1, ..local.entry.clone() }));
        let newest = entries.partition_point(|entry| entry.since <= number);
        Entry::sort(&mut entries[newest..]);
        entries
    }
}
