//! The tags and the text that leave a node.

mod rig;

use std::time::Duration;

use evolvenet_sim::{Participant, World};
use node::{
    Fault,
    agent::{Agent, Answer, Request},
    evolver::{Brief, Proposal},
    tasks::Case,
};
use protocol::{Digest, Edit, File, HarnessPath, Kind, Message};
use rig::*;

/// Whether any frame of the first two rounds has this text.
fn sends(world: &mut World, text: &str) -> bool {
    let mut is_sent = false;
    while world.node(1).is_none_or(|node| node.membership().unwrap().settled < 2) {
        let mut sent = world.step().unwrap().into_iter().flat_map(|observation| observation.sent);
        is_sent |= sent.any(|frame| frame.windows(text.len()).any(|part| part == text.as_bytes()));
    }
    is_sent
}

/// Gives each of a team's tasks a tag, whose value goes by the task's position.
fn tag(team: &mut Participant, key: &str, value: impl Fn(usize) -> String) {
    let tasks = &mut team.phases[0].1;
    for (at, case) in tasks.visible.iter_mut().chain(&mut tasks.hidden).enumerate() {
        let mut task = case.task.clone();
        task.tags.insert(key.into(), value(at));
        *case = Case::new(task, &Default::default());
    }
}

/// Whether any frame has the name of a customer, of whom team `a` has `customers`. It shares the tag `shared`.
fn names_a_customer(shared: &str, customers: usize, in_scope: bool) -> bool {
    let noisy = |request: &Request| knows_topic(request) || request.seed.is_multiple_of(4);
    let propose = move |_: &Brief| {
        let scope = "customer not in {acme-0} or topic in {ant}".parse().ok().filter(|_| in_scope);
        Proposal { scope, edits: vec![add_line("more.md", "ant")], ..Proposal::default() }
    };
    let mut a = member("a", &["ant", "bee"], 6, Scripted(noisy, false), Proposing(propose));
    a.settings.shared_tags = [shared.into(), "topic".into()].into();
    tag(&mut a, "customer", |at| format!("acme-{}", at % customers));
    let mut world = calm(network(vec![a, learner("b", &["bee"])]));
    sends(&mut world, "acme-")
}

#[test]
fn a_tag_value_leaves_only_if_five_distinct_tasks_have_it() {
    assert!(names_a_customer("customer", 1, true), "in a scope");
    assert!(names_a_customer("customer", 1, false), "in evidence");
    assert!(!names_a_customer("customer", 24, false), "in evidence");
    assert!(!names_a_customer("customer", 24, true), "in a scope");
}

#[test]
fn a_tag_that_is_not_shared_never_leaves() {
    assert!(!names_a_customer("region", 1, false), "in evidence");
    assert!(!names_a_customer("region", 1, true), "in a scope");
}

#[test]
fn what_builds_on_a_private_adaptation_stays_with_it() {
    let propose = |_: &Brief| {
        let (path, file) =
            (HarnessPath::new("people.md").unwrap(), File::from_text("ada@example.org\n"));
        let edits = vec![
            (Kind::Rule, Edit::PutFile { path, file }),
            add_line("notes.md", "ant\nSee people.md"),
        ];
        Proposal { edits, ..Proposal::default() }
    };
    let a = member("a", &["ant"], 6, Scripted(knows_topic, true), Proposing(propose));
    let mut world = calm(network(vec![a, learner("b", &["bee"])]));
    assert!(!sends(&mut world, "people.md"));
    assert!(uses(&world, 1, "ant", "See people.md"));
}

const PASSAGE: &str = "acme corp owes forty thousand on its account";

/// Its trace has the passage only under a harness that asks for it.
struct Talkative;

impl Agent for Talkative {
    fn fingerprint(&self) -> Digest {
        Digest::default()
    }

    fn is_deterministic(&self) -> bool {
        true
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let trace = if has_line(&request.harness.harness, "talk") { PASSAGE } else { "" }.into();
        Ok(Answer { output: knows_topic(request).to_string(), trace, ..Answer::default() })
    }
}

#[test]
fn a_trace_of_what_the_evolver_tried_out_stays() {
    let propose = |brief: &Brief| {
        let Some(failure) = brief.failures.first() else { return Proposal::default() };
        let mut harness = brief.harness.clone();
        harness.insert(notes(), File::from_text("talk\n"));
        let tried = (brief.try_out)(&harness, &[&failure.id]).unwrap().unwrap();
        let edits = vec![add_line("notes.md", &format!("ant\n{}", tried[0].trace))];
        Proposal { edits, ..Proposal::default() }
    };
    let a = member("a", &["ant"], 6, Talkative, Proposing(propose));
    let mut world = calm(network(vec![a, learner("b", &["bee"])]));
    assert!(!sends(&mut world, "forty thousand") && uses(&world, 1, "ant", PASSAGE));
}

#[test]
fn an_identifier_or_a_passage_from_a_tag_that_is_not_shared_stays() {
    for value in ["zx-48213977", "northwind-traders-holding-company-berlin"] {
        let leaves = |(shared, place): (&str, &'static str)| {
            let at = move |there| if there == place { value } else { "x" };
            let propose = move |_: &Brief| Proposal {
                edits: vec![add_line("notes.md", &format!("ant\nsee {}", at("edit")))],
                why: at("reason").into(),
                scope: format!("topic not in {{{}}}", at("scope")).parse().ok(),
                ..Proposal::default()
            };
            let mut a = member("a", &["ant"], 6, Scripted(knows_topic, true), Proposing(propose));
            a.settings.shared_tags = [shared.into(), "topic".into()].into();
            tag(&mut a, "account", |_| value.into());
            sends(&mut calm(network(vec![a, learner("b", &["bee"])])), value)
        };
        let cases =
            [("account", "edit"), ("other", "edit"), ("other", "reason"), ("other", "scope")];
        assert_eq!(cases.map(leaves), [true, false, false, false], "{value}");
    }
}

#[test]
fn a_node_that_never_shares_sends_no_adaptation() {
    let leaves = |share| {
        let mut a = learner("a", &["antelope"]);
        a.settings.share = share;
        sends(&mut calm(network(vec![a, learner("b", &["bee"])])), "antelope")
    };
    assert_eq!([node::Share::Auto, node::Share::Never].map(leaves), [true, false]);
}

#[test]
fn a_tag_that_is_no_longer_shared_is_in_no_later_report_of_a_trial() {
    for is_still_shared in [true, false] {
        let noisy = |request: &Request| knows_topic(request) || request.seed.is_multiple_of(4);
        let idle = Proposing(|_: &Brief| Proposal::default());
        let mut a = member("a", &["bee"], 12, Scripted(noisy, false), idle);
        a.settings.shared_tags = ["topic".into()].into();
        let mut world = calm(network(vec![a, learner("b", &["bee"])]));
        let next_report_has_tags = |world: &mut World| loop {
            assert!(world.elapsed() < Duration::from_secs(100_000), "no report came");
            let sent = world.step().unwrap().into_iter().flat_map(|observation| observation.sent);
            for message in sent.filter_map(|frame| record(world, &frame)) {
                if let Message::WaveReport(report) = &*message
                    && message.signer() == world.network.participants[0].identity.id()
                {
                    return report.slices.iter().any(|(tags, _)| !tags.is_empty());
                }
            }
        };
        assert!((0..10).any(|_| next_report_has_tags(&mut world)));
        world.network.participants[0].settings.shared_tags.retain(|_| is_still_shared);
        world.crash(1, Duration::ZERO, None);
        assert_eq!(next_report_has_tags(&mut world), is_still_shared);
    }
}
