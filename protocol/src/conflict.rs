//! Conflicts: overlapping edits with overlapping scopes. They are values, to be stored and shown.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Adaptation, AdaptationId, Edit, Harness, HarnessPath, Scope, edit::locate};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub path: HarnessPath,
    /// The one with the better evidence.
    pub first: AdaptationId,
    pub second: AdaptationId,
    pub settlement: Settlement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Settlement {
    /// Each keeps a scope of its own.
    Split { first: Scope, second: Scope },
    /// No scope tells their evidence apart, so the second gives way.
    Evidence,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (a, b) = (self.first.short(), self.second.short());
        write!(f, "adaptations {a} and {b} change the same text in {}: ", self.path)?;
        match &self.settlement {
            Settlement::Split { first, second } => {
                write!(f, "{a} applies to `{first}`, {b} to `{second}`")
            }
            Settlement::Evidence => write!(f, "{a} is kept, because it has the better evidence"),
        }
    }
}

/// The first file in which two adaptations, both written against `harness`, get in each other's way.
pub fn overlapping_edits<'a>(
    a: &'a Adaptation,
    b: &Adaptation,
    harness: &Harness,
) -> Option<&'a HarnessPath> {
    if a.builds_on().contains(&b.id()) || b.builds_on().contains(&a.id()) {
        return None;
    }
    let clashes =
        |x: &&Edit| b.edits().iter().any(|y| x.path() == y.path() && clash(x, y, harness));
    a.edits().iter().find(clashes).map(Edit::path)
}

fn clash(a: &Edit, b: &Edit, harness: &Harness) -> bool {
    match (a, b) {
        (Edit::AddBlock { .. }, Edit::AddBlock { .. }) => false,
        (Edit::PutFile { .. } | Edit::DeleteFile { .. }, _)
        | (_, Edit::PutFile { .. } | Edit::DeleteFile { .. }) => true,
        (Edit::SetKey { key: x, .. }, Edit::SetKey { key: y, .. }) => {
            a != b && (x.starts_with(y) || y.starts_with(x))
        }
        // Setting a key may lay the whole file out anew, which moves any text.
        (Edit::SetKey { .. }, _) | (_, Edit::SetKey { .. }) => true,
        _ => {
            let (Some(x), Some(y)) = (a.anchor(), b.anchor()) else { return false };
            let text = harness.text(a.path().as_str()).unwrap_or_default();
            match (locate(text, x), locate(text, y)) {
                (Ok(x), Ok(y)) => x.start < y.end && y.start < x.end,
                _ => x.contains(y) || y.contains(x),
            }
        }
    }
}
