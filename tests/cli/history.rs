//! `propose`, `revert`, `show` and `deploy`.

use std::fs;

use crate::support::*;

#[test]
fn a_persons_edit_is_proposed_reverted_and_never_overwritten() {
    let project = Project::new();
    project.json("evolve");
    let learnt = project.first_adaptation();
    project.write("harness/rules.md", "# My rules\n").fails(
        "deploy",
        2,
        &["rules.md", "evolvenet propose"],
    );
    assert_eq!(project.read("harness/rules.md"), "# My rules\n");
    assert_eq!(project.json("propose --why clearer")["adopted"], 1);
    project.text("deploy");
    assert_eq!(project.read("harness/rules.md"), "# My rules\nant\nbee\ncat\n");
    assert_eq!(project.json(&format!("revert {}", &learnt[..8]))["version"], 3);
    project.text("deploy");
    assert_eq!(project.read("harness/rules.md"), "# My rules\n");
    assert_eq!(project.json("evolve")["adopted"], 0, "what the owner took out stays out");
    assert_eq!(project.json("revert v1")["version"], 4);
    assert_eq!(project.json("diff 1 4")["diff"], "");
}

#[test]
fn a_harmful_edit_is_rejected_unless_forced() {
    let project = Project::new();
    project.write("harness/rules.md", "ant\nbee\ncat\n").json("eval");
    assert_eq!(project.write("harness/rules.md", "ant\n").json("propose")["adopted"], 0);
    assert_eq!(project.json("propose --force")["version"], 1);
}

#[test]
fn deploy_writes_through_no_link() {
    let project = Project::new();
    project.write("harness/skills/a.md", "a").write("outside/keep", "").write("target/keep", "");
    std::os::unix::fs::symlink(project.path("outside"), project.path("target/skills")).unwrap();
    project.fails("deploy --to target", 2, &["is a link"]);
    assert_eq!(files_under(&project.path("outside")).len(), 1);
}

#[test]
fn evidence_with_an_altered_artifact_supports_nothing() {
    let project = Project::new();
    project.append("agent.sh", "echo proof > \"$EVOLVENET_ARTIFACTS/proof\"").json("evolve");
    let show = format!("show {}", project.first_adaptation());
    assert_eq!(project.json(&show)["evidence"][0]["intact"], true);
    for artifact in files_under(&project.path(".evolvenet/node/runs"))
        .iter()
        .filter(|file| file.ends_with("proof"))
    {
        fs::write(artifact, "forged").unwrap();
    }
    assert!(project.text(&show).contains("supports nothing"));
    assert_eq!(project.json("eval")["rollouts"], 30);
}

#[test]
fn a_new_edit_does_not_build_on_a_suspended_one() {
    for scope in ["global", "topic in {ant}"] {
        let project = Project::new();
        project.text("status");
        project.write("harness/notes.md", "one\n").text("propose --force");
        let mut propose =
            project.append("harness/notes.md", "two").command("propose --force --scope");
        assert!(propose.arg(scope).output().unwrap().status.success());
        let first = project.json("log")["journal"][0]["adaptations"][0]["id"].clone();
        project.text(&format!("revert {}", first.as_str().unwrap()));
        project.text("deploy");
        project.write("harness/notes.md", "mine\n").text("propose --force");
        project.text("deploy");
        assert_eq!(project.read("harness/notes.md"), "mine\n", "{scope}");
    }
}

#[test]
fn a_backup_restores_a_damaged_store() {
    let project = Project::new();
    project.json("evolve");
    let status = project.json("status");
    project.text("backup saved");
    let log = project.path(".evolvenet/node/store/state.sqlite");
    fs::write(&log, &fs::read(&log).unwrap()[..300]).unwrap();
    project.fails("status", 1, &["damaged", "backup"]);
    project.text("restore saved");
    assert_eq!(project.json("status"), status);
}
