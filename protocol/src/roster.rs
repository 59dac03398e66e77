//! Who belongs to a network.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Digest, Hasher, Identity, MemberId, NetworkId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub team: String,
    /// `HOST:PORT`, if other members may dial it.
    pub address: Option<String>,
}

/// One aggregator key hands over to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Succession {
    next: MemberId,
    signature: Bytes,
}

impl Succession {
    pub fn new(old: &Identity, next: MemberId) -> Self {
        Self { next, signature: old.sign(Self::statement(old.id(), next)).into() }
    }

    fn statement(old: MemberId, next: MemberId) -> Digest {
        Hasher::new("evolvenet succession").digest(old).digest(next).finish()
    }
}

/// The members, and the chain of aggregator keys. It proves itself from the network id alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// Rises with each change.
    pub serial: u64,
    pub founder: MemberId,
    pub successions: Vec<Succession>,
    pub members: BTreeMap<MemberId, Member>,
}

impl Roster {
    pub const MAX_MEMBERS: usize = 4096;
    const MAX_SUCCESSIONS: usize = 256;

    pub fn founded_by(founder: MemberId) -> Self {
        Self { serial: 0, founder, successions: Vec::new(), members: BTreeMap::new() }
    }

    pub fn aggregator(&self) -> MemberId {
        self.successions.last().map_or(self.founder, |succession| succession.next)
    }

    /// Whether the aggregator has had this key, and replaced it.
    pub(crate) fn has_retired(&self, key: MemberId) -> bool {
        key != self.aggregator()
            && (key == self.founder || self.successions.iter().any(|step| step.next == key))
    }

    /// Whether this key is a node's or the aggregator's.
    pub fn has(&self, id: MemberId) -> bool {
        self.members.contains_key(&id) || id == self.aggregator()
    }

    pub fn team(&self, id: MemberId) -> Option<&str> {
        self.members.get(&id).map(|member| member.team.as_str())
    }

    /// A team name is safe in a scope, a file name and a terminal.
    pub fn is_team_name(name: &str) -> bool {
        (1..=64).contains(&name.len())
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    }

    /// A later key outranks any serial, so a retired key cannot take the network back.
    pub(crate) fn rank(&self) -> (u64, u64) {
        (self.successions.len() as u64, self.serial)
    }

    pub(crate) fn is_proven(&self, network: NetworkId, signer: MemberId) -> bool {
        let follow = |key: MemberId, step: &Succession| {
            key.has_signed(Succession::statement(key, step.next), &step.signature)
                .then_some(step.next)
        };
        self.founder.network() == network
            && self.successions.iter().try_fold(self.founder, follow) == Some(signer)
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        self.members.len() <= Self::MAX_MEMBERS
            && self.successions.len() <= Self::MAX_SUCCESSIONS
            && self.members.values().all(|member| Self::is_team_name(&member.team))
    }
}
