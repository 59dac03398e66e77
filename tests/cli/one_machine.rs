//! `network run`.

use crate::support::*;

fn team(all: &Project, name: &str, topic: &str) {
    let config = format!("{CONFIG}[tags]\nteam = \"my-team\"\n");
    for (file, text) in [
        ("evolvenet.toml", config.as_str()),
        ("agent.sh", AGENT),
        ("evolver.sh", EVOLVER),
        ("harness/rules.md", "# Rules\n"),
        ("tasks.jsonl", &tasks(&[topic], 12)),
    ] {
        all.write(&format!("{name}/{file}"), text);
    }
}

#[test]
fn one_command_runs_three_teams_and_another_goes_on_with_a_fourth() {
    let all = Project::empty();
    for (name, topic) in [("red", "ant"), ("green", "bee"), ("blue", "cat"), ("late", "dog")] {
        team(&all, name, topic);
    }
    for (teams, count) in [("red green blue", 3), ("red green blue late", 4)] {
        let ran = all.json(&format!("network run {teams}"));
        for name in teams.split(' ') {
            let status = &ran["teams"][name];
            assert!(status["hash"] == ran["hash"] && status["adaptations"] == count, "{ran:#}");
        }
    }
    all.fails("network run red red", 2, &["are both the team red"]);
    all.fails("network run red --rounds 1", 2, &["round 1 is over"]);
}

#[test]
fn it_goes_on_after_the_aggregator_is_restored_to_an_earlier_round() {
    let all = Project::empty();
    team(&all, "red", "ant");
    all.text("network run red");
    all.text("backup old");
    all.text("network run red --rounds 3");
    all.text("restore old");
    all.text("network run red");
    assert_eq!(all.json("status")["round"], 4);
}

#[test]
fn a_team_that_cannot_go_on_ends_the_run_and_is_named() {
    let (all, other) = (Project::empty(), Project::empty());
    team(&all, "red", "ant");
    team(&all, "blue", "bee");
    other.text(&format!("network run {}", all.path("blue").display()));
    all.fails("network run red blue", 2, &["my-team cannot go on", "use another project folder"]);
}
