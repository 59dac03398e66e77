//! The network's promises, under seeded loss, delay, duplication, partitions, skew and crashes.
//! A failure names its seed, and that seed replays exactly.

mod rig;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use aggregator::Amendment;
use evolvenet_sim::{Faults, Observation, World};
use protocol::{Digest, Entry, Message, Verified, VersionId};

const FAULTS: Faults = Faults {
    loss: 0.1,
    duplication: 0.1,
    delay: Duration::from_millis(800),
    crash: 0.04,
    partition: 0.02,
    skew: Duration::from_secs(7200),
    until: Some(Duration::from_secs(150)),
};
/// What each team's tasks are about. A network has the first three to ten.
const TEAMS: [(&str, &[&str]); 10] = [
    ("a", &["ant", "ape", "asp"]),
    ("b", &["bat", "bee", "ant"]),
    ("c", &["cat", "cod", "cow"]),
    ("d", &["doe", "bee"]),
    ("e", &["eel"]),
    ("f", &["fox", "fly"]),
    ("g", &["gnu", "eel"]),
    ("h", &["hen"]),
    ("i", &["ibis", "ant"]),
    ("j", &["jay"]),
];

/// Every other seed has three teams, which is quick. The rest have ten, nine, and so on down to four.
fn size(seed: u64) -> usize {
    if seed.is_multiple_of(2) { 3 } else { 10 - (seed / 2 % 7) as usize }
}

fn nodes(world: &World) -> std::ops::RangeInclusive<usize> {
    1..=world.network.participants.len()
}

#[derive(Default)]
struct Checker {
    ids: BTreeMap<u64, VersionId>,
    installed: [u64; TEAMS.len() + 1],
    /// The adaptations of each offer that was ever sent.
    offers: BTreeMap<Digest, Vec<protocol::AdaptationId>>,
    acknowledged: BTreeSet<Digest>,
    /// The round in which each offer got its outcomes.
    decided: BTreeMap<Digest, u64>,
    open_since: Option<(u64, Duration)>,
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
                for offer in &summary.offers {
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
            Message::Receipt(offer) if !self.offers[offer].is_empty() => {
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

    fn observe(&mut self, world: &World, Observation { member, sent }: Observation) {
        sent.iter().for_each(|frame| self.frame(world, member, frame));
        assert!(world.disk(member).0.len() < 300, "a store grows without bound");
        if let Some(node) = world.node(member).filter(|node| node.follows_network()) {
            let (version, overlay) = (node.history().version(), node.overlay());
            assert!(
                version.number >= std::mem::replace(&mut self.installed[member], version.number),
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

    fn watch_deadline(&mut self, world: &World) {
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
            world.elapsed() > since + world.network.settings.deadline + Duration::from_millis(50)
        });
        assert!(!late, "a round outlived its deadline");
    }

    fn has_converged(&self, world: &World, reverted: Option<&str>) -> bool {
        let Some(hash) = world.aggregator().map(|aggregator| aggregator.version().hash()) else {
            return false;
        };
        let is_settled = |node: &node::Node| {
            node.history().version().hash() == hash
                && node.overlay().locals().next().is_none()
                && node.overlay().left_out.is_empty()
        };
        nodes(world).all(|member| world.node(member).is_some_and(is_settled))
            && self.acknowledged.iter().all(|offer| self.decided.contains_key(offer))
            && TEAMS[..world.network.participants.len()]
                .iter()
                .flat_map(|(_, topics)| *topics)
                .filter(|topic| Some(**topic) != reverted)
                .all(|topic| nodes(world).all(|member| rig::uses(world, member, topic, topic)))
    }
}

fn describe(world: &World) -> String {
    let line = |node: &node::Node| {
        let (version, overlay) = (node.history().version().number, node.overlay());
        let topics: Vec<_> = node
            .entries()
            .iter()
            .map(|entry| (entry.adaptation.edits()[0].added(), &entry.scope))
            .collect();
        let locals: Vec<_> = overlay.locals().map(|local| &local.sharing).collect();
        let round = node.membership().unwrap().settled;
        format!("round {round}, version {version}: {topics:?} {locals:?} {:?}\n", overlay.left_out)
    };
    nodes(world).filter_map(|member| world.node(member)).map(line).collect()
}

fn run(seed: u64) -> Digest {
    let teams = TEAMS[..size(seed)].iter().map(|(team, topics)| rig::learner(team, topics));
    let mut world = World::new(rig::network(teams.collect()), FAULTS, seed).unwrap();
    let (mut checker, mut reverted) = (Checker::default(), None);
    let mut next_look = FAULTS.until.unwrap();
    loop {
        if world.elapsed() >= next_look {
            if checker.has_converged(&world, reverted.as_deref()) {
                break;
            }
            next_look += Duration::from_secs(5);
        }
        for observation in world.step().unwrap() {
            checker.observe(&world, observation);
        }
        checker.watch_deadline(&world);
        // On every third seed the operator reverts something on the way.
        let newest = world.aggregator().and_then(|aggregator| {
            aggregator
                .version()
                .entries
                .iter()
                .find(|e| e.adaptation.edits()[0].added().starts_with('c'))
                .cloned()
        });
        if let Some(entry) = newest.filter(|_| {
            seed.is_multiple_of(3) && reverted.is_none() && world.elapsed().as_secs() > 60
        }) {
            reverted = Some(entry.adaptation.edits()[0].added().trim().to_owned());
            world.operate(|aggregator, _, out| {
                aggregator.order(Amendment::Revert(entry.id()), out).unwrap()
            });
        }
        assert!(
            world.elapsed() < Duration::from_secs(900),
            "seed {seed} did not converge once the faults had stopped:\n{}",
            describe(&world)
        );
    }
    Digest::of(format!("{:?} {:?}", world.disk(0), world.elapsed()).as_bytes())
}

#[test]
fn the_promises_hold_under_faults() {
    let failed = |seed: &u64| std::panic::catch_unwind(|| run(*seed)).is_err();
    let half = |parity| {
        rig::seeds(8)
            .filter(|seed| seed / 2 % 2 == parity)
            .filter(failed)
            .take(5)
            .collect::<Vec<_>>()
    };
    let failures = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        [half(0), odd.join().unwrap()].concat()
    });
    assert_eq!(failures, [0; 0], "these seeds fail");
}

/// Here a node meets the aggregator again with several offers waiting.
#[test]
fn offers_made_during_a_long_partition_all_get_outcomes() {
    run(90);
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run(13), run(13));
}
