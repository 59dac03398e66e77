//! What must hold after every event.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use evolvenet_sim::{Observation, World};
use protocol::{Digest, Entry, Message, Verified, VersionId};

use crate::rig;

#[derive(Default)]
pub struct Checker {
    ids: BTreeMap<u64, VersionId>,
    installed: BTreeMap<usize, u64>,
    /// The adaptations of each offer that was ever sent.
    offers: BTreeMap<Digest, Vec<protocol::AdaptationId>>,
    acknowledged: BTreeSet<Digest>,
    /// The round in which each offer got its outcomes.
    decided: BTreeMap<Digest, u64>,
    open_since: Option<(u64, Duration)>,
    /// What a clock that was set back may have added to the open round.
    pub slack: Duration,
    /// The offers that a member sent past its own store, and that have no claim to an outcome.
    pub lies: BTreeSet<Digest>,
    verified: BTreeMap<bytes::Bytes, Option<Verified<Message>>>,
}

fn stored(world: &World, member: usize, key: &str) -> Option<Verified<Message>> {
    Verified::verify(world.disk(member).0.get(key)?.clone(), world.network.identity.id().network())
        .ok()
}

impl Checker {
    fn frame(&mut self, world: &World, member: usize, frame: &bytes::Bytes) {
        let is_new = !self.verified.contains_key(frame);
        let Some(record) = self
            .verified
            .entry(frame.clone())
            .or_insert_with(|| rig::record(world, frame))
            .clone()
            .filter(|_| is_new)
        else {
            return;
        };
        let on_disk = |prefix: &str| {
            world.disk(member).under(prefix).any(|(_, bytes)| bytes == record.bytes())
        };
        match &*record {
            Message::Version(version) => {
                assert_eq!(
                    *self.ids.entry(version.number).or_insert(version.id()),
                    version.id(),
                    "two hashes for one number"
                );
                assert!(
                    on_disk("record/version") || on_disk("archive/"),
                    "a version was announced before it was on disk"
                );
            }
            Message::Call(call) => {
                let held = stored(world, member, "record/call");
                assert!(
                    held.is_some_and(
                        |held| matches!(&*held, Message::Call(held) if held.serial >= call.serial)
                    ),
                    "a call was sent before it was on disk"
                );
            }
            Message::Summary(summary) => {
                assert!(
                    on_disk("record/summary/"),
                    "a summary was announced before it was on disk"
                );
                for offer in summary.offers.iter().filter(|offer| !self.lies.contains(offer)) {
                    assert_eq!(
                        *self.decided.entry(*offer).or_insert(summary.round),
                        summary.round,
                        "an offer counted twice"
                    );
                    assert!(
                        self.offers[offer]
                            .iter()
                            .all(|id| summary.outcomes.iter().any(|outcome| outcome.id == *id)),
                        "an adaptation got no outcome"
                    );
                }
            }
            Message::Offer(offer) => {
                assert!(on_disk("outbox/"), "an offer was sent before it was on disk");
                self.offers.insert(
                    record.digest(),
                    offer.adaptations().map(protocol::Adaptation::id).collect(),
                );
            }
            Message::Receipt(offer)
                if !self.lies.contains(offer) && !self.offers[offer].is_empty() =>
            {
                let mut summaries = world
                    .disk(0)
                    .under("record/summary/")
                    .filter_map(|(key, _)| stored(world, 0, key));
                let is_kept = world.disk(0).0.contains_key(&format!("pending/{offer}"))
                    || summaries.any(|record| matches!(&*record, Message::Summary(summary) if summary.offers.contains(offer)));
                assert!(is_kept, "an offer was acknowledged before it was on disk");
                self.acknowledged.insert(*offer);
            }
            _ => {}
        }
    }

    pub fn observe(&mut self, world: &World, Observation { member, sent }: Observation) {
        // A large record travels in chunks, so it is read where its author keeps it.
        let own = world
            .disk(member)
            .under(if member == 0 { "record/" } else { "outbox/" })
            .filter(|(_, record)| record.len() > 16_000);
        let large = own.map(|(_, record)| protocol::frame_of(record.clone()));
        large.chain(sent).for_each(|frame| self.frame(world, member, &frame));
        let keys = world.disk(member).0.keys().filter(|key| !key.starts_with("journal/"));
        assert!(keys.count() < 300, "a store grows without bound");
        if let Some(node) = world.node(member).filter(|node| node.follows_network()) {
            let (version, overlay) = (node.history().version(), node.overlay());
            assert!(
                version.number
                    >= std::mem::replace(self.installed.entry(member).or_default(), version.number),
                "a version went down"
            );
            assert_eq!(
                self.ids.get(&version.number),
                Some(&version.id()),
                "an installed version was never signed"
            );
            let signed = version
                .entries
                .iter()
                .map(Entry::id)
                .filter(|id| !overlay.left_out.contains_key(id));
            let expected: BTreeSet<_> =
                signed.chain(overlay.locals().map(|local| local.entry.id())).collect();
            assert_eq!(
                node.entries().iter().map(Entry::id).collect::<BTreeSet<_>>(),
                expected,
                "the files are not version plus overlay"
            );
        }
    }

    pub fn watch_deadline(&mut self, world: &World) {
        let open = world.aggregator().and_then(|aggregator| {
            Some((aggregator.replica().call()?, aggregator.overview(protocol::Time(0)).phase))
        });
        self.open_since = open.filter(|(_, phase)| *phase != "closed").map(|(call, _)| {
            match (&call.ask, self.open_since) {
                (protocol::Ask::Offers, since)
                    if since.is_none_or(|(serial, _)| serial != call.serial) =>
                {
                    (call.serial, world.elapsed())
                }
                (_, since) => since.unwrap_or((call.serial, world.elapsed())),
            }
        });
        let late = self.open_since.is_some_and(|(_, since)| {
            world.elapsed()
                > since + world.network.settings.deadline + self.slack + Duration::from_millis(50)
        });
        assert!(!late, "a round outlived its deadline");
    }

    /// Forgets what a member has lost by going back to a backup.
    pub fn note_restore(&mut self, member: usize) {
        self.installed.remove(&member);
        self.acknowledged.retain(|_| member != 0);
    }

    pub fn owes_no_outcome(&self) -> bool {
        self.acknowledged.iter().all(|offer| self.decided.contains_key(offer))
    }
}
