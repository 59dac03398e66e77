//! Who may say what to a replica, and what it answers.

use std::sync::Arc;

use super::*;
use crate::{
    Adaptation, AdaptationId, Board, Digest, Edit, File, Harness, HarnessPath, Identity, Join,
    Kind, Member, Offered, Profile, Remark, Report, Roster, Stored, Succession, Version,
    WaveReport, Withdrawn, frame_of,
};

const HUB: u8 = 0;
const A: u8 = 1;
const B: u8 = 2;
const STRANGER: u8 = 3;
const NEW_KEY: u8 = 4;

fn key(who: u8) -> Identity {
    Identity::from_secret([who; 32])
}

fn signed(who: u8, message: Message) -> Verified<Message> {
    Verified::sign(message, &key(who), key(HUB).id().network())
}

/// It holds the roster, and is connected to all the others.
fn replica(me: u8) -> Replica {
    let member = |who: u8| (key(who).id(), Member { team: format!("team{who}"), address: None });
    let roster = Roster { members: [A, B].map(member).into(), ..Roster::founded_by(key(HUB).id()) };
    let mut replica = Replica::load(key(me), key(HUB).id().network(), &Stored::default()).unwrap();
    for other in (HUB..=STRANGER).filter(|other| *other != me) {
        replica.connected(Time(0), key(other).id(), &mut Effects::<()>::default());
    }
    let roster = signed(HUB, Message::Roster(Arc::new(roster)));
    replica.records.admit(&roster, replica.network, &mut Effects::<()>::default()).unwrap();
    replica
}

fn harness_with(text: &str) -> Arc<Harness> {
    Arc::new(Harness::from_iter([(HarnessPath::new("a.md").unwrap(), File::from_text(text))]))
}

/// A replica's roster, after each of these keys has handed over to the next.
fn handed_on(replica: &Replica, steps: &[(u8, u8)]) -> Message {
    let successions = steps.iter().map(|(old, new)| Succession::new(&key(*old), key(*new).id()));
    let roster = Roster::clone(replica.roster().unwrap());
    Message::Roster(Arc::new(Roster { successions: successions.collect(), ..roster }))
}

fn takes(replica: &mut Replica, from: u8, signer: u8, message: Message) -> bool {
    let (frame, mut out) =
        (frame_of(signed(signer, message).bytes().clone()), Effects::<()>::default());
    replica.receive(Time(0), key(from).id(), Via::Direct, &frame, &mut out).is_some()
}

fn answers(replica: &mut Replica, from: u8, frame: &Bytes) -> Vec<Bytes> {
    answers_at(Time(0), replica, from, frame)
}

fn answers_at(now: Time, replica: &mut Replica, from: u8, frame: &Bytes) -> Vec<Bytes> {
    let mut out = Effects::<()>::default();
    replica.receive(now, key(from).id(), Via::Direct, frame, &mut out);
    let sent = |effect| if let Effect::Send(_, frame) = effect { Some(frame) } else { None };
    out.then.into_iter().filter_map(sent).collect()
}

#[test]
fn a_stranger_is_served_no_part_of_a_large_record() {
    let base = signed(HUB, Message::Base(harness_with(&"a".repeat(MAX_WHOLE))));
    let mut hub = replica(HUB);
    hub.announce(&base, None, &mut Effects::<()>::default());
    let want = Frame::Want { digest: base.digest(), offset: 0 }.encode();
    assert_eq!([A, STRANGER].map(|from| answers(&mut hub, from, &want).len()), [1, 0]);
}

#[test]
fn a_report_counts_only_from_the_node_that_signed_it() {
    let (name, noisy) = (Digest::of(b"trial"), false);
    let sums = WaveReport { trial: name, finished: 1, noisy, slices: Vec::new() };
    for report in [
        Message::Report(Arc::new(Report { call: name, noisy, answers: Vec::new() })),
        Message::WaveReport(Arc::new(sums)),
        Message::Profile(Profile::default()),
    ] {
        let counts = |(from, signer)| takes(&mut replica(HUB), from, signer, report.clone());
        assert_eq!([(A, A), (B, A), (STRANGER, STRANGER)].map(counts), [true, false, false]);
    }
}

#[test]
fn a_list_of_reverts_counts_only_if_the_aggregator_signed_it_and_a_member_brings_it() {
    let list = Arc::new(Withdrawn { version: 1, adaptations: Default::default() });
    let counts =
        |(from, signer)| takes(&mut replica(HUB), from, signer, Message::Withdrawn(list.clone()));
    assert_eq!([(A, HUB), (A, A), (STRANGER, HUB)].map(counts), [true, false, false]);
}

#[test]
fn a_hello_brings_two_hashes_for_one_number_to_light() {
    let [mut a, mut b] = [A, B].map(|me| {
        let (mut replica, version) = (replica(me), Version::first(Digest::of(&[me])));
        assert!(takes(&mut replica, HUB, HUB, Message::Version(Arc::new(version))));
        replica
    });
    let hello = frame_of(signed(A, Message::Hello(a.records.hello())).bytes().clone());
    for frame in answers(&mut b, A, &hello) {
        answers(&mut a, B, &frame);
    }
    assert!(a.fork().is_some());
}

/// Versions 0 to 3 of a history that `name` tells from others.
fn history(name: u8) -> Vec<Message> {
    let first = Version::first(Digest::of(&[name]));
    std::iter::successors(Some(first), |last| Some(last.next(last.base, Vec::new())))
        .map(|version| Message::Version(Arc::new(version)))
        .take(4)
        .collect()
}

#[test]
fn a_member_far_behind_on_another_history_is_not_moved_and_halts_the_others() {
    for (name, forked) in [(B, false), (A, true)] {
        let (mut a, mut b) = (replica(A), replica(B));
        assert!(takes(&mut a, HUB, HUB, history(name).remove(0)));
        history(B).into_iter().for_each(|version| assert!(takes(&mut b, HUB, HUB, version)));
        for now in [Time(0), Time(1), Time(0) + DOUBT] {
            let hello = frame_of(signed(A, Message::Hello(a.hello())).bytes().clone());
            for frame in answers_at(now, &mut b, A, &hello) {
                for reply in answers_at(now, &mut a, B, &frame) {
                    answers_at(now, &mut b, A, &reply);
                }
            }
        }
        let reached = a.version().unwrap().number;
        assert_eq!((b.fork().is_some(), reached), (forked, if forked { 0 } else { 3 }));
    }
}

#[test]
fn a_member_one_version_behind_on_another_history_halts_too() {
    let (mut a, mut b) = (replica(A), replica(B));
    assert!(takes(&mut a, HUB, HUB, history(A).remove(2)));
    history(B).into_iter().for_each(|version| assert!(takes(&mut b, HUB, HUB, version)));
    let hello = frame_of(signed(A, Message::Hello(a.hello())).bytes().clone());
    for frame in answers(&mut b, A, &hello) {
        answers(&mut a, B, &frame);
    }
    assert!(a.fork().is_some());
}

#[test]
fn a_member_that_cannot_prove_another_history_is_served_after_all() {
    let (mut a, mut b) = (replica(A), replica(B));
    history(B).into_iter().for_each(|version| assert!(takes(&mut b, HUB, HUB, version)));
    let version = Some((0, Version::first(Digest::of(b"of a retired key")).id()));
    let hello = signed(A, Message::Hello(Hello { version, ..a.hello() }));
    let is_served = [Time(0), Time(1), Time(0) + DOUBT].map(|now| {
        for frame in answers_at(now, &mut b, A, &frame_of(hello.bytes().clone())) {
            answers(&mut a, B, &frame);
        }
        a.version().is_some()
    });
    assert_eq!(is_served, [false, false, true]);
}

#[test]
fn an_offer_counts_only_if_a_member_brings_it() {
    let offer = Message::Offer(Arc::new(Offer { round: 1, sequence: 1, bundles: Vec::new() }));
    let counts = |from| takes(&mut replica(B), from, A, offer.clone());
    assert_eq!([A, HUB, STRANGER].map(counts), [true, true, false]);
    assert!(!takes(&mut replica(B), A, STRANGER, offer));
}

#[test]
fn connecting_again_renews_no_allowance() {
    let mut hub = replica(HUB);
    let hello = Message::Hello(hub.hello());
    assert!((0..1000).any(|_| !takes(&mut hub, A, A, hello.clone())));
    hub.disconnected(key(A).id());
    hub.connected(Time(0), key(A).id(), &mut Effects::<()>::default());
    assert_eq!([A, B].map(|who| takes(&mut hub, who, who, hello.clone())), [false, true]);
}

#[test]
fn a_stranger_may_only_ask_to_join_or_bring_a_roster() {
    let join = Message::Join(Join { secret: Digest::default(), address: None });
    assert!(takes(&mut replica(HUB), STRANGER, STRANGER, join));
    assert!(takes(&mut replica(B), STRANGER, NEW_KEY, handed_on(&replica(B), &[(HUB, NEW_KEY)])));

    let brings_version = |from| takes(&mut replica(B), from, HUB, history(A).remove(0));
    assert_eq!([A, STRANGER].map(brings_version), [true, false]);
    let fetches = |(from, length): (u8, usize)| {
        let have = Frame::Have { digest: Digest::default(), length: length as u32 };
        answers(&mut replica(HUB), from, &have.encode()).len()
    };
    let (large, huge) = (MAX_FRAME, 9 * MAX_FRAME);
    assert_eq!([(A, huge), (STRANGER, large), (STRANGER, huge)].map(fetches), [1, 1, 0]);
    let keeps_remark = |(from, signer)| {
        let (about, remark) = (AdaptationId(Digest::default()), Remark::Comment("No.".into()));
        let change = Board::default().draft(key(signer).id(), about, &remark).unwrap();
        let mut hub = replica(HUB);
        takes(&mut hub, from, signer, Message::Board(0, change));
        hub.board().count(key(signer).id())
    };
    assert_eq!([(B, A), (STRANGER, A), (B, STRANGER)].map(keeps_remark), [1, 0, 0]);
}

#[test]
fn a_stranger_may_send_only_a_few_frames() {
    let join = Message::Join(Join { secret: Digest::default(), address: None });
    let mut hub = replica(HUB);
    let taken = |who| (0..30).filter(|_| takes(&mut hub, who, who, join.clone())).count();
    assert_eq!([A, STRANGER].map(taken), [30, 20]);
}

#[test]
fn a_stranger_is_sent_nothing_unasked() {
    let (mut hub, mut out) = (replica(HUB), Effects::<()>::default());
    for peer in [A, STRANGER].map(|who| key(who).id()) {
        hub.introduce(peer, &mut out);
        hub.greet(peer, &mut out);
    }
    hub.announce(&signed(HUB, Message::Base(harness_with(&"a".repeat(MAX_WHOLE)))), None, &mut out);
    let is_sent_to = |who| {
        out.then.iter().any(|effect| matches!(effect, Effect::Send(to, _) if *to == key(who).id()))
    };
    assert_eq!([A, STRANGER].map(is_sent_to), [true, false]);
}

#[test]
fn a_retired_keys_version_counts_only_if_a_member_brings_it() {
    let mut hub = replica(NEW_KEY);
    assert!(takes(&mut hub, A, NEW_KEY, handed_on(&replica(A), &[(HUB, NEW_KEY)])));
    let counts = |from| takes(&mut hub, from, HUB, history(A).remove(0));
    assert_eq!([A, STRANGER].map(counts), [true, false]);
}

#[test]
fn only_the_current_key_can_hand_the_network_on() {
    let mut b = replica(B);
    let mut follows = |steps: &[(u8, u8)]| {
        takes(&mut b, A, steps[steps.len() - 1].1, handed_on(&replica(A), steps))
    };
    assert!(!follows(&[(A, A)]), "the aggregator has not signed it");
    assert!(follows(&[(HUB, NEW_KEY)]));
    assert!(!follows(&[(HUB, STRANGER), (STRANGER, A)]), "that key is retired");
    assert!(follows(&[(HUB, NEW_KEY), (NEW_KEY, A)]));
}

#[test]
fn a_base_counts_only_if_the_signed_version_names_it() {
    let (mut b, [other, named]) = (replica(B), ["other", "named"].map(harness_with));
    assert!(takes(&mut b, A, HUB, Message::Version(Arc::new(Version::first(named.digest())))));
    let counts = |base| takes(&mut b, A, A, Message::Base(base));
    assert_eq!([other, named].map(counts), [false, true]);
}

#[test]
fn a_receipt_counts_only_from_the_aggregator() {
    let counts = |who| takes(&mut replica(B), who, who, Message::Receipt(Digest::default()));
    assert_eq!([HUB, A].map(counts), [true, false]);
}

#[test]
fn an_offer_past_its_size_does_not_count() {
    let counts = |bundles: usize| {
        let (path, text) = (HarnessPath::new("a.md").unwrap(), "a".repeat(Offer::MAX_BYTES / 10));
        let edits = vec![Edit::AddBlock { path, after: None, text }];
        let adaptation = Adaptation::new(Kind::Rule, edits, Default::default());
        let bundles = vec![Offered::new(vec![adaptation], Default::default()); bundles];
        let offer = signed(A, Message::Offer(Arc::new(Offer { round: 1, sequence: 1, bundles })));
        // As it comes once its chunks have been fetched.
        let mut out = Effects::<()>::default();
        replica(HUB).dispatch(Time(0), key(A).id(), Via::Direct, offer, &mut out).is_ok()
    };
    assert_eq!([9, 10].map(counts), [true, false]);
}

#[test]
fn a_record_with_a_part_past_its_limit_does_not_count() {
    let counts = |length| {
        let join = Join { secret: Digest::default(), address: Some("a".repeat(length)) };
        takes(&mut replica(HUB), A, A, Message::Join(join))
    };
    assert_eq!([300, 301].map(counts), [true, false]);
}
