//! A proposal that has not been decided on.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    Adaptation, AdaptationId, Digest, Entry, Harness, Hasher, merge_lines, overlapping_edits,
};
use serde::{Deserialize, Serialize};

use super::{Action, Local, Record};

/// More files than this are tried by kind only.
const MAX_PARTS: usize = 8;

/// A proposal that has not been decided on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub locals: Vec<Local>,
    /// The reason as given, which may be more than the adaptations may say.
    pub why: String,
    pub by_owner: bool,
    /// Whether its parts are tried if the whole fails.
    pub divisible: bool,
}

impl Pending {
    pub fn record(&self, action: Action, text: impl Into<String>) -> Record {
        Record {
            why: self.why.clone(),
            adaptations: self.adaptations(),
            ..Record::new(action, text)
        }
    }

    pub fn key(&self) -> Digest {
        let claims: BTreeMap<_, _> =
            self.locals.iter().map(|local| (local.entry.id(), &local.entry.scope)).collect();
        Hasher::new("proposal").value(&claims).finish()
    }

    /// Whether the two cannot be in one harness. Both were written against `harness`.
    pub fn overlaps(&self, other: &Self, harness: &Harness) -> bool {
        let clash = |a: &Entry, b: &Entry| {
            a.scope.overlaps(&b.scope)
                && overlapping_edits(&a.adaptation, &b.adaptation, harness).is_some()
        };
        self.locals.iter().any(|a| other.locals.iter().any(|b| clash(&a.entry, &b.entry)))
    }

    /// Leaves out the lines that these entries add already.
    pub fn leave_out_lines_of(&mut self, held: &[Entry]) {
        let entries: Vec<_> = self.locals.iter().map(|local| local.entry.clone()).collect();
        let mut merged = merge_lines(held, &entries);
        let pieces = |Local { entry, sharing }| {
            let entries = merged.remove(&entry.id()).unwrap_or_else(|| vec![entry]);
            entries.into_iter().map(move |entry| Local { entry, sharing: sharing.clone() })
        };
        self.locals = std::mem::take(&mut self.locals).into_iter().flat_map(pieces).collect();
    }

    pub fn ids(&self) -> BTreeSet<AdaptationId> {
        self.locals.iter().map(|local| local.entry.id()).collect()
    }

    pub fn adaptations(&self) -> Vec<Adaptation> {
        self.locals.iter().map(|local| local.entry.adaptation.clone()).collect()
    }

    /// The parts to try when the whole has failed: by file if there are few, else by kind.
    pub fn parts(&self) -> Vec<Pending> {
        self.divided(self.locals.len() > MAX_PARTS)
    }

    /// The factors that it makes in a trial, if there are several.
    pub fn by_kind(&self) -> Vec<Pending> {
        self.divided(true)
    }

    /// What builds on another stays with it.
    fn divided(&self, by_kind: bool) -> Vec<Pending> {
        let mut parts: Vec<Vec<Local>> = Vec::new();
        for local in &self.locals {
            let adaptation = &local.entry.adaptation;
            let belongs = |other: &Local| {
                adaptation.builds_on().contains(&other.entry.id())
                    || by_kind && other.entry.adaptation.kind() == adaptation.kind()
            };
            let (joined, apart): (Vec<_>, Vec<_>) =
                parts.into_iter().partition(|part| part.iter().any(belongs));
            parts = apart;
            parts.push(joined.into_iter().flatten().chain([local.clone()]).collect());
        }
        let part = |locals| Pending {
            locals,
            why: self.why.clone(),
            by_owner: self.by_owner,
            divisible: false,
        };
        if self.divisible && parts.len() > 1 {
            parts.into_iter().map(part).collect()
        } else {
            Vec::new()
        }
    }
}
