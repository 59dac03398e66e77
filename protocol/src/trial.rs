//! A trial: a candidate version, and the paired comparisons that teams are asked to run on it.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{AdaptationId, Entry, Scope, Version};

/// A set of positions in a candidate's entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picks(Vec<u8>);

impl Picks {
    pub fn has(&self, position: usize) -> bool {
        self.0.get(position / 8).is_some_and(|byte| byte >> (position % 8) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * 8).filter(|position| self.has(*position))
    }
}

impl FromIterator<usize> for Picks {
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        let mut bytes = Vec::new();
        for position in positions {
            bytes.resize(bytes.len().max(position / 8 + 1), 0);
            bytes[position / 8] |= 1 << (position % 8);
        }
        Self(bytes)
    }
}

/// One side of a comparison.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arm {
    /// The current version as it is, plus some of the added entries.
    Current { with: Picks },
    /// The candidate, less some of its entries.
    Candidate { without: Picks },
}

impl Arm {
    pub fn candidate() -> Self {
        Self::Candidate { without: Picks::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub before: Arm,
    pub after: Arm,
    /// Run only the tasks that this arm and `after` score differently.
    pub focus: Option<Arm>,
    /// A noisy agent answers from new runs, not from those that raised the question.
    pub fresh: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// New entries, in order. Their positions follow those of the current version.
    pub added: Vec<Entry>,
    /// Entries of the current version whose scope would change.
    pub rescoped: Vec<(AdaptationId, Scope)>,
    /// The questions for each team.
    pub questions: BTreeMap<String, Vec<Question>>,
}

impl Trial {
    /// The most that one team is asked at a time.
    pub const MAX_QUESTIONS: usize = 64;

    /// The entries of an arm, in order.
    pub fn entries(&self, current: &Version, arm: &Arm) -> Vec<Entry> {
        let all = current.entries.iter().chain(&self.added).enumerate();
        match arm {
            Arm::Current { with } => all
                .filter(|(at, _)| *at < current.entries.len() || with.has(*at))
                .map(|(_, entry)| entry.clone())
                .collect(),
            Arm::Candidate { without } => {
                let scopes: HashMap<_, _> = self.rescoped.iter().map(|(id, s)| (*id, s)).collect();
                let rescope = |(_, entry): (usize, &Entry)| {
                    let scope = scopes.get(&entry.id()).map_or(&entry.scope, |s| s).clone();
                    Entry { scope, ..entry.clone() }
                };
                all.filter(|(at, _)| !without.has(*at)).map(rescope).collect()
            }
        }
    }
}
