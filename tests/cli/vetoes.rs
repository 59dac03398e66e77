//! Vetoes in a network, and undoing them.

use serde_json::Value;

use crate::{
    network::{Hub, team},
    standing::assert_stands,
    support::*,
};

fn waiting_ids(project: &Project) -> Vec<String> {
    let waiting = project.json("review")["waiting"].as_array().unwrap().clone();
    waiting.iter().map(|one| one["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_unsent_proposal_comes_back_whole_with_its_evidence_once() {
    let (hub, team) = (Hub::new(), team("ant"));
    team.append("evolvenet.toml", "[share]\nmode = \"hold\"\n");
    team.append("evolver.sh", "echo 'Ants.' > \"$EVOLVENET_HARNESS/notes.md\"");
    let node = team.spawn(&format!("node run --join {}", hub.invite("a")));
    let aggregator = hub.run("--every 1h");
    wait_for(|| team.json("status")["waiting"] == 2);
    drop((node, aggregator));
    let [first, second] = &waiting_ids(&team)[..] else { panic!() };
    assert_eq!(team.json("show v0")["gains"][0]["adaptations"], 0, "they are not released");

    team.text(&format!("review veto {second}"));
    team.text(&format!("review veto {first} {second}"));
    assert_stands(&team, first, "vetoed", "vetoed");
    team.text(&format!("review undo {first}"));
    assert_eq!(waiting_ids(&team), std::slice::from_ref(first));
    team.text(&format!("review approve {first} {second}"));
    assert_stands(&team, second, "in-use", "in use");
    let outgoing = team.json("review outgoing");
    let sizes = outgoing["bundles"].as_array().unwrap().iter();
    let size = |bundle: &Value| bundle["adaptations"].as_array().unwrap().len();
    assert_eq!(Vec::from_iter(sizes.map(size)), [2]);
}

#[test]
fn a_vetoed_release_goes_out_only_on_the_operators_word() {
    let (hub, team) = (Hub::new(), team("ant"));
    let _node = team.spawn(&format!("node run --join {}", hub.invite("a")));
    let aggregator = hub.run("--require-approval");
    let status = || hub.project.json("status");
    wait_for(|| status()["waiting"] == 1);
    let id = team.first_adaptation();
    hub.project.text("review veto");
    drop(aggregator);

    // Without the flag. The node's comment shows that it has been heard, so the aggregator may sign.
    hub.project.text("review undo");
    assert!(hub.project.text("status").contains("not released yet"));
    let aggregator = hub.run("--grace 1s");
    team.text(&format!("review comment {id} heard"));
    wait_for(|| hub.project.text(&format!("show {id}")).contains("a: heard"));
    assert_eq!((&status()["waiting"], &status()["version"]), (&1.into(), &0.into()));
    drop(aggregator);

    hub.project.text("review veto");
    hub.project.write("base/notes.md", "New.\n").text("aggregator publish --harness base");
    let _aggregator = hub.run("--grace 1s");
    wait_for(|| status()["version"] == 1);
    assert_stands(&hub.project, &id, "dropped", "dropped");
    assert_eq!(hub.project.json("show v1")["adaptations"], serde_json::json!([]));
}

#[test]
fn a_queued_revert_discards_a_release_although_it_is_approved() {
    let (hub, team) = (Hub::new(), team("ant"));
    let _node = team.spawn(&format!("node run --join {}", hub.invite("a")));
    let aggregator = hub.run("--require-approval");
    let status = || hub.project.json("status");
    wait_for(|| status()["waiting"] == 1);
    drop(aggregator);

    hub.project.text("review approve");
    hub.project.text("revert v0");
    let assert_outdated = || {
        assert!(hub.project.text("review").contains("which discards this release"));
        assert_eq!(hub.project.json("review")["waiting"][0]["outdated"], true);
        assert_eq!(status()["waiting"], 0);
        assert_stands(&hub.project, &team.first_adaptation(), "on-trial", "on trial");
        assert!(!hub.project.text("status").contains("needs your approval"));
        assert!(!hub.project.text("deploy --to out").contains("waits for your approval"));
        hub.project.text("report --out page.html");
        assert!(hub.project.read("page.html").contains("will not be released"));
        hub.project.fails("review approve", 2, &["a revert or a new base is queued"]);
    };
    assert_outdated();
    let aggregator = hub.run("--require-approval --grace 1s");
    wait_for(|| status()["version"] != 0);
    assert_eq!(hub.project.json("show v1")["adaptations"], serde_json::json!([]));
    wait_for(|| status()["waiting"] == 1);
    assert_stands(&hub.project, &team.first_adaptation(), "awaits-release", "waiting for release");

    // The same holds for a release that nobody has decided on.
    drop(aggregator);
    hub.project.text("revert v0");
    assert_outdated();
    hub.project.text("review veto");
    assert!(hub.project.text("review undo").contains("which discards this release"));
}

#[test]
fn what_a_team_has_not_approved_is_not_said_to_be_measured_or_used_there() {
    // The third team's offer gives the second something to run, and so totals to report.
    let (hub, [a, b, c]) = (Hub::new(), ["ant", "bee", "cat"].map(team));
    a.append("evolver.sh", "echo '!`date`' >> \"$EVOLVENET_HARNESS/rules.md\"");
    a.write("evolvenet.toml", format!("{CONFIG}allow_executable = true\n"));
    let mut processes = vec![hub.run("--quorum 3 --rounds 1")];
    for (name, team) in [("a", &a), ("b", &b), ("c", &c)] {
        processes.push(team.spawn(&format!("node run --rounds 1 --join {}", hub.invite(name))));
    }
    assert!(processes.iter_mut().all(|process| process.exit_code() == Some(0)));
    let [id] = &waiting_ids(&b)[..] else { panic!() };
    assert!(
        b.text(&format!("show {id}"))
            .contains("b does not have it: it is waiting for your approval")
    );
    let shown = hub.project.text(&format!("show {id}"));
    assert!(shown.contains("b, c may have it: it could run something"), "{shown}");
    let [here, there] = [&b, &hub.project].map(|member| member.json("show v1")["gains"][1].clone());
    assert_eq!((&here["mean"], &there["unmeasured"]), (&there["mean"], &1.into()));

    hub.project.text(&format!("revert {id}"));
    let _running =
        [hub.run("--quorum 1 --on-demand --grace 1s"), a.spawn("node run"), b.spawn("node run")];
    for (member, before) in [(&hub.project, there), (&b, here)] {
        wait_for(|| member.json("status")["version"].as_u64() >= Some(2));
        assert_eq!(member.json("show v1")["gains"][1], before);
    }
}
