//! A version as its difference from the one before, so that a store grows with the changes.

use std::{collections::HashMap, ops::Range};

use protocol::{Entry, Version};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
enum Piece {
    /// These entries of the version before.
    Kept(Range<usize>),
    New(Entry),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Revision {
    /// With no entries.
    head: Version,
    pieces: Vec<Piece>,
}

impl Revision {
    pub fn between(before: &Version, after: &Version) -> Self {
        let places: HashMap<_, _> = before.entries.iter().map(Entry::id).zip(0..).collect();
        let mut pieces = Vec::new();
        for entry in &after.entries {
            let at =
                places.get(&entry.id()).copied().filter(|at: &usize| before.entries[*at] == *entry);
            match (at, pieces.last_mut()) {
                (Some(at), Some(Piece::Kept(range))) if range.end == at => range.end += 1,
                (Some(at), _) => pieces.push(Piece::Kept(at..at + 1)),
                (None, _) => pieces.push(Piece::New(entry.clone())),
            }
        }
        Self { head: Version { entries: Vec::new(), ..*after }, pieces }
    }

    pub fn number(&self) -> u64 {
        self.head.number
    }

    /// `None` if `before` is not the version that it was made from.
    pub fn onto(self, before: &Version) -> Option<Version> {
        let Self { mut head, pieces } = self;
        for piece in pieces {
            match piece {
                Piece::Kept(range) => head.entries.extend_from_slice(before.entries.get(range)?),
                Piece::New(entry) => head.entries.push(entry),
            }
        }
        Some(head)
    }
}
