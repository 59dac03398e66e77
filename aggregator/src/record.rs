//! What earlier rounds have shown, which the next one starts from.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{AdaptationId, Kind};
use serde::{Deserialize, Serialize};
use trial::{Belief, RULES};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// What an author's adaptations of each kind do for the other teams.
    pub(crate) kinds: BTreeMap<Kind, Belief>,
    /// The kinds that have been shown to help, and have led ever since.
    pub(crate) helpful: BTreeSet<Kind>,
    /// Entries that are in use and have not been shown to help. They stay in the trials.
    pub(crate) doubted: BTreeSet<AdaptationId>,
    /// For each team: the rounds in which its report agreed with most teams', less those in which
    /// it said the opposite, from -3 to 3.
    standing: BTreeMap<String, i8>,
    /// For each group of adopted entries, the version under which it was last tried again.
    pub(crate) retried: BTreeMap<String, u64>,
}

impl Record {
    pub(crate) fn standing(&self, team: &str) -> i8 {
        self.standing.get(team).copied().unwrap_or(0)
    }

    /// Whether a team is at odds with the rest. Its reports then count only for itself, and its
    /// offers have to prove themselves.
    pub(crate) fn is_at_odds(&self, team: &str) -> bool {
        self.standing(team) < 0
    }

    pub(crate) fn credit(&mut self, team: &str, step: i8) {
        self.standing.insert(team.to_owned(), (self.standing(team) + step).clamp(-3, 3));
    }

    pub(crate) fn learn(&mut self, kind: Kind, belief: Belief) {
        self.kinds.insert(kind, belief.a_round_later());
        if belief.lead() > RULES.clear {
            self.helpful.insert(kind);
        } else if belief.mean < 0.0 {
            self.helpful.remove(&kind);
        }
    }

    /// Whether it is known well enough what a kind does, for better or worse.
    pub(crate) fn is_settled(&self, kind: Kind) -> bool {
        self.helpful.contains(&kind) || self.lead_of(kind) < -RULES.clear
    }

    /// How far a kind is known to help, in standard deviations.
    pub(crate) fn lead_of(&self, kind: Kind) -> f64 {
        self.kinds.get(&kind).map_or(0.0, |belief| belief.lead())
    }
}
