//! Why a run makes no more proposals.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why no more proposals are made. The aliases are how a store of format 1 has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ended {
    #[serde(alias = "the time budget is spent")]
    Time,
    #[serde(alias = "the rollout budget is spent")]
    Rollouts,
    #[serde(alias = "your edits were tried")]
    OwnEditsTried,
    #[serde(alias = "the limit on proposals is reached")]
    ProposalLimit,
    #[serde(alias = "there are too few tasks to both learn from and decide on")]
    TooFewTasks,
    #[serde(alias = "the evolver has no more to offer")]
    NoMoreToOffer,
    #[serde(alias = "every hidden task is right")]
    AllRight,
    RightOrErrors,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Time => "the time budget is spent",
            Self::Rollouts => "the rollout budget is spent",
            Self::OwnEditsTried => "your edits were tried",
            Self::ProposalLimit => "the limit on proposals is reached",
            Self::TooFewTasks => "there are too few tasks to both learn from and decide on",
            Self::NoMoreToOffer => "the evolver has no more to offer",
            Self::AllRight => "every hidden task is right",
            Self::RightOrErrors => {
                "the agent ends in an error on some hidden tasks, and gets the others right"
            }
        })
    }
}
