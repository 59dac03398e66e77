//! A node's place in a network.

use protocol::{Digest, MemberId, NetworkId, Time, VersionId};
use serde::{Deserialize, Serialize};

/// A node's place in a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub network: NetworkId,
    /// The key that the invite named. The roster may since have named another.
    pub aggregator: MemberId,
    pub address: String,
    pub team: String,
    pub secret: Digest,
    /// The network's version that is installed, and when that was.
    #[serde(default)]
    pub installed: Option<(VersionId, Time)>,
    /// The last round whose result is installed.
    #[serde(default)]
    pub settled: u64,
    /// When the aggregator was last heard, to the minute.
    #[serde(default)]
    pub contact: Option<Time>,
}

impl Membership {
    pub fn new(
        network: NetworkId,
        aggregator: MemberId,
        address: String,
        team: String,
        secret: Digest,
    ) -> Self {
        Self {
            network,
            aggregator,
            address,
            team,
            secret,
            installed: None,
            settled: 0,
            contact: None,
        }
    }
}
