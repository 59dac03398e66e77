//! What a member says once it has carried out an order.

use protocol::{AdaptationId, Digest, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::{Report, count};

const QUEUED: &str =
    "It becomes a new version once the aggregator runs and a quorum of members has connected.";

#[derive(Serialize, Deserialize)]
pub enum Done {
    /// A node's change, and the version that it has afterwards.
    Changed {
        change: Change,
        version: u64,
        hash: Digest,
    },
    /// What Git's main branch had is in this version, or with `None` is queued for one.
    Followed(Option<u64>),
    Remarked,
    /// How many of the ids were news to the store.
    TakenOut(usize),
    Invited {
        invite: String,
        team: String,
        expires: Time,
    },
    RevertQueued,
    BaseQueued,
    Released,
    NotReleased,
    Revoked(String),
    Suggested,
    RoundRequested,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Rebased,
    /// With how many others no longer fit.
    TookOut(AdaptationId, usize),
    WentBackTo(u64, usize),
    Approved(Acts),
    Pinned(Option<u64>),
}

/// When a node acts on an approval.
#[derive(Serialize, Deserialize)]
pub enum Acts {
    Now,
    OnNextRun,
    OnNextEvolve,
}

impl Change {
    fn text(&self, version: u64) -> String {
        let reverted = |what: String, suspended: usize| {
            let also = (suspended > 0).then(|| {
                format!(", and {} that no longer fit are suspended", count(suspended, "other"))
            });
            format!(
                "{what}{}. This is version {version}; `evolvenet deploy` writes it.",
                also.unwrap_or_default()
            )
        };
        match *self {
            Self::Rebased => format!("This is version {version}."),
            Self::TookOut(id, suspended) => {
                reverted(format!("Adaptation {} is out", id.short()), suspended)
            }
            Self::WentBackTo(number, suspended) => {
                reverted(format!("The content is that of version {number} again"), suspended)
            }
            Self::Approved(Acts::Now) => "Approved.".into(),
            Self::Approved(Acts::OnNextRun) => {
                "Approved. The node acts on it when it next runs.".into()
            }
            Self::Approved(Acts::OnNextEvolve) => {
                "Approved. The next `evolvenet evolve` tries it.".into()
            }
            Self::Pinned(Some(number)) => format!("No version after {number} will be installed."),
            Self::Pinned(None) => "This node follows the network again.".into(),
        }
    }
}

impl Report for Done {
    fn text(&self) -> String {
        match self {
            Self::Changed { change, version, .. } => change.text(*version),
            Self::Followed(Some(version)) => format!("This is version {version}."),
            Self::Followed(None) => QUEUED.into(),
            Self::TakenOut(new) => format!("{new} more are kept out."),
            Self::Remarked => {
                "It is on the board. The other members get it when they next connect.".into()
            }
            Self::Invited { invite, .. } => invite.clone(),
            Self::RevertQueued => format!("The revert is recorded. {QUEUED}"),
            Self::BaseQueued => format!(
                "The base is recorded. {QUEUED} Adaptations that no longer apply are then retired as \
                 conflicts; `evolvenet log` shows them."
            ),
            Self::Released => "Released.".into(),
            Self::NotReleased => "The current version stays.".into(),
            Self::Revoked(team) => format!(
                "{team} is off the roster. What it has contributed stays until you revert it."
            ),
            Self::Suggested => "The next round tries it.".into(),
            Self::RoundRequested => {
                "A round opens as soon as none is open and a quorum of members has connected."
                    .into()
            }
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::Changed { version, hash, .. } => json!({"version": version, "hash": hash}),
            Self::TakenOut(new) => json!({"kept_out": new}),
            Self::Remarked => json!({"written": true}),
            Self::Invited { invite, team, expires } => {
                json!({"invite": invite, "team": team, "expires": expires})
            }
            _ => json!({"done": self.text()}),
        }
    }
}
