//! Every view says the same about where an adaptation stands.

use serde_json::Value;

use crate::{
    network::{Hub, team},
    support::*,
};

/// Checks `show`, `log` and the page. `label` is how a person reads `state`.
#[track_caller]
pub fn assert_stands(project: &Project, id: &str, state: &str, label: &str) {
    let shown = project.json(&format!("show {id}"));
    let id = shown["id"].as_str().unwrap();
    assert_eq!(shown["standing"]["state"], state);
    assert_eq!(shown["in_use"], state == "in-use");
    assert!(project.text(&format!("show {id}")).contains(&format!("standing  {label}")));
    assert_eq!(project.json("log")["standings"][id], shown["standing"]);

    project.text("report");
    let html = project.read("report.html");
    let data = html.split_once(r#"id="data""#).unwrap().1.split_once('>').unwrap().1;
    let page: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
    let listed = page["adaptations"].as_array().unwrap().iter().find(|item| item["id"] == id);
    assert_eq!(listed.unwrap()["state"], label);
}

/// `flag` is empty, or one flag and all of its value.
fn propose(project: &Project, rules: &str, flag: &str) -> String {
    let mut command = project.write("harness/rules.md", rules).command("--json propose");
    let output = command.args(flag.splitn(2, ' ').filter(|word| !word.is_empty())).output();
    let proposed: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    proposed["adaptations"][0].as_str().unwrap().to_owned()
}

#[test]
fn a_team_alone_uses_drops_reverts_and_suspends() {
    let project = Project::new();
    project.append("evolvenet.toml", "[tags]\nteam = \"ours\"\n").json("eval");
    let first = propose(&project, "# Rules\nant\nBe brief\n", "");
    assert_stands(&project, &first, "in-use", "in use");
    let harmful = propose(&project, "# Rules\nBe brief\n", "");
    assert_stands(&project, &harmful, "dropped", "dropped");
    let second = propose(&project, "# Rules\nant\nBe very brief\n", "");

    project.text(&format!("revert {first}"));
    assert_stands(&project, &first, "reverted", "reverted");
    assert_stands(&project, &second, "suspended", "suspended");
    assert!(
        project.text("log").contains("(now reverted)")
            && project.text("modules").contains("(suspended)")
    );
    assert!(project.text("card v2").contains("| suspended |"));

    project.text("deploy");
    let scope = ["propose", "--force", "--scope", "team in {theirs}"];
    project.append("harness/rules.md", "bee\n");
    let theirs: Value =
        serde_json::from_slice(&project.command("--json").args(scope).output().unwrap().stdout)
            .unwrap();
    assert_stands(
        &project,
        theirs["adaptations"][0].as_str().unwrap(),
        "out-of-scope",
        "out of scope",
    );
}

#[test]
fn an_edit_that_could_run_something_waits_and_is_then_on_trial_or_vetoed() {
    for (decision, state, label) in
        [("approve", "on-trial", "on trial"), ("veto", "vetoed", "vetoed")]
    {
        let project = Project::new();
        project
            .write("evolver.sh", "echo '!`date`' >> \"$EVOLVENET_HARNESS/rules.md\"")
            .json("evolve");
        let id = project.json("review")["waiting"][0]["id"].as_str().unwrap().to_owned();
        assert_stands(&project, &id, "awaits-approval", "waiting");
        project.text(&format!("review {decision} {id}"));
        assert_stands(&project, &id, state, label);
    }
}

#[test]
fn an_edit_for_some_tasks_is_suspended_once_its_anchor_is_gone() {
    let project = Project::new();
    project.json("eval");
    let anchor = propose(&project, "# Rules\nBe brief\n", "");
    project.write("harness/rules.md", "# Rules\nBe very brief\n");
    let arguments = ["propose", "--scope", "topic in {ant}"];
    let scoped: Value =
        serde_json::from_slice(&project.command("--json").args(arguments).output().unwrap().stdout)
            .unwrap();
    let scoped = scoped["adaptations"][0].as_str().unwrap();
    assert_stands(&project, scoped, "in-use", "in use");
    project.text(&format!("revert {anchor}"));
    assert_stands(&project, scoped, "suspended", "suspended");
}

#[test]
#[ignore = "needs Git"]
fn what_git_has_merged_into_the_base_is_not_called_reverted() {
    let project = Project::new();
    let git = |arguments: &str| {
        let mut git = std::process::Command::new("git");
        git.current_dir(project.path("repo")).args(["-c", "user.name=a", "-c", "user.email=a@b"]);
        assert!(git.args(arguments.split(' ')).output().unwrap().status.success(), "{arguments}");
    };
    project.write("repo/rules.md", "# Rules\n").json("evolve");
    let id = project.first_adaptation();
    ["init -b main", "add .", "commit -m start"].into_iter().for_each(git);
    git(&format!("merge {}", project.json("sync repo")["branch"].as_str().unwrap()));
    project.text("sync repo");
    assert_stands(&project, &id, "merged", "merged");
}

#[test]
fn a_revert_takes_its_gain_along_and_can_be_undone() {
    let project = Project::new();
    project.json("eval");
    let ant = propose(&project, "# Rules\nant\n", "");
    project.write("harness/notes.md", "Bees too.\n");
    propose(&project, "# Rules\nbee\nant\n", "");
    let gain = |number: u64| {
        project.json(&format!("show v{number}"))["gains"][0]["mean"].as_f64().unwrap()
    };
    assert!(0.0 < gain(1) && gain(1) < gain(2));
    assert!(
        project
            .text(&format!("show {ant}"))
            .contains("local has it: this team wrote it; on this team's hidden")
    );

    project.fails(&format!("review undo {ant}"), 2, &["no veto that can be undone"]);
    project.fails(&format!("review veto {ant} ffff"), 2, &["ffff"]);
    assert_eq!(project.json("status")["version"], 2, "a mistyped id changes nothing");
    project.text(&format!("review veto {ant}"));
    assert!(gain(3) <= gain(2) - gain(1) + 1e-9);
    assert!(
        project
            .text(&format!("show {ant}"))
            .contains("local does not have it: a person reverted it")
    );
    project.text(&format!("review undo {ant}"));
    assert_stands(&project, &ant, "in-use", "in use");
    assert_eq!(
        (gain(4), &project.json("show v4")["hash"]),
        (gain(2), &project.json("show v2")["hash"])
    );
    assert_eq!(project.read(".evolvenet/node/taken-out"), "[]");
}

#[test]
fn a_suspended_adaptation_adds_nothing_to_any_version() {
    for scope in ["", "--scope topic in {bee}"] {
        let project = Project::new();
        project.json("eval");
        let first = propose(&project, "# Rules\nant\nBe brief\n", "");
        propose(&project, "# Rules\nant\nBe very brief\nbee\n", scope);
        project.text(&format!("revert {first}"));
        let when_current = project.json("show v3")["gains"].clone();
        project.text(&format!("review undo {first}"));
        assert_eq!(when_current[0]["adaptations"], 0);
        assert_eq!(project.json("show v3")["gains"], when_current);
    }
}

#[test]
fn a_node_credits_no_team_with_what_is_suspended_for_all() {
    let (hub, [a, b]) = (Hub::new(), ["ant", "none"].map(team));
    let rules = |text: &str| format!("printf '# Rules\\n{text}' > \"$EVOLVENET_HARNESS/rules.md\"");
    a.write("evolver.sh", rules("ant\\nBe brief\\n"));
    let _aggregator = hub.run("--quorum 2 --on-demand");
    let _nodes = [("a", &a), ("b", &b)]
        .map(|(name, team)| team.spawn(&format!("node run --join {}", hub.invite(name))));
    let order = |command: &str, version: u64| {
        hub.project.text(command);
        wait_for(|| {
            [&a, &b].iter().all(|team| team.json("status")["version"].as_u64() >= Some(version))
        });
    };
    order("aggregator round", 1);
    let first = a.first_adaptation();
    a.write("evolver.sh", rules("ant\\nBe very brief\\nbee\\n"));
    order("aggregator round", 2);
    assert_eq!(b.json("show v2")["gains"][0]["adaptations"], 2);

    a.write("evolver.sh", "true");
    let assert_none_has_any = || {
        for member in [&hub.project, &a, &b] {
            let gains = member.json("show v3")["gains"].clone();
            assert_eq!([&gains[0]["adaptations"], &gains[1]["adaptations"]], [0, 0]);
        }
    };
    order(&format!("revert {first}"), 3);
    assert_none_has_any();
    let second = b.json("show v3")["adaptations"][0]["id"].as_str().unwrap().to_owned();
    assert!(b.text(&format!("show {second}")).contains("a, b do not have it: it is suspended"));
    order("revert v0", 4);
    assert_none_has_any();
}

/// Team `a` writes a rule for `scope`, and then one for all that builds on it. Team `b` expects
/// `answer` where the first rule makes the agent say yes. Every member must say that `b` has `has` of them.
fn assert_members_agree(scope: &str, answer: &str, has: u64, said: &str) {
    let (hub, [a, b]) = (Hub::new(), [(); 2].map(|()| Project::with_topics(&["ant", "bee"], 30)));
    let ants = tasks(&["ant"], 30).replace("yes", answer);
    b.write("tasks.jsonl", [ants, tasks(&["bee"], 30)].concat()).write("evolver.sh", "true");
    let _aggregator = hub.run("--quorum 2 --on-demand");
    let _nodes = [("a", &a), ("b", &b)]
        .map(|(name, team)| team.spawn(&format!("node run --join {}", hub.invite(name))));
    for (version, rules, scope) in [(1, "Be brief", scope), (2, "Be very brief\nbee", "")] {
        let reply = serde_json::json!({"why": "x", "scope": (!scope.is_empty()).then_some(scope)});
        a.write("next.md", format!("# Rules\nant\n{rules}\n"));
        a.write(
            "evolver.sh",
            format!("cp next.md \"$EVOLVENET_HARNESS/rules.md\"; echo '{reply}'"),
        );
        hub.project.text("aggregator round");
        wait_for(|| [&a, &b].iter().all(|team| team.json("status")["version"] == version));
    }
    for member in [&hub.project, &a, &b] {
        let shown = member.json("show v2");
        assert_eq!(
            [&shown["gains"][0]["adaptations"], &shown["gains"][1]["adaptations"]],
            [2, has]
        );
        let second =
            member.text(&format!("show {}", shown["adaptations"][1]["id"].as_str().unwrap()));
        assert!(second.contains("a has it") && second.contains(said), "{second}");
    }
}

#[test]
fn an_edit_on_top_of_one_for_named_teams_counts_for_those_teams() {
    assert_members_agree("team in {a}", "yes", 2, "b has it");
}

#[test]
fn an_edit_on_top_of_one_that_a_team_lacks_does_not_count_for_that_team() {
    assert_members_agree("", "no", 0, "b does not have it: it is suspended");
}

#[test]
fn an_edit_is_in_use_only_if_some_task_gets_all_that_it_builds_on() {
    let project = Project::new();
    project.json("eval");
    propose(&project, "# Rules\nant\nBe brief\n", "--scope topic in {ant}");
    propose(&project, "# Rules\nant\nBe brief\n\nbee\nBe kind\n", "--scope topic in {bee}");
    assert_eq!(project.json("show v2")["gains"][0]["partial"], 2);
    assert!(project.text("show v2").contains("2 measured only on tasks with certain tags"));

    let on_one = propose(&project, "# Rules\nant\nBe very brief\n\nbee\nBe kind\n", "--force");
    assert_stands(&project, &on_one, "in-use", "in use");
    project.text(&format!("revert {on_one}"));
    let rules = "# Rules\nant\nBe short\n\nbee\nBe very kind\ncat\n";
    let on_both = propose(&project, rules, "--force");
    assert_stands(&project, &on_both, "suspended", "suspended");
}
