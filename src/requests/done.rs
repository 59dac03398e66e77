//! What a member says once it has carried out an order.

use protocol::{AdaptationId, Digest, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    text::{Report, count, one_line, some_of},
    views::Standing,
};

const QUEUED: &str = "The aggregator makes a new version of it as soon as it is running with enough teams \
                      connected; `evolvenet status` shows the version.";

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
    /// How many of the store's adaptations went, and the version that was made without them.
    TakenOut {
        adaptations: usize,
        version: Option<u64>,
    },
    Invited {
        invite: String,
        team: String,
        expires: Time,
    },
    RevertQueued,
    BaseQueued,
    /// It is queued if the aggregator may not sign yet.
    Released {
        version: u64,
        is_queued: bool,
    },
    NotReleased(u64),
    ReleaseWaitsAgain {
        version: u64,
        is_outdated: bool,
    },
    Revoked(String),
    Suggested,
    RoundRequested,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Rebased,
    /// With how many others no longer fit.
    TookOut(Vec<AdaptationId>, usize),
    WentBackTo(u64, usize),
    /// With where the first stands now.
    PutBack(Vec<AdaptationId>, Standing),
    Approved(Vec<AdaptationId>, Acts),
    ApprovedBase(Digest, Acts),
    VetoedBase(Digest),
    BaseWaitsAgain(Digest),
    Pinned(Option<u64>),
}

/// When a node acts on an approval.
#[derive(Serialize, Deserialize)]
pub enum Acts {
    Now,
    OnNextRun,
    OnNextEvolve,
}

fn named(ids: &[AdaptationId]) -> String {
    let short = Vec::from_iter(ids.iter().map(AdaptationId::short));
    format!("adaptation{} {}", if ids.len() == 1 { "" } else { "s" }, some_of(&short, 4))
}

impl Acts {
    fn text(&self) -> &'static str {
        match self {
            Self::Now => "The node acts on it now",
            Self::OnNextRun => "The node acts on it when it next runs",
            Self::OnNextEvolve => "The next `evolvenet evolve` tries it",
        }
    }
}

impl Change {
    fn text(&self, version: u64) -> String {
        let deploy =
            format!("This team is on version {version}; `evolvenet deploy` writes its harness.");
        let misfits = |suspended: usize| match suspended {
            0 => String::new(),
            1 => ", and 1 other adaptation that no longer fits is suspended".into(),
            _ => format!(", and {suspended} other adaptations that no longer fit are suspended"),
        };
        match self {
            Self::Rebased => format!("The folder is the new base. {deploy}"),
            Self::TookOut(ids, suspended) => format!(
                "Took out {}{}. {deploy} `evolvenet review undo` with the same id takes this back.",
                named(ids),
                misfits(*suspended)
            ),
            Self::WentBackTo(number, suspended) => {
                format!(
                    "The content is that of version {number} again{}. {deploy}",
                    misfits(*suspended)
                )
            }
            Self::PutBack(ids, standing) => {
                format!("Undid the veto of {}: now {}.", named(ids), one_line(standing))
            }
            Self::Approved(ids, acts) => format!("Approved {}. {}.", named(ids), acts.text()),
            Self::ApprovedBase(base, acts) => {
                format!("Approved base {}. {}.", base.short(), acts.text())
            }
            Self::VetoedBase(base) => format!(
                "Vetoed base {0}. This team stays on version {version} until the network has another \
                 base; `evolvenet review undo {0}` takes this back.",
                base.short()
            ),
            Self::BaseWaitsAgain(base) => {
                format!(
                    "Undid the veto of base {}: it waits for your approval again.",
                    base.short()
                )
            }
            Self::Pinned(Some(number)) => format!(
                "This node installs no version after {number}, until `evolvenet review unpin`."
            ),
            Self::Pinned(None) => "This node installs the network's newest version again.".into(),
        }
    }
}

impl Report for Done {
    fn text(&self) -> String {
        match self {
            Self::Changed { change, version, .. } => change.text(*version),
            Self::Followed(Some(version)) => format!("The harness is now version {version}."),
            Self::Followed(None) => QUEUED.into(),
            Self::TakenOut { adaptations: new, .. } => format!("Kept out {} that had been reverted or vetoed since the backup.", count(*new, "adaptation")),
            Self::Remarked => {
                "Your remark is on the review board. The other members get it when they next connect.".into()
            }
            Self::Invited { invite, .. } => invite.clone(),
            Self::RevertQueued => format!("The revert is recorded. {QUEUED}"),
            Self::BaseQueued => format!(
                "The base is recorded. {QUEUED} Adaptations that no longer apply are then retired as \
                 conflicts; `evolvenet log` shows them."
            ),
            Self::Released { version, is_queued: false } => {
                format!("Released version {version}. Each node installs it when it next connects.")
            }
            Self::Released { version, is_queued: true } => format!(
                "Approved version {version}. It is released once the aggregator runs and enough teams \
                 (its `--quorum`) have connected."
            ),
            Self::NotReleased(version) => format!(
                "Vetoed version {version}, so the current version stays. `evolvenet review undo` takes \
                 this back, until the next version or release."
            ),
            Self::ReleaseWaitsAgain { version, is_outdated: true } => format!(
                "Undid the veto of version {version}. A revert or a new base is queued, which discards \
                 this release, so its offers are tried again in the next round."
            ),
            Self::ReleaseWaitsAgain { version, .. } => {
                format!("Undid the veto of version {version}: it waits for your approval again.")
            }
            Self::Revoked(team) => format!(
                "{team} is off the roster. What it has contributed stays until you revert it."
            ),
            Self::Suggested => "The next round tries this merge in the place of the two adaptations.".into(),
            Self::RoundRequested => {
                "A round opens as soon as none is open and enough teams (its `--quorum`) have connected."
                    .into()
            }
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::Changed { version, hash, .. } => json!({"version": version, "hash": hash}),
            Self::TakenOut { adaptations: new, .. } => json!({"kept_out": new}),
            Self::Remarked => json!({"written": true}),
            Self::Invited { invite, team, expires } => {
                json!({"invite": invite, "team": team, "expires": expires})
            }
            _ => json!({"done": self.text()}),
        }
    }
}
