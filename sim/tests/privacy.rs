//! The tags that leave a node.

mod rig;

use node::{
    agent::Request,
    evolver::{Brief, Proposal},
    tasks::Case,
};
use protocol::{Edit, File, HarnessPath, Kind};
use rig::*;

/// Whether any frame has the name of a customer, of whom team `a` has `customers`. It shares the tag `shared`.
fn names_a_customer(shared: &str, customers: usize, in_scope: bool) -> bool {
    let noisy = |request: &Request| knows_topic(request) || request.seed.is_multiple_of(4);
    let propose = move |_: &Brief| {
        let scope = "customer not in {acme-0} or topic in {ant}".parse().ok().filter(|_| in_scope);
        Proposal { scope, edits: vec![add_line("more.md", "ant")], ..Proposal::default() }
    };
    let mut a = member("a", &["ant", "bee"], 6, Scripted(noisy, false), Proposing(propose));
    a.settings.shared_tags = [shared.into(), "topic".into()].into();
    let tasks = &mut a.phases[0].1;
    for (at, case) in tasks.visible.iter_mut().chain(&mut tasks.hidden).enumerate() {
        let mut task = case.task.clone();
        task.tags.insert("customer".into(), format!("acme-{}", at % customers));
        *case = Case::new(task, &Default::default());
    }
    let mut world = calm(network(vec![a, learner("b", &["bee"])]));
    let mut is_named = false;
    while world.node(1).is_none_or(|node| node.membership().unwrap().settled < 2) {
        let sent = world.step().unwrap().into_iter().flat_map(|observation| observation.sent);
        is_named |= sent.into_iter().any(|frame| frame.windows(5).any(|part| part == b"acme-"));
    }
    is_named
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
    while world.node(1).is_none_or(|node| node.membership().unwrap().settled < 2) {
        let mut sent = world.step().unwrap().into_iter().flat_map(|observation| observation.sent);
        assert!(!sent.any(|frame| frame.windows(9).any(|part| part == b"people.md")));
    }
    assert!(uses(&world, 1, "ant", "See people.md"));
}
