//! What stays on a node although it was learnt while it could have left.

use crate::{network::Hub, support::*};

/// Whether the aggregator hears of the team's first adaptation, in a first round.
fn is_offered_on_joining(team: &Project) -> bool {
    let (hub, id) = (Hub::new(), team.first_adaptation());
    let join = format!("node run --rounds 1 --join {}", hub.invite("a"));
    let mut processes = [team.spawn(&join), hub.run("--rounds 1")];
    assert!(processes.iter_mut().all(|process| process.exit_code() == Some(0)));
    hub.project.text("log").contains(&id[..8])
}

#[test]
fn a_secret_in_a_teams_own_base_stays_when_the_team_joins_a_network() {
    for (line, leaves) in [("Escalate to Ada", true), ("Escalate to ada@example.org", false)] {
        let team = Project::with_topics(&["ant"], 24);
        team.write("harness/rules.md", format!("# Rules\n{line}\nBe brief.\n"));
        team.write("evolver.sh", "sed -i '2a ant' \"$EVOLVENET_HARNESS/rules.md\"");
        assert_eq!(team.json("evolve")["adopted"], 1);
        assert_eq!(is_offered_on_joining(&team), leaves, "{line}");
        assert_eq!(team.text("review").contains("looks like an email address"), !leaves);
    }
}

#[test]
fn what_the_owner_has_stopped_sharing_stays() {
    let learn = |team: &Project| team.text("evolve");
    let narrow = |team: &Project| {
        team.append("evolver.sh", r#"echo '{"scope": "topic in {ant}"}'"#).text("evolve")
    };
    let add_example = |team: &Project| {
        team.text("deploy");
        team.write("harness/examples/a.md", "## Input\nGood morning\n## Answer\nyes\n");
        team.text("propose --force")
    };
    for (adopt, setting, part) in [
        (learn as fn(&Project) -> String, "share.tags=[]", r#""topic":"ant""#),
        (narrow, "share.tags=[]", "rules.md"),
        (add_example, "share.examples=false", "examples/a.md"),
    ] {
        let team = Project::with_topics(&["ant"], 24);
        adopt(team.append("evolvenet.toml", "[share]\ntags = [\"topic\"]\nexamples = true\n"));
        let would_leave = || team.json("review outgoing").to_string().contains(part);
        assert!(would_leave(), "{part}");
        team.text(&format!("set {setting}"));
        assert!(!would_leave(), "{part}");
        assert_eq!(is_offered_on_joining(&team), part.contains("topic"), "only its tags stay");
    }
}

#[test]
fn an_identifier_from_a_tag_stays_after_its_tasks_are_gone() {
    let (team, plain) = (Project::with_topics(&["ant"], 24), tasks(&["ant"], 24));
    team.write("tasks.jsonl", plain.replace(r#""topic":"#, r#""account":"ZX-48213977","topic":"#));
    // Its trace would have the tag, and the scan knows traces anyway.
    team.write("agent.sh", AGENT.replace(">&2", ">/dev/null"));
    team.append("evolver.sh", "echo 'Mind ZX-48213977.' >> \"$EVOLVENET_HARNESS/rules.md\"");
    assert_eq!(team.json("evolve")["adopted"], 1);
    assert!(!is_offered_on_joining(team.write("tasks.jsonl", plain)));
}
