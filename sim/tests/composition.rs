//! Harm is traced to its cause and narrowed away, and the gains stay.

mod rig;

use evolvenet_sim::Participant;
use node::{
    agent::Request,
    evolver::{Brief, Proposal},
};
use rig::*;

/// A team that needs `topic`, and proposes it together with these other lines, each in its own file.
fn author(team: &str, topic: &'static str, extra: Option<&'static str>) -> Participant {
    let edits = move || {
        [add_line("notes.md", topic)]
            .into_iter()
            .chain(extra.map(|line| add_line("more.md", line)))
            .collect()
    };
    member(
        team,
        &[topic],
        6,
        Scripted(knows_topic, true),
        Proposing(move |_: &Brief| Proposal { edits: edits(), ..Proposal::default() }),
    )
}

/// A team that gains from `ant`, and whose `dog` tasks break when `breaks` says so.
fn victim(breaks: impl Fn(&protocol::Harness) -> bool + Send + Sync + 'static) -> Participant {
    let agent = move |request: &Request| {
        if topic(request.input) == "dog" {
            !breaks(&request.harness.harness)
        } else {
            knows_topic(request)
        }
    };
    member(
        "v",
        &["ant", "dog"],
        6,
        Scripted(agent, true),
        Proposing(|_: &Brief| Proposal::default()),
    )
}

#[test]
fn harm_that_a_gain_hides_is_narrowed_for_the_harmed_team_only() {
    let mut world = calm(network(vec![
        author("a", "ant", Some("poison")),
        author("b", "bee", Some("harmless")),
        victim(|h| has_line(h, "poison")),
    ]));
    settle(&mut world, 1);
    assert!(
        uses(&world, 3, "dog", "ant")
            && uses(&world, 3, "dog", "harmless")
            && !uses(&world, 3, "dog", "poison")
    );
    assert!(uses(&world, 1, "ant", "poison") && uses(&world, 2, "bee", "poison"));
    assert!(world.node(3).unwrap().overlay().left_out.is_empty(), "the version itself is safe");
}

#[test]
fn only_the_harmed_slice_is_cut_out_where_the_tag_is_shared() {
    let mut harmed = victim(|harness| has_line(harness, "ant"));
    harmed.settings.shared_tags.insert("topic".into());
    let mut world = calm(network(vec![author("a", "ant", None), harmed]));
    settle(&mut world, 1);
    assert!(uses(&world, 2, "ant", "ant") && !uses(&world, 2, "dog", "ant"));
    assert!(uses(&world, 1, "dog", "ant"), "another team's tasks with that tag keep it");
}

#[test]
fn of_a_pair_that_harms_only_together_one_stays() {
    let both =
        |harness: &protocol::Harness| has_line(harness, "left") && has_line(harness, "right");
    let mut world = calm(network(vec![
        author("a", "asp", Some("left")),
        author("b", "bee", Some("right")),
        victim(both),
    ]));
    settle(&mut world, 1);
    assert_ne!(uses(&world, 3, "dog", "left"), uses(&world, 3, "dog", "right"));
}

#[test]
fn two_adaptations_that_each_harm_both_go() {
    let either = |harness: &protocol::Harness| has_line(harness, "asp") || has_line(harness, "bee");
    let mut world = calm(network(vec![
        author("a", "asp", None),
        author("b", "bee", None),
        author("c", "cat", None),
        victim(either),
    ]));
    settle(&mut world, 1);
    assert!(
        !uses(&world, 4, "dog", "asp")
            && !uses(&world, 4, "dog", "bee")
            && uses(&world, 4, "dog", "cat")
    );
}

#[test]
fn a_node_that_missed_the_trial_leaves_out_what_harms_it() {
    let mut world = calm(network(vec![
        author("a", "ant", Some("poison")),
        author("b", "bee", None),
        victim(|h| has_line(h, "poison")),
    ]));
    world.network.participants[2].joins = 2;
    settle(&mut world, 1);
    let entries = &world.aggregator().unwrap().version().entries;
    assert!(!entries.is_empty() && entries.iter().all(|entry| entry.scope.is_global()));
    assert!(!uses(&world, 3, "dog", "poison") && uses(&world, 3, "ant", "ant"));
}

#[test]
fn under_no_regressions_a_node_leaves_out_a_gain_that_breaks_one_task() {
    for no_regressions in [false, true] {
        let agent = |request: &Request| knows_topic(request) != (request.input == "ant h0");
        let idle = Proposing(|_: &Brief| Proposal::default());
        let mut late = member("v", &["ant"], 6, Scripted(agent, true), idle);
        late.settings.no_regressions = no_regressions;
        let mut world =
            calm(network(vec![author("a", "ant", None), author("b", "bee", None), late]));
        world.network.participants[2].joins = 2;
        settle(&mut world, 1);
        assert_eq!(uses(&world, 3, "ant", "ant"), !no_regressions);
    }
}

#[test]
fn a_narrow_claim_widens_to_the_team_that_it_helps_and_no_further() {
    let modest = |_: &Brief| Proposal {
        edits: vec![add_line("notes.md", "ant")],
        scope: "team in {a}".parse().ok(),
        ..Proposal::default()
    };
    let author = member("a", &["ant"], 6, Scripted(knows_topic, true), Proposing(modest));
    let mut world = calm(network(vec![author, victim(|_| false), learner("c", &["cat"])]));
    settle(&mut world, 1);
    assert!(uses(&world, 2, "ant", "ant") && !uses(&world, 3, "cat", "ant"));
}

#[test]
fn a_merge_of_two_rivals_is_tried_and_replaces_them_where_it_does_no_harm() {
    let retitle = |new: &str| protocol::Edit::Replace {
        path: notes(),
        old: "# Notes\n".into(),
        new: new.into(),
    };
    let rival = |team, topic: &'static str| {
        let propose = move |_: &Brief| Proposal {
            edits: vec![(protocol::Kind::Rule, retitle(&format!("{topic}\n")))],
            ..Proposal::default()
        };
        member(team, &[topic], 6, Scripted(knows_topic, true), Proposing(propose))
    };
    let mut world =
        calm(network(vec![rival("a", "asp"), rival("b", "bee"), victim(|h| has_line(h, "both"))]));
    settle(&mut world, 1);
    let dispute = world.aggregator().unwrap().disputes().remove(0);
    assert!(dispute.original == "# Notes\n" && dispute.changed.contains(&"bee\n".into()));

    let merge = protocol::Adaptation::new(
        protocol::Kind::Rule,
        vec![retitle("asp\nbee\nboth\n")],
        Default::default(),
    );
    world.operate(|aggregator, _, out| aggregator.suggest(dispute.ids, merge, out));
    settle(&mut world, 3);
    assert!(uses(&world, 1, "asp", "bee") && uses(&world, 2, "bee", "asp"));
    assert!(
        !uses(&world, 3, "dog", "both") && uses(&world, 3, "dog", "asp"),
        "the harmed team keeps what it had"
    );
}

#[test]
fn dead_weight_in_a_crowded_harness_is_retired_and_what_did_not_fit_then_does() {
    let filler = "x".repeat(75);
    let edits = [
        vec![
            add_line("notes.md", "ant"),
            (protocol::Kind::Knowledge, add_line("more.md", &filler).1),
        ],
        vec![add_line("notes.md", "caterpillar")],
    ];
    let propose = move |brief: &Brief| Proposal {
        edits: edits[usize::from(has_line(brief.harness, "ant"))].clone(),
        ..Proposal::default()
    };
    let mut network = network(vec![member(
        "a",
        &["ant", "caterpillar"],
        6,
        Scripted(knows_topic, true),
        Proposing(propose),
    )]);
    network.base.insert(
        protocol::HarnessPath::new("harness.toml").unwrap(),
        protocol::File::from_text("max_bytes = 100"),
    );
    let mut world = calm(network);
    settle(&mut world, 1);
    assert!(uses(&world, 1, "ant", &filler));
    settle(&mut world, 4);
    assert!(
        !uses(&world, 1, "ant", &filler)
            && uses(&world, 1, "ant", "ant")
            && uses(&world, 1, "ant", "caterpillar")
    );
}

#[test]
fn what_does_not_fit_beside_private_edits_is_left_out() {
    const LONG: &str = "a line that takes up half of the room";
    let mut secretive = author("a", "ant", Some(LONG));
    secretive.settings.share = node::Share::Never;
    let other = author("b", "bee", Some("another one, which needs about as much"));
    let mut network = network(vec![secretive, other]);
    network.base.insert(
        protocol::HarnessPath::new("harness.toml").unwrap(),
        protocol::File::from_text("max_bytes = 80"),
    );
    let mut world = calm(network);
    settle(&mut world, 1);
    let used = |member| uses(&world, member, "bee", "another one, which needs about as much");
    assert!(uses(&world, 1, "ant", LONG) && !used(1) && used(2));
}
