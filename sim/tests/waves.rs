//! A network's joint trial, with noisy agents and small budgets.

mod rig;

use std::time::Duration;

use evolvenet_sim::{Network, Participant, World};
use node::{
    agent::Request,
    evolver::{Brief, Proposal},
};
use protocol::{Estimated, Hasher};
use rig::*;

/// A team whose agent is right by chance: more often with the line `good`, and less often with `bad`.
fn noisy(team: &'static str, lines: &'static [&'static str], rollouts: u64) -> Participant {
    let agent = move |request: &Request| {
        let has = |line| u64::from(has_line(&request.harness.harness, line));
        let lot = Hasher::new(team).number(request.seed).finish().number() % 100;
        lot < 40 + 35 * has("good") - 30 * has("bad")
    };
    let evolver = move |brief: &Brief| {
        let turn = brief.state.as_u64().unwrap_or(0) as usize;
        let edits = lines.get(turn).map(|line| add_line("notes.md", line)).into_iter().collect();
        Proposal { edits, state: Some((turn + 1).into()), ..Proposal::default() }
    };
    let mut member = member(team, &["any"], 20, Scripted(agent, false), Proposing(evolver));
    member.settings.budget = node::Budget { rollouts, ..node::Budget::default() };
    member
}

fn three_noisy_teams(rollouts: u64) -> Network {
    let mut network = network(vec![
        noisy("a", &["good", "idle"], rollouts),
        noisy("b", &["bad", "vain"], rollouts),
        noisy("c", &[], rollouts),
    ]);
    network.settings.rounds = Some(1);
    network
}

fn has_closed(world: &World) -> bool {
    world.aggregator().is_some_and(|hub| hub.replica().last_round() == 1)
}

fn estimated(world: &World, line: &str) -> Estimated {
    let hub = world.aggregator().unwrap();
    let version = hub.version();
    let adds = |entry: &&protocol::Entry| entry.adaptation.edits()[0].added().trim() == line;
    let id = version.entries.iter().find(adds).unwrap().id();
    let factors = &hub.replica().estimates().next_back().unwrap().factors;
    factors.iter().find(|factor| factor.adaptations == [id]).unwrap().clone()
}

#[test]
fn every_team_installs_what_the_network_proved_within_its_budget() {
    let mut world = calm(three_noisy_teams(300));
    settle(&mut world, 1);
    for member in 1..=3 {
        assert!(uses(&world, member, "any", "good") && !uses(&world, member, "any", "bad"));
        assert!(world.node(member).unwrap().meter() <= 300);
    }
    let Estimated { overall, teams, .. } = estimated(&world, "good");
    assert!(overall.low > 0.0 && overall.high < 0.6, "{overall}");
    assert!(["b", "c"].iter().all(|team| teams[*team].pairs > 0 && teams[*team].mean > 0.1));
}

#[test]
fn a_wave_that_a_deadline_cuts_short_still_counts() {
    let pairs_of_c = |rollout_time| {
        let mut network = three_noisy_teams(300);
        network.participants[2].rollout_time = Duration::from_millis(rollout_time);
        let mut world = calm(network);
        run_until(&mut world, has_closed);
        estimated(&world, "good").teams["c"].pairs
    };
    let (slow, fast) = (pairs_of_c(400), pairs_of_c(1));
    assert!(slow > 0 && slow < fast, "{slow} and {fast}");
}

#[test]
fn deadlines_follow_the_plans_of_teams_whose_round_takes_hours() {
    let mut network = three_noisy_teams(120);
    network.settings =
        aggregator::Settings { follows_plans: true, rounds: Some(1), ..Default::default() };
    for member in &mut network.participants {
        member.rollout_time = Duration::from_secs(120);
        (member.settings.timeout, member.settings.jobs) = (Duration::from_secs(300), 1);
    }
    let mut world = calm(network);
    while !has_closed(&world) {
        world.step().unwrap();
    }
    assert!(world.elapsed() > Duration::from_secs(2 * 3600));
    assert_eq!(estimated(&world, "good").teams.len(), 3);
}

#[test]
fn a_line_that_several_teams_propose_appears_once() {
    let author = |team, own: &'static str| {
        let propose = move |_: &Brief| Proposal {
            edits: vec![add_line("notes.md", &format!("ant\n{own}"))],
            ..Proposal::default()
        };
        member(team, &["ant", own], 6, Scripted(knows_topic, true), Proposing(propose))
    };
    let mut world = calm(network(vec![author("a", "asp"), author("b", "bee")]));
    settle(&mut world, 1);
    for member in [1, 2] {
        let node = world.node(member).unwrap();
        let harness = node.current().resolve(node.tags());
        let mut lines: Vec<_> = harness.harness.text("notes.md").unwrap().lines().collect();
        lines.sort();
        assert_eq!(lines, ["# Notes", "ant", "asp", "bee"]);
    }
}
