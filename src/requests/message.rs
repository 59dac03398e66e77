//! Every request, and every reply.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use node::{Variant, work::Screened};
use protocol::{Adaptation, AdaptationId, Digest, Entry, Harness, Remark, Tags};
use serde::{Deserialize, Serialize};

use super::Done;
use crate::{
    error::Error,
    packed::Packed,
    views::{Diff, Log, Module, Outgoing, Review, Shown, Status, Step, page::Page},
};

/// A name is the start of an adaptation's id, or a version's number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Status,
    Log {
        all: bool,
    },
    Modules,
    /// A version with its card.
    Step(Option<u64>),
    /// All that the dashboard shows.
    Page,
    /// From Git: a new base, the entries that changed, and the hashes of the merged candidates.
    Follow {
        base: Option<Packed<Harness>>,
        changes: Vec<Entry>,
        merged: Vec<Digest>,
    },
    Show(String),
    Diff {
        from: Option<u64>,
        to: Option<u64>,
        tags: Tags,
    },
    Revert(String),
    Rebase(Packed<Harness>),
    Review,
    /// A node takes several names in each of these three, with commas between them.
    Approve(Option<String>),
    Veto(Option<String>),
    UndoVeto(Option<String>),
    Remark(String, Remark),
    /// All of the store.
    Backup,
    /// After a restore: what had been reverted or vetoed before it.
    TakeOut(BTreeSet<AdaptationId>),

    // For a node.
    /// What it runs. If nothing has been done here yet, this harness becomes the base first.
    Installed {
        start_from: Option<Packed<Harness>>,
    },
    Propose {
        screened: Screened,
        force: bool,
    },
    Outgoing,
    Pin(Option<u64>),

    // For an aggregator.
    Invite {
        team: String,
        address: String,
        valid_for: Duration,
    },
    Revoke(String),
    Disputes,
    Suggest([AdaptationId; 2], Adaptation),
    Round,
}

/// What a node runs.
#[derive(Serialize, Deserialize)]
pub struct Installed {
    #[serde(with = "variant")]
    pub variant: Arc<Variant>,
    pub version: u64,
    pub hash: Digest,
    /// The team on the roster, if the node has joined a network.
    pub team: Option<String>,
    pub follows_network: bool,
    /// Whether nothing has been done here yet, so that the base still follows the harness folder.
    pub is_untouched: bool,
    /// The fingerprint of the agent that has been measured, and whether it was noisy.
    pub measured: Option<(Digest, bool)>,
}

mod variant {
    use serde::{Deserializer, Serializer, de::Error};

    use super::{Arc, Bytes, Deserialize, Packed, Serialize, Variant};

    pub fn serialize<S: Serializer>(variant: &Arc<Variant>, to: S) -> Result<S::Ok, S::Error> {
        Packed(Bytes::from(variant.to_bytes())).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Variant>, D::Error> {
        let Packed::<Bytes>(bytes) = Packed::deserialize(from)?;
        Variant::from_bytes(&bytes).map(Arc::new).map_err(D::Error::custom)
    }
}

/// The owner's own edits, as a node has taken them.
#[derive(Serialize, Deserialize)]
pub struct Queued {
    pub ids: Vec<AdaptationId>,
    /// Whether a running process will try them.
    pub running: bool,
    /// The journal has the result at or after this record.
    pub record: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("the running process gave a reply of another kind; restart it")]
struct OtherReply;

/// Declares the replies, so that `?` can turn one into what a caller expects.
macro_rules! replies {
    ($($name:ident($content:ty),)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum Reply {
            $($name(Box<$content>),)*
        }

        $(
            impl From<$content> for Reply {
                fn from(content: $content) -> Self {
                    Self::$name(content.into())
                }
            }

            impl TryFrom<Reply> for $content {
                type Error = Error;

                fn try_from(reply: Reply) -> Result<Self, Error> {
                    match reply {
                        Reply::$name(content) => Ok(*content),
                        _ => Err(Error::failed(OtherReply)),
                    }
                }
            }
        )*
    };
}

replies! {
    Status(Status),
    Log(Log),
    Modules(Module),
    Step(Packed<Option<Step>>),
    Page(Page),
    Shown(Shown),
    Diff(Diff),
    Review(Review),
    Outgoing(Outgoing),
    Backup(Packed<BTreeMap<String, Bytes>>),
    Installed(Installed),
    Queued(Queued),
    Disputes(Vec<aggregator::Versions>),
    Done(Done),
}
