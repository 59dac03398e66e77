//! A version: a base folder plus scoped adaptations.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{Adaptation, AdaptationId, Digest, Hasher, Scope, VersionId};

/// An adaptation as a version holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub adaptation: Adaptation,
    /// The scope in force.
    pub scope: Scope,
    /// The version that brought it in.
    pub since: u64,
    /// Every team that arrived at these edits.
    pub authors: Arc<BTreeSet<String>>,
}

impl Entry {
    /// An adaptation under the scope that its author claims.
    pub fn new(adaptation: Adaptation, author: &str, since: u64) -> Self {
        let authors = Arc::new([author.to_owned()].into());
        Self { scope: adaptation.claim.clone(), adaptation, since, authors }
    }

    pub fn id(&self) -> AdaptationId {
        self.adaptation.id()
    }

    /// Its id, and those of the adaptations that it stands for.
    pub fn ids(&self) -> impl Iterator<Item = AdaptationId> {
        self.adaptation.stands_for().chain([self.id()])
    }

    /// Puts entries in the order in which they apply: by version, then after those that they
    /// build on, then by id.
    pub fn sort(entries: &mut [Self]) {
        entries.sort_by_cached_key(|entry| (entry.since, entry.id()));
        for group in entries.chunk_by_mut(|a, b| a.since == b.since) {
            let depths = depths(group);
            if !depths.is_empty() {
                group.sort_by_key(|entry| depths.get(&entry.id()).copied().unwrap_or(0));
            }
        }
    }
}

/// For each entry that builds on another of `group`, the length of the longest chain below it.
fn depths(group: &[Entry]) -> HashMap<AdaptationId, usize> {
    let mut depths = HashMap::new();
    let is_here = |id: &&AdaptationId| group.binary_search_by_key(*id, Entry::id).is_ok();
    // An id covers the ids that it builds on, so there is no cycle and this comes to rest.
    loop {
        let mut moved = false;
        for entry in group {
            let below = entry.adaptation.builds_on().iter().filter(is_here);
            if let Some(depth) = below.map(|id| depths.get(id).map_or(1, |d| d + 1)).max() {
                moved |= depths.insert(entry.id(), depth) != Some(depth);
            }
        }
        if !moved {
            return depths;
        }
    }
}

/// A checkpoint that needs no earlier one: with its base, it is all that `resolve` takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub parent: Option<VersionId>,
    /// The digest of the base harness.
    pub base: Digest,
    /// In the order in which they apply.
    pub entries: Vec<Entry>,
}

impl Version {
    /// The most that its entries may take in a record, which leaves room for an operator's changes.
    pub const MAX_BYTES: usize = 24 << 20;

    /// Version 0: the base alone.
    pub fn first(base: Digest) -> Self {
        Self { number: 0, parent: None, base, entries: Vec::new() }
    }

    /// The next version. Entries that apply nowhere are left out.
    pub fn next(&self, base: Digest, mut entries: Vec<Entry>) -> Self {
        entries.retain(|entry| !entry.scope.is_nowhere());
        Entry::sort(&mut entries);
        Self { number: self.number + 1, parent: Some(self.id()), base, entries }
    }

    /// Covers what the version resolves to, and nothing about who, when or why.
    pub fn hash(&self) -> Digest {
        let add = |hasher: Hasher, entry: &Entry| hasher.digest(entry.id()).value(&entry.scope);
        self.entries.iter().fold(Hasher::new("version").digest(self.base), add).finish()
    }

    pub fn id(&self) -> VersionId {
        let hasher = Hasher::new("chain").number(self.number).value(&self.parent);
        VersionId(hasher.digest(self.hash()).finish())
    }

    /// Whether it has this adaptation, by itself or folded into another.
    pub fn covers(&self, id: AdaptationId) -> bool {
        self.entries.iter().any(|entry| entry.ids().any(|own| own == id))
    }

    pub fn entry(&self, id: AdaptationId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id() == id)
    }
}

impl Version {
    /// The entries, with `changes` in place of those that have their ids. The others are added.
    pub fn amended(&self, changes: &[Entry]) -> Vec<Entry> {
        let changed: std::collections::HashSet<_> = changes.iter().map(Entry::id).collect();
        let capped = changes
            .iter()
            .map(|entry| Entry { since: entry.since.min(self.number + 1), ..entry.clone() });
        self.entries
            .iter()
            .filter(|entry| !changed.contains(&entry.id()))
            .cloned()
            .chain(capped)
            .collect()
    }
}
