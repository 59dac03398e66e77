//! What the aggregator keeps besides the signed records: invites, offers and the operator's orders.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    Adaptation, AdaptationId, Digest, Effects, Entry, HarnessPath, MemberId, Message, NetworkId,
    Offer, StoreError, Stored, Summary, Time, Verified,
};
use serde::{Deserialize, Serialize};

use crate::Record;

/// Its key in the store.
const KEY: &str = "books";
/// A member with this many offers waiting gets no receipt for another, and so keeps it.
const MAX_PENDING: usize = 4;

/// A change by the operator. It becomes a new version once the aggregator has caught up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Amendment {
    Revert(AdaptationId),
    RevertTo(u64),
    /// The base with this digest, which the archive holds.
    Base(Digest),
    /// What has changed in the repository that the harness is kept in: its base, and some entries.
    Follow(Option<Digest>, Vec<Entry>),
    /// The same content under a new number, so that a new key has signed the newest version.
    Resign,
}

/// Two adaptations that change the same text.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Dispute {
    pub path: HarnessPath,
    pub rivals: [Adaptation; 2],
    pub merge: Option<Adaptation>,
}

impl Dispute {
    pub fn ids(&self) -> [AdaptationId; 2] {
        self.rivals.each_ref().map(Adaptation::id)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Invite {
    pub team: String,
    pub expires: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct LastOffer {
    pub sequence: u64,
    pub round: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// By the digest of their secret, so that the store cannot be used to join.
    pub invites: BTreeMap<Digest, Invite>,
    pub withdrawn: BTreeSet<AdaptationId>,
    pub amendments: Vec<Amendment>,
    /// Outcomes of amendments, which go out with the next round's.
    pub unreported: Summary,
    pub round_requested: bool,
    pub last_opened: Option<Time>,
    pub record: Record,
    /// What each member last said that it can do in a round.
    pub profiles: BTreeMap<MemberId, protocol::Profile>,
    pub disputes: Vec<Dispute>,
    #[serde(skip)]
    pub last_offers: BTreeMap<MemberId, LastOffer>,
    /// Acknowledged offers that have no outcome yet.
    #[serde(skip)]
    pub pending: BTreeMap<Digest, Verified<Offer>>,
}

fn as_offer(record: &Verified<Message>) -> Option<Verified<Offer>> {
    record.narrow(|message| if let Message::Offer(offer) = message { Some(offer) } else { None })
}

impl State {
    pub fn load(stored: &Stored, network: NetworkId) -> Result<Self, StoreError> {
        let mut state: Self = stored.load(KEY)?.unwrap_or_default();
        for (key, bytes) in stored.under("pending/") {
            let record =
                Verified::verify(bytes.clone(), network).map_err(|e| StoreError::at(key, e))?;
            state.pending.extend(as_offer(&record).map(|offer| (offer.digest(), offer)));
        }
        for (key, _) in stored.under("last-offer/") {
            state.last_offers.extend(stored.load::<(MemberId, LastOffer)>(key)?);
        }
        Ok(state)
    }

    pub fn save<J>(&self, out: &mut Effects<J>) {
        out.save(KEY, self);
    }

    /// Stores an offer unless it is a replay. Returns whether it has earned a receipt.
    pub fn take_offer<J>(&mut self, record: &Verified<Message>, out: &mut Effects<J>) -> bool {
        let Some(offer) = as_offer(record) else { return false };
        let (member, digest) = (offer.signer(), offer.digest());
        // A member sends its next offer only after a receipt, so an older one was taken in its day.
        // A node restored from a backup needs to hear that again.
        if self.last_offers.get(&member).is_some_and(|last| offer.sequence <= last.sequence) {
            return true;
        }
        if self.pending.values().filter(|waiting| waiting.signer() == member).count() >= MAX_PENDING
        {
            return false;
        }
        let last = LastOffer { sequence: offer.sequence, round: offer.round };
        out.save(format!("last-offer/{member}"), &(member, last));
        self.last_offers.insert(member, last);
        if !offer.bundles.is_empty() {
            out.put(format!("pending/{digest}"), offer.bytes().clone());
            self.pending.insert(digest, offer);
        }
        true
    }

    pub fn discharge<J>(&mut self, offers: &[Digest], out: &mut Effects<J>) {
        for digest in offers {
            if self.pending.remove(digest).is_some() {
                out.delete(format!("pending/{digest}"));
            }
        }
    }

    /// Forgets a member that has left the roster, with what it had offered.
    pub fn forget<J>(&mut self, member: MemberId, out: &mut Effects<J>) {
        let theirs: Vec<_> =
            self.pending.values().filter(|o| o.signer() == member).map(Verified::digest).collect();
        self.discharge(&theirs, out);
        self.profiles.remove(&member);
        self.last_offers.remove(&member);
        out.delete(format!("last-offer/{member}"));
    }
}
