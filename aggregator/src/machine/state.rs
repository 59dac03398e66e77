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
/// An offer that is sent again is known for this many later ones of its author.
const OFFERS_KNOWN: usize = 64;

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
    /// The same content under a new number, so that a new key has signed the newest version, or so
    /// that one which is too large to send is folded.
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

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LastOffer {
    pub sequence: u64,
    pub round: u64,
    /// The member's latest offers, oldest first. A store of format 1 has none.
    #[serde(default)]
    recent: Vec<Digest>,
    /// When it arrived. Earlier releases did not keep that.
    #[serde(default)]
    pub time: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// By the digest of their secret, so that the store cannot be used to join.
    pub invites: BTreeMap<Digest, Invite>,
    pub withdrawn: BTreeSet<AdaptationId>,
    /// What was withdrawn and then put back, each with the version that has it again.
    pub reinstated: BTreeMap<AdaptationId, u64>,
    pub amendments: Vec<Amendment>,
    /// Outcomes of amendments, which go out with the next round's.
    pub unreported: Summary,
    pub round_requested: bool,
    /// Whether the operator has approved or vetoed the waiting release, until that is signed.
    pub decision: Option<bool>,
    /// Whether the waiting release has been vetoed before. Then only the operator's word releases it.
    pub was_vetoed: bool,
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
    pub fn take_offer<J>(
        &mut self,
        date: Time,
        record: &Verified<Message>,
        is_decided: impl Fn(Digest) -> bool,
        out: &mut Effects<J>,
    ) -> bool {
        let Some(offer) = as_offer(record) else { return false };
        let (member, digest) = (offer.signer(), offer.digest());
        // A repeat is known by its digest. Its number says nothing, since a restore takes that back.
        let mut last = self.last_offers.get(&member).cloned().unwrap_or_default();
        let is_of_format_1 = last.recent.is_empty() && offer.sequence == last.sequence;
        if last.recent.contains(&digest) || is_of_format_1 || is_decided(digest) {
            return true;
        }
        let waiting = self.pending.values().filter(|waiting| waiting.signer() == member);
        if !offer.bundles.is_empty() && waiting.count() >= MAX_PENDING {
            return false;
        }
        (last.sequence, last.round) = (offer.sequence, offer.round.max(last.round));
        last.time = Some(date);
        last.recent.push(digest);
        last.recent.drain(..last.recent.len().saturating_sub(OFFERS_KNOWN));
        out.save(format!("last-offer/{member}"), &(member, &last));
        self.last_offers.insert(member, last);
        if !offer.bundles.is_empty() {
            out.put(format!("pending/{digest}"), offer.bytes().clone());
            self.pending.insert(digest, offer);
        }
        true
    }

    /// The offers that have waited longest, up to `room` bytes.
    pub fn oldest_offers(&self, mut room: usize) -> Vec<&Verified<Offer>> {
        let mut all: Vec<_> = self.pending.values().collect();
        all.sort_by_key(|offer| offer.round);
        all.retain(|offer| {
            room.checked_sub(offer.bytes().len()).inspect(|rest| room = *rest).is_some()
        });
        all.sort_by_key(|offer| offer.digest());
        all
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use protocol::Identity;

    use super::*;

    #[test]
    fn a_round_takes_the_oldest_offers_that_it_has_room_for() {
        let key = Identity::from_secret([1; 32]);
        let offers = [3, 1, 2].map(|round| {
            let offer = Offer { round, sequence: round, bundles: Vec::new() };
            as_offer(&Verified::sign(Message::Offer(Arc::new(offer)), &key, key.id().network()))
                .unwrap()
        });
        let room = 2 * offers[0].bytes().len();
        let pending = offers.map(|offer| (offer.digest(), offer)).into();
        let state = State { pending, ..State::default() };
        let rounds = state.oldest_offers(room).into_iter().map(|offer| offer.round);
        assert_eq!(BTreeSet::from_iter(rounds), [1, 2].into());
    }
}
