//! The product and its baselines. Each is a choice of settings for the same two machines.

use std::{fmt, str::FromStr};

use aggregator::Policy;
use node::Share;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    Static,
    LocalOnly,
    SelectBest,
    Route,
    Union,
    GlobalOnly,
    Centralized,
    Scoped,
}

impl Strategy {
    pub const ALL: [Self; 8] = [
        Self::Static,
        Self::LocalOnly,
        Self::SelectBest,
        Self::Route,
        Self::Union,
        Self::GlobalOnly,
        Self::Centralized,
        Self::Scoped,
    ];

    /// What it does, for a reader of its results.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Static => "the starting harness, unchanged",
            Self::LocalOnly => "each team evolves alone",
            Self::SelectBest => "every team tries every team's offer, and all get the best one",
            Self::Route => "each adaptation applies to its author's tasks only",
            Self::Union => "every team gets every adaptation, untried",
            Self::GlobalOnly => {
                "the teams try each adaptation together, and all get it or none does"
            }
            Self::Centralized => "one node has all the teams' tasks",
            Self::Scoped => {
                "evolvenet: the teams try each adaptation together, and those it helps get it"
            }
        }
    }

    pub(crate) fn policy(self) -> Policy {
        match self {
            Self::SelectBest => Policy::SelectBest,
            Self::Route => Policy::Route,
            Self::Union | Self::Centralized => Policy::Union,
            Self::GlobalOnly => Policy::GlobalOnly,
            Self::Static | Self::LocalOnly | Self::Scoped => Policy::Scoped,
        }
    }

    pub(crate) fn share(self) -> Share {
        if matches!(self, Self::LocalOnly | Self::Centralized) { Share::Never } else { Share::Auto }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::to_value(self).unwrap_or_default().as_str().unwrap_or_default())
    }
}

impl FromStr for Strategy {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        harness::input::named(name, &Self::ALL).map_err(|unknown| unknown.to_string())
    }
}
