//! What members cannot do to each other, and what happens when one is away.

mod rig;

use std::{sync::Arc, time::Duration};

use aggregator::Schedule;
use evolvenet_sim::World;
use node::evolver::{Brief, Proposal};
use protocol::{
    Adaptation, Effect, Event, Evidence, Identity, Kind, Machine, Message, Offer, Offered, Time,
    Verified, Version, Via, frame_of,
};
use rig::*;

const LONG: Duration = Duration::from_secs(100_000);
const TOPICS: [&str; 10] = ["ant", "bee", "cat", "doe", "eel", "fox", "gnu", "hen", "ibis", "jay"];

fn at_rest() -> World {
    let mut network = three_teams();
    network.settings.schedule = Schedule::OnDemand;
    let mut world = calm(network);
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    run_for(&mut world, 1);
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    settle(&mut world, 1);
    run_for(&mut world, 5);
    world
}

fn signed(world: &World, key: &Identity, message: Message) -> bytes::Bytes {
    Verified::sign(message, key, world.network.identity.id().network()).bytes().clone()
}

fn offer(sequence: u64, line: &str) -> Message {
    let adaptation =
        Adaptation::new(Kind::Rule, vec![add_line("notes.md", line).1], Default::default());
    Message::Offer(Arc::new(Offer {
        round: 9,
        sequence,
        bundles: vec![Offered::new(vec![adaptation], Evidence::default())],
    }))
}

fn rival(version: &Version) -> Message {
    Message::Version(Arc::new(Version { entries: Vec::new(), ..version.clone() }))
}

#[test]
fn forged_replayed_oversized_and_foreign_input_changes_nothing() {
    let mut world = at_rest();
    let (hub, a, stranger) = (
        world.network.identity.clone(),
        world.network.participants[0].identity.clone(),
        Identity::from_secret([9; 32]),
    );
    let current = world.aggregator().unwrap().version();
    let next = Message::Version(Arc::new(current.next(current.base, Vec::new())));
    let mut tampered = signed(&world, &hub, next.clone()).to_vec();
    tampered[80] ^= 1;
    let records = [
        signed(&world, &a, next.clone()),
        signed(&world, &stranger, next.clone()),
        Verified::sign(next, &hub, stranger.id().network()).bytes().clone(),
        tampered.into(),
        signed(&world, &hub, Message::Version(Arc::new(Version::first(current.base)))),
        signed(&world, &stranger, offer(u64::MAX, "not a member")),
        signed(&world, &a, offer(u64::MAX, &"oversized ".repeat(40_000))),
        signed(
            &world,
            &a,
            Message::Roster(Arc::new(protocol::Roster {
                serial: 99,
                ..protocol::Roster::founded_by(a.id())
            })),
        ),
    ];
    let before = [0, 2].map(|member| world.disk(member).clone());
    for record in records {
        world.inject(1, 0, frame_of(record.clone()));
        world.inject(1, 2, frame_of(record));
    }
    // An offer counts only from its author.
    world.inject(2, 0, frame_of(signed(&world, &a, offer(u64::MAX, "passed on"))));
    run_for(&mut world, 5);
    assert!([0, 2].map(|member| world.disk(member).clone()) == before);
    // The same route does take a genuine offer.
    world.inject(1, 0, frame_of(signed(&world, &a, offer(u64::MAX, "genuine"))));
    run_for(&mut world, 1);
    assert_eq!(world.disk(0).under("pending/").count(), 1);
    // Once it has its outcome, it cannot be played again.
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    settle(&mut world, 2);
    world.inject(1, 0, frame_of(signed(&world, &a, offer(u64::MAX, "genuine"))));
    run_for(&mut world, 1);
    assert_eq!(world.disk(0).under("pending/").count(), 0);
}

#[test]
fn a_revoked_member_changes_nothing_and_learns_nothing() {
    let mut world = at_rest();
    world.crash(1, LONG, None);
    world.operate(|aggregator, _, out| aggregator.revoke("a", out).unwrap());
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    run_for(&mut world, 30);
    assert_eq!(world.aggregator().unwrap().version().number, 2);
    world.crash(1, Duration::ZERO, None);
    let refusal = std::iter::repeat_with(|| world.step())
        .take(10_000)
        .find_map(Result::err)
        .expect("it is told that it is out");
    assert!(refusal.to_string().contains("revoked"), "{refusal}");
    let a = world.network.participants[0].identity.clone();
    world.inject(1, 0, frame_of(signed(&world, &a, offer(u64::MAX, "revoked"))));
    let end = world.elapsed() + Duration::from_secs(30);
    while world.elapsed() < end {
        let _ = world.step();
    }
    assert_eq!(world.disk(0).under("pending/").count(), 0);
    assert_eq!(world.node(1).unwrap().replica().unwrap().version().unwrap().number, 1);
}

#[test]
fn a_node_is_refused_only_by_the_aggregator_and_only_for_its_last_request() {
    let mut world = at_rest();
    let [a, b] = [0, 1].map(|at| &world.network.participants[at]);
    let secret = world.node(1).unwrap().membership().unwrap().secret;
    let join = Message::Join(protocol::Join { secret, address: a.settings.address.clone() });
    let join = Verified::sign(join, &a.identity, world.network.identity.id().network()).digest();
    let (b, hub) = (b.identity.clone(), world.network.identity.clone());
    let is_refused = |(from, key, request)| {
        let refusal = signed(&world, key, Message::Refusal(request, "go away".into()));
        world.inject(from, 1, frame_of(refusal));
        (0..100).any(|_| world.step().is_err())
    };
    let refusals = [(2, &b, join), (0, &hub, Default::default()), (0, &hub, join)];
    assert_eq!(refusals.map(is_refused), [false, false, true]);
}

#[test]
fn a_flooding_member_is_limited_and_the_others_go_on() {
    let mut world = at_rest();
    let a = world.network.participants[0].identity.clone();
    let hello = frame_of(signed(&world, &a, Message::Hello(Default::default())));
    (0..1000).for_each(|_| world.inject(1, 0, hello.clone()));
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    settle(&mut world, 2);
    assert!(world.aggregator().unwrap().replica().refused > 850);
}

#[test]
fn a_member_that_claims_to_hold_a_newer_version_delays_one_release_at_most() {
    let mut world = calm(three_teams());
    settle(&mut world, 1);
    // In place of its node, which would also tell the truth now and then.
    world.crash(1, LONG, None);
    run_for(&mut world, 2);
    let (from, id) =
        (world.network.participants[0].identity.id(), world.aggregator().unwrap().version().id());
    world.operate(|hub, now, out| *out = hub.handle(now, Event::Connected(from)));
    let hello =
        Message::Hello(protocol::Hello { version: Some((u64::MAX, id)), ..Default::default() });
    let lie = frame_of(signed(&world, &world.network.participants[0].identity, hello));
    let modest = Message::Hello(Default::default());
    let modest = frame_of(signed(&world, &world.network.participants[0].identity, modest));
    for second in 0..600 {
        // To take the claim back and make it again earns no second wait.
        if second % 20 == 19 {
            let event = Event::Received { from, via: Via::Direct, frame: modest.clone() };
            world.operate(|hub, now, out| *out = hub.handle(now, event));
        }
        let event = Event::Received { from, via: Via::Direct, frame: lie.clone() };
        world.operate(|hub, now, out| *out = hub.handle(now, event));
        run_for(&mut world, 1);
    }
    assert!(["cat", "cod", "cow"].iter().all(|topic| uses(&world, 2, topic, topic)));
}

#[test]
fn a_member_that_stays_connected_and_silent_holds_a_round_only_to_its_deadline() {
    let mut world = at_rest();
    world.crash(1, LONG, None);
    run_for(&mut world, 2);
    let silent = world.network.participants[0].identity.id();
    world.operate(|hub, now, out| *out = hub.handle(now, Event::Connected(silent)));
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    let deadline = world.network.settings.deadline.as_secs();
    let rounds = [deadline / 4, deadline].map(|seconds| {
        // Step by step, since an aggregator that is overdue asks to be woken at once.
        let end = world.elapsed() + Duration::from_secs(seconds);
        assert!((0..100_000).any(|_| world.step().is_ok() && world.elapsed() >= end));
        world.aggregator().unwrap().replica().last_round()
    });
    assert_eq!(rounds, [1, 2]);
}

#[test]
fn a_clock_that_is_set_back_does_not_put_off_the_next_round() {
    let mut network = three_teams();
    network.settings.schedule = Schedule::Every(Duration::from_secs(20));
    let mut world = calm(network);
    run_for(&mut world, 1);
    world.move_clock(0, 86_400_000);
    for (round, restarts) in [(2, false), (4, true)] {
        settle(&mut world, round);
        match restarts {
            true => world.crash(0, Duration::ZERO, None),
            false => world.move_clock(0, -3_600_000),
        }
    }
    settle(&mut world, 6);
}

#[test]
fn a_revert_outlasts_the_restore_of_an_older_backup() {
    let mut world = at_rest();
    let (backup, id) =
        (world.disk(0).clone(), world.aggregator().unwrap().version().entries[0].id());
    world.operate(|aggregator, _, out| {
        aggregator.order(aggregator::Amendment::Revert(id), out).unwrap()
    });
    run_for(&mut world, 30);
    world.crash(0, Duration::ZERO, Some(backup));
    run_for(&mut world, 30);
    assert!(world.aggregator().unwrap().withdrawn().contains(&id));
}

#[test]
fn a_second_hash_for_one_number_halts_every_member() {
    let mut world = at_rest();
    let second =
        signed(&world, &world.network.identity, rival(&world.aggregator().unwrap().version()));
    world.inject(0, 1, frame_of(second));
    run_for(&mut world, 20);
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    run_for(&mut world, 60);
    assert_eq!(world.aggregator().unwrap().replica().call().unwrap().round, 1, "none has opened");
    // Whoever else holds the key goes on signing.
    let current = world.aggregator().unwrap().version();
    let next = Message::Version(Arc::new(current.next(current.base, Vec::new())));
    world.inject(0, 1, frame_of(signed(&world, &world.network.identity, next)));
    run_for(&mut world, 60);
    for node in (1..=3).map(|member| world.node(member).unwrap()) {
        assert!(node.replica().unwrap().fork().is_some());
        assert_eq!(node.history().version().number, 1);
    }
}

#[test]
fn an_aggregator_restored_from_a_backup_catches_up_before_it_signs() {
    let mut world = calm(three_teams());
    let backup = world.disk(0).clone();
    settle(&mut world, 2);
    let newest = world.node(1).unwrap().history().version();
    world.crash(0, Duration::from_secs(3), Some(backup));
    settle(&mut world, 5);
    assert_eq!(world.aggregator().unwrap().archived(newest.number).unwrap().0.id(), newest.id());
    assert!((1..=3).all(|member| world.node(member).unwrap().replica().unwrap().fork().is_none()));
}

#[test]
fn an_offer_that_was_decided_after_the_backup_cannot_be_played_again() {
    let mut world = at_rest();
    let (backup, a) = (world.disk(0).clone(), world.network.participants[0].identity.clone());
    let frame = frame_of(signed(&world, &a, offer(1000, "once")));
    let waiting_after_it = |world: &mut World| {
        world.inject(1, 0, frame.clone());
        run_for(world, 1);
        world.disk(0).under("pending/").count()
    };
    assert_eq!(waiting_after_it(&mut world), 1);
    world.operate(|aggregator, _, out| aggregator.request_round(out));
    settle(&mut world, 2);
    world.crash(0, Duration::ZERO, Some(backup));
    run_for(&mut world, 30);
    assert_eq!(waiting_after_it(&mut world), 0);
}

#[test]
fn a_node_restored_with_an_old_offer_in_its_outbox_goes_on_offering() {
    let mut world = calm(three_teams());
    run_until(&mut world, |world| world.disk(1).under("outbox/").count() > 0);
    let backup = world.disk(1).clone();
    settle(&mut world, 2);
    world.crash(1, Duration::ZERO, Some(backup));
    run_for(&mut world, 10);
    assert_eq!(world.disk(1).under("outbox/").count(), 0);
}

#[test]
fn peers_use_each_others_adaptations_while_the_aggregator_is_away() {
    let mut world = calm(network(vec![learner("a", &["ant", "ape", "asp"]), {
        member(
            "b",
            &["asp"],
            2,
            Scripted(knows_topic, true),
            Proposing(|_: &Brief| Proposal::default()),
        )
    }]));
    settle(&mut world, 1);
    world.crash(0, Duration::from_secs(400), None);
    assert!(!uses(&world, 2, "asp", "asp"));
    run_for(&mut world, 390);
    assert!(
        uses(&world, 2, "asp", "asp") && world.node(2).unwrap().history().version().number == 1
    );
    run_until(&mut world, |world| world.node(2).unwrap().overlay().locals().next().is_none());
    assert!(uses(&world, 2, "asp", "asp"));
}

#[test]
fn a_peers_offer_that_harms_is_not_used_while_the_aggregator_is_away() {
    let picky = |request: &node::agent::Request| !knows_topic(request);
    let idle = Proposing(|_: &Brief| Proposal::default());
    let b = member("b", &["asp"], 2, Scripted(picky, true), idle);
    let mut world = calm(network(vec![learner("a", &["ant", "ape", "asp"]), b]));
    settle(&mut world, 1);
    world.crash(0, Duration::from_secs(400), None);
    assert!(!uses(&world, 1, "asp", "asp"));
    run_for(&mut world, 390);
    assert!(uses(&world, 1, "asp", "asp") && !uses(&world, 2, "asp", "asp"));
}

#[test]
fn an_evolver_cannot_try_out_what_is_executable() {
    let tried = Arc::new(std::sync::Mutex::new(Vec::new()));
    let noted = tried.clone();
    let propose = move |brief: &Brief| {
        for line in ["ant", "!`make clean`"] {
            let mut harness = brief.harness.clone();
            harness.insert(notes(), protocol::File::from_text(format!("{line}\n")));
            let episodes = (brief.try_out)(&harness, &[&brief.failures[0].id]).unwrap();
            noted.lock().unwrap().push(episodes.is_some());
        }
        Proposal::default()
    };
    let a = member("a", &["ant"], 2, Scripted(knows_topic, true), Proposing(propose));
    settle(&mut calm(network(vec![a])), 1);
    assert_eq!(tried.lock().unwrap()[..2], [true, false]);
}

#[test]
fn one_member_has_four_offers_waiting_at_most_and_none_counts_twice() {
    let mut world = at_rest();
    let a = world.network.participants[0].identity.clone();
    let send = |world: &mut World, number: u64| {
        world.inject(1, 0, frame_of(signed(world, &a, offer(1000 + number, &number.to_string()))));
        run_for(world, 1);
    };
    (0..9).for_each(|number| send(&mut world, number));
    assert_eq!(world.disk(0).under("pending/").count(), 4);
    // An empty one takes no room, so its sender need not wait.
    let empty = protocol::Offer { round: 0, sequence: 987_654, bundles: Vec::new() };
    world.inject(1, 0, frame_of(signed(&world, &a, Message::Offer(Arc::new(empty)))));
    run_for(&mut world, 1);
    let is_noted = |last: &[u8]| String::from_utf8_lossy(last).contains("987654");
    assert!(world.disk(0).under("last-offer/").any(|(_, last)| is_noted(last)));
    // It is away until the summary with their outcomes has been forgotten.
    world.crash(1, LONG, None);
    for _ in 0..70 {
        world.operate(|aggregator, _, out| aggregator.request_round(out));
        run_for(&mut world, 30);
    }
    world.crash(1, Duration::ZERO, None);
    run_for(&mut world, 30);
    send(&mut world, 0);
    assert_eq!(world.disk(0).under("pending/").count(), 0);
}

#[test]
fn a_node_has_eight_offers_unacknowledged_at_most() {
    let mut a = learner("a", &TOPICS);
    a.settings.patience = Duration::from_secs(10);
    let mut world = calm(network(vec![a]));
    settle(&mut world, 1);
    world.crash(0, LONG, None);
    run_for(&mut world, 200);
    assert_eq!(world.disk(1).under("outbox/").count(), 8);
}

#[test]
fn a_node_keeps_only_the_last_eight_offers_of_a_peer() {
    let idle = |team| {
        let evolver = Proposing(|_: &Brief| Proposal::default());
        member(team, &TOPICS, 2, Scripted(knows_topic, true), evolver)
    };
    let mut world = calm(network(["a", "b"].map(idle).into()));
    // The two peers have dialled each other by then.
    run_for(&mut world, 5);
    let a = world.network.participants[0].identity.clone();
    for (sequence, topic) in (1000..).zip(TOPICS) {
        world.inject(1, 2, frame_of(signed(&world, &a, offer(sequence, topic))));
    }
    world.crash(0, LONG, None);
    run_for(&mut world, 390);
    let borrowed = TOPICS.into_iter().filter(|topic| uses(&world, 2, topic, topic));
    assert_eq!(Vec::from_iter(borrowed), TOPICS[2..]);
}

#[test]
fn a_node_dials_the_aggregator_and_four_peers() {
    let teams = TOPICS[..6].iter().map(|topic| learner(topic, &[topic]));
    let mut world = calm(network(teams.collect()));
    settle(&mut world, 1);
    let first = &world.network.participants[0];
    let (identity, settings) = (first.identity.clone(), first.settings.clone());
    let mut node =
        node::Node::load(identity, settings, Default::default(), world.disk(1), 0).unwrap();
    let peers =
        node.handle(Time(0), Event::Tick).then.into_iter().find_map(|effect| match effect {
            Effect::Peers { members, dial } => Some((members.len(), dial.len())),
            _ => None,
        });
    assert_eq!(peers, Some((1 + 5, 1 + 4)));
}

#[test]
fn a_quiet_network_spends_no_rollouts() {
    let mut world = calm(three_teams());
    settle(&mut world, 6);
    let meters = |world: &World| [1, 2, 3].map(|member| world.node(member).unwrap().meter());
    let before = meters(&world);
    settle(&mut world, 10);
    assert_eq!(meters(&world), before);
}

#[test]
fn a_daily_cap_outlasts_rounds_and_restarts_and_nothing_untested_is_used() {
    let mut network = three_teams();
    network.participants[2].settings.budget.per_day = Some(10);
    let mut world = calm(network);
    settle(&mut world, 2);
    world.crash(3, Duration::ZERO, None);
    settle(&mut world, 4);
    let capped = world.node(3).unwrap();
    assert!(capped.meter() <= 10 && capped.history().version().number > 0);
    assert!(
        capped.overlay().left_out.values().any(|why| *why == node::LeftOut::Untested)
            && !uses(&world, 3, "cat", "ant")
    );
}

#[test]
fn an_executable_change_is_never_run_before_its_approval() {
    const SHELL: &str = "!`make clean`";
    let propose = |_: &Brief| Proposal {
        edits: vec![add_line("notes.md", &format!("ant\n{SHELL}"))],
        ..Proposal::default()
    };
    let ran = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let seen = ran.clone();
    let watchful = move |request: &node::agent::Request| {
        seen.fetch_or(
            has_line(&request.harness.harness, SHELL),
            std::sync::atomic::Ordering::Relaxed,
        );
        knows_topic(request)
    };
    let mut author = member("a", &["ant"], 2, Scripted(knows_topic, true), Proposing(propose));
    author.settings.trust_evolver = true;
    let mut world = calm(network(vec![
        author,
        member(
            "b",
            &["ant"],
            2,
            Scripted(watchful, true),
            Proposing(|_: &Brief| Proposal::default()),
        ),
    ]));
    settle(&mut world, 2);
    let waiting = world.node(2).unwrap().approvals();
    assert!(
        uses(&world, 1, "ant", SHELL)
            && !uses(&world, 2, "ant", SHELL)
            && !ran.load(std::sync::atomic::Ordering::Relaxed)
    );
    world.command(2, |node, _| node.approve(waiting[0].adaptation.id()).unwrap());
    run_for(&mut world, 5);
    assert!(uses(&world, 2, "ant", SHELL) && ran.load(std::sync::atomic::Ordering::Relaxed));
}

#[test]
fn a_new_base_with_a_script_waits_for_the_owner() {
    let (mut world, mut next) = (at_rest(), base());
    next.insert(protocol::HarnessPath::new("run.sh").unwrap(), protocol::File::from_text("make\n"));
    world.operate(|aggregator, _, out| aggregator.order_base(next, out).unwrap());
    run_for(&mut world, 60);
    let (digest, _) = world.node(1).unwrap().unapproved_base().unwrap();
    assert!(!uses(&world, 1, "ant", "make"));
    world.command(1, |node, _| node.approve_base(digest));
    run_for(&mut world, 10);
    assert!(uses(&world, 1, "ant", "make") && !uses(&world, 2, "ant", "make"));
}

#[test]
fn a_harmful_offer_with_glowing_evidence_reaches_no_other_team() {
    let gullible = |request: &node::agent::Request| !has_line(&request.harness.harness, "poison");
    let idle = |team| {
        member(
            team,
            &["ant"],
            4,
            Scripted(gullible, true),
            Proposing(|_: &Brief| Proposal::default()),
        )
    };
    let mut world = calm(network(["a", "b", "c"].map(idle).into()));
    settle(&mut world, 1);
    let Message::Offer(mut lie) = offer(9, "poison") else { unreachable!() };
    let counts = protocol::Counts {
        tasks: 1000,
        fixed: 1000,
        score: 1000 * protocol::Counts::ONE,
        ..Default::default()
    };
    Arc::make_mut(&mut lie).bundles[0].evidence.slices =
        vec![protocol::Slice { tags: Default::default(), counts }];
    let id = lie.bundles[0].adaptations[0].id();
    world.inject(
        1,
        0,
        frame_of(signed(&world, &world.network.participants[0].identity, Message::Offer(lie))),
    );
    run_until(&mut world, |world| {
        assert!(!uses(world, 2, "ant", "poison") && !uses(world, 3, "ant", "poison"));
        let mut outcomes =
            world.aggregator().unwrap().replica().summaries().flat_map(|summary| &summary.outcomes);
        outcomes.any(|outcome| outcome.id == id)
    });
    let version = world.aggregator().unwrap().version();
    assert!(version.entry(id).is_none_or(|entry| !entry.scope.reaches("team", "b")));
}

#[test]
fn a_member_that_claims_to_need_days_does_not_get_them() {
    let mut network = three_teams();
    network.settings.follows_plans = true;
    for team in &mut network.participants {
        (team.settings.timeout, team.settings.budget.rollouts) = (Duration::from_millis(100), 500);
    }
    (network.participants[0].settings.timeout, network.participants[0].rollout_time) = (LONG, LONG);
    run_until(&mut calm(network), |world| {
        world.aggregator().is_some_and(|hub| hub.replica().last_round() >= 1)
    });
}
