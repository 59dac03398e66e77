//! What a round decided, and why.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{AdaptationId, Conflict, Counts, Digest, Entry, Kind, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Adopted,
    Narrowed,
    Widened,
    Dropped,
    /// It was in the version, and is no longer.
    Retired,
    /// It had to show a gain over all teams, and did not. It may be offered again.
    Unproven,
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Adopted => "adopted",
            Self::Narrowed => "narrowed",
            Self::Widened => "widened",
            Self::Dropped => "dropped",
            Self::Retired => "retired",
            Self::Unproven => "unproven",
        })
    }
}

/// What became of one adaptation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub id: AdaptationId,
    pub kind: Kind,
    pub files: String,
    pub authors: Arc<BTreeSet<String>>,
    pub fate: Fate,
    /// The scope now in force.
    pub scope: Scope,
    /// Positions in the summary's `reasons`, which many outcomes share.
    pub reasons: Vec<u32>,
}

impl Outcome {
    pub fn of(entry: &Entry, fate: Fate, reasons: Vec<u32>) -> Self {
        let Entry { adaptation, scope, authors, .. } = entry.clone();
        let (id, kind, files) = (adaptation.id(), adaptation.kind(), adaptation.files());
        Self { id, kind, files, authors, fate, scope, reasons }
    }
}

/// One team's answer to one question of a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub team: String,
    /// What was compared, in words.
    pub subject: String,
    pub counts: Counts,
    /// Whose adaptations were compared, in a trial of the whole or of one author.
    pub authors: Vec<String>,
}

impl Finding {
    /// The subject of a trial of the whole candidate.
    pub const WHOLE: &str = "the other teams' offers";

    /// Whether it compared all that the other teams offered, and not one author's part.
    pub fn is_of_whole(&self) -> bool {
        // The subject is the only mark of that in wire format 1, which members of any release read.
        self.subject == Self::WHOLE
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub round: u64,
    /// The number of the version in force after the round.
    pub version: u64,
    /// The offers that the round took up. Each adaptation in them has an outcome.
    pub offers: Vec<Digest>,
    pub outcomes: Vec<Outcome>,
    pub reasons: Vec<String>,
    pub conflicts: Vec<Conflict>,
    /// What each author said about its own offer.
    pub claims: Vec<Finding>,
    pub findings: Vec<Finding>,
    /// What is true of the round as a whole, such as a missed quorum.
    pub note: Option<String>,
}

impl Summary {
    pub fn reason(&self, outcome: &Outcome) -> String {
        let known = outcome.reasons.iter().filter_map(|&at| self.reasons.get(at as usize));
        known.map(String::as_str).collect::<Vec<_>>().join("; ")
    }

    /// The position of a reason, which is added if it is new.
    pub fn intern(&mut self, reason: &str) -> u32 {
        let known = self.reasons.iter().rposition(|known| known == reason);
        known.unwrap_or_else(|| {
            self.reasons.push(reason.to_owned());
            self.reasons.len() - 1
        }) as u32
    }
}
