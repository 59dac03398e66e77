//! One small network for all tests. A task asks about a topic, and the agent is right exactly if
//! the harness has a line with that topic.

// Each test file uses its own part of this.
#![allow(dead_code)]

use std::{sync::Arc, time::Duration};

use evolvenet_sim::{Faults, Network, Participant, World};
use node::{
    Agent, Evolver, Worker,
    agent::{Answer, Request},
    evolver::{Brief, Proposal},
    judge::{Matcher, Matching},
    tasks::{Case, Tasks},
    work::Fault,
};
use protocol::{
    Digest, Edit, File, Harness, HarnessPath, Kind, Message, TEAM, Tags, Task, Verified, record_in,
    text_of,
};

pub fn notes() -> HarnessPath {
    HarnessPath::new("notes.md").unwrap()
}

pub fn add_line(path: &str, line: &str) -> (Kind, Edit) {
    (
        Kind::Rule,
        Edit::AddBlock {
            path: HarnessPath::new(path).unwrap(),
            after: None,
            text: format!("{line}\n"),
        },
    )
}

pub fn base() -> Harness {
    ["notes.md", "more.md"]
        .map(|name| (HarnessPath::new(name).unwrap(), File::from_text("# Notes\n")))
        .into_iter()
        .collect()
}

pub fn has_line(harness: &Harness, line: &str) -> bool {
    harness
        .files()
        .filter_map(|(_, file)| file.text())
        .any(|text| text.lines().any(|known| known == line))
}

/// An agent that is right whenever a function of the request says so.
pub struct Scripted<F>(pub F, pub bool);

impl<F: Fn(&Request) -> bool + Send + Sync> Agent for Scripted<F> {
    fn fingerprint(&self) -> Digest {
        Digest::default()
    }

    fn is_deterministic(&self) -> bool {
        self.1
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        Ok(Answer { output: self.0(request).to_string(), ..Answer::default() })
    }
}

pub struct Proposing<F>(pub F);

impl<F: Fn(&Brief) -> Proposal + Send + Sync> Evolver for Proposing<F> {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        Ok(self.0(brief))
    }
}

pub fn topic(input: &serde_json::Value) -> String {
    text_of(input).split(' ').next().unwrap().to_owned()
}

pub fn knows_topic(request: &Request) -> bool {
    has_line(&request.harness.harness, &topic(request.input))
}

/// Learns one topic at a time.
pub fn learn_topic(brief: &Brief) -> Proposal {
    let turn = brief.state.as_u64().unwrap_or(0) as usize;
    let miss = &brief.failures[turn % brief.failures.len()];
    Proposal {
        edits: vec![add_line("notes.md", &topic(&miss.input))],
        state: Some((turn + 1).into()),
        ..Proposal::default()
    }
}

/// `each` tasks on every topic in every split, tagged with their topic.
pub fn tasks(team: &Tags, topics: &[&str], each: usize) -> Tasks {
    let split = |name: &str| {
        let task = |topic: &&str, n| Task {
            id: format!("{name}-{topic}-{n}"),
            input: format!("{topic} {name}{n}").into(),
            expected: "true".into(),
            tags: [("topic".into(), topic.to_string())].into(),
            ..Task::default()
        };
        (0..each)
            .flat_map(|n| topics.iter().map(move |topic| Case::new(task(topic, n), team)))
            .collect()
    };
    Tasks { visible: split("v"), hidden: split("h"), held_out: split("t") }
}

pub fn member(
    team: &str,
    topics: &[&str],
    each: usize,
    agent: impl Agent + 'static,
    evolver: impl Evolver + 'static,
) -> Participant {
    let tags = Tags::from([(TEAM.into(), team.into())]);
    let worker = Worker::new(
        Arc::new(agent),
        Arc::new(Matcher::new(Matching::Exact)),
        Arc::new(evolver),
        Vec::new(),
    );
    Participant::new(1, tags.clone(), tasks(&tags, topics, each), worker)
}

pub fn learner(team: &str, topics: &[&str]) -> Participant {
    member(team, topics, 2, Scripted(knows_topic, true), Proposing(learn_topic))
}

pub fn network(participants: Vec<Participant>) -> Network {
    let mut network = Network::new(1, base(), participants);
    network.settings.deadline = Duration::from_secs(40);
    network
}

pub fn three_teams() -> Network {
    network(vec![
        learner("a", &["ant", "ape", "asp"]),
        learner("b", &["bat", "bee", "ant"]),
        learner("c", &["cat", "cod", "cow"]),
    ])
}

pub fn calm(network: Network) -> World {
    World::new(network, Faults::default(), 1).unwrap()
}

/// Steps until `done`, which must come within twenty virtual minutes.
#[track_caller]
pub fn run_until(world: &mut World, mut done: impl FnMut(&World) -> bool) {
    let limit = world.elapsed() + Duration::from_secs(1200);
    while !done(world) {
        world.step().unwrap();
        assert!(world.elapsed() < limit, "it never happened");
    }
}

pub fn run_for(world: &mut World, seconds: u64) {
    let end = world.elapsed() + Duration::from_secs(seconds);
    run_until(world, |world| world.elapsed() >= end);
}

/// Steps until every node that is up has installed the result of `round`.
#[track_caller]
pub fn settle(world: &mut World, round: u64) {
    let members = 1..=world.network.participants.len();
    run_until(world, |world| {
        members
            .clone()
            .all(|n| world.node(n).is_some_and(|node| node.membership().unwrap().settled >= round))
    });
}

/// Whether a node's harness for this topic has a line.
pub fn uses(world: &World, member: usize, topic: &str, line: &str) -> bool {
    let node = world.node(member).unwrap();
    let mut tags = node.tags().clone();
    tags.insert("topic".into(), topic.into());
    has_line(&node.current().resolve(&tags).harness, line)
}

pub fn record(world: &World, frame: &[u8]) -> Option<Verified<Message>> {
    Verified::verify(record_in(frame)?, world.network.identity.id().network()).ok()
}

/// The seeds to run: `$EVOLVENET_SEEDS`, which is a count or a range such as `90..91`, or the given few.
pub fn seeds(few: u64) -> std::ops::Range<u64> {
    let text = std::env::var("EVOLVENET_SEEDS").unwrap_or(few.to_string());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}
