//! A store stays small, and stays readable.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::*;

fn bytes_in(project: &Project, folder: &str) -> u64 {
    let files = files_under(&project.path(".evolvenet/node").join(folder));
    files.iter().map(|file| fs::metadata(file).unwrap().len()).sum()
}

fn page(number: usize) -> String {
    format!("{number:07} ").repeat(8000)
}

#[test]
fn rewrites_are_folded_away_and_each_can_still_be_reverted() {
    let (project, mut ids) = (Project::new(), Vec::new());
    project.text("status");
    for number in 1..=20 {
        project.write("harness/notes.md", page(number)).text("propose --force");
        let log = project.json("log");
        ids.push(log["journal"][number - 1]["adaptations"][0]["id"].as_str().unwrap().to_owned());
    }
    assert!(project.json("status")["adaptations"].as_u64() < Some(10));
    assert!(bytes_in(&project, "store") < 20 * 8 * page(0).len() as u64);
    assert_eq!(project.json(&format!("show {}", ids[1]))["standing"]["state"], "merged");
    project.text(&format!("revert {}", ids[1]));
    project.text("deploy --to without");
    assert!(project.read("without/notes.md") == page(1));
    project.text("revert v7");
    project.text("deploy --to seventh");
    assert!(project.read("seventh/notes.md") == page(7));
}

#[test]
fn a_restore_does_not_undo_a_revert_even_of_a_damaged_store() {
    for is_to_a_version in [false, true] {
        let project = Project::new();
        project.json("evolve");
        let id = project.first_adaptation();
        project.text("backup old");
        project.text(&format!("revert {}", if is_to_a_version { "v0" } else { &id }));
        project.write(".evolvenet/node/store/state.sqlite", "damaged").fails(
            "status",
            1,
            &["damaged"],
        );
        assert_ne!(project.json("restore old")["kept_out"], 0);
        assert_eq!(project.json(&format!("show {id}"))["standing"]["state"], "reverted");
    }
}

/// A project with enough rewrites for folds within folds, and their ids after an empty one.
fn with_30_rewrites() -> (Project, Vec<String>) {
    let project = Project::new();
    project.text("status");
    for number in 1..=30 {
        project.write("harness/notes.md", page(number)).text("propose --force");
    }
    let log = project.json("log");
    let id = |record: &Value| record["adaptations"][0]["id"].as_str().unwrap().to_owned();
    let ids = log["journal"].as_array().unwrap().iter().map(id);
    let ids = [String::new()].into_iter().chain(ids).collect();
    (project, ids)
}

#[test]
fn a_restore_takes_out_just_what_was_reverted_and_in_one_version() {
    let (project, id) = with_30_rewrites();
    project.text("backup old");
    for (reverts, gone) in
        [(&[&*id[25], &id[14], &id[3]][..], 3), (&["v0", "v20"], 10), (&["v0"], 30)]
    {
        reverts.iter().for_each(|name| drop(project.text(&format!("revert {name}"))));
        project.text("deploy --to live");
        let restored = project.json("restore old");
        assert_eq!([&restored["new_version"], &restored["kept_out"]], [31, gone]);
        let deployed = project.json("deploy --to live");
        assert_eq!([&deployed["written"], &deployed["removed"]], [&json!([]); 2]);
    }
    assert_eq!(project.json("status")["adaptations"], 0);
}

#[test]
fn undoing_the_reverts_of_folded_rewrites_brings_the_newest_back() {
    let (project, id) = with_30_rewrites();
    for (reverts, undos) in [([25, 14], [25, 14]), ([3, 25], [25, 3])] {
        reverts.iter().for_each(|at| drop(project.text(&format!("revert {}", id[*at]))));
        undos.iter().for_each(|at| drop(project.text(&format!("review undo {}", id[*at]))));
        project.text("deploy --to live");
        assert!(project.read("live/notes.md") == page(30), "{reverts:?}");
    }
    assert!(project.text(&format!("revert {}", id[14])).contains("suspended"));
    assert!(!project.text("revert v30").contains("suspended"));
}

#[test]
fn a_restore_into_a_new_clone_takes_no_missing_file_for_an_edit() {
    let (project, clone) = (Project::new(), Project::new());
    project.text("status");
    project.write("harness/notes.md", "A note.").text("propose --force");
    project.text("deploy");
    project.text(&format!("backup {}", clone.path("old").display()));
    clone.write("harness/mine.md", "My edit.").text("restore old");
    assert_eq!(clone.json("deploy")["written"], json!(["notes.md"]));
    clone.text("propose --force");
    clone.text("deploy --to live");
    assert_eq!([clone.read("live/notes.md"), clone.read("live/mine.md")], ["A note.", "My edit."]);
}

#[test]
fn a_deploy_after_a_restore_takes_no_deployed_line_for_a_persons_edit() {
    for revert in [true, false] {
        let project = Project::new();
        project.text("deploy --to live");
        if !revert {
            project.text("backup old");
        }
        project.write("harness/notes.md", "A note.").text("propose --force");
        if revert {
            project.text("backup old");
        }
        project.text("deploy --to live");
        if revert {
            project.text(&format!("revert {}", project.first_adaptation()));
        }
        project.text("restore old");
        assert_eq!(project.json("deploy --to live")["removed"], json!(["notes.md"]));
    }
}

#[test]
fn old_runs_are_pruned_and_their_evidence_stands() {
    let project = Project::new();
    project.append("agent.sh", "yes | head -c 60000 >&2");
    project.append("evolvenet.toml", "[node]\nruns_megabytes = 2\n");
    assert_eq!(project.json("evolve")["verdict"], "gain");
    assert!(project.calls() * 60_000 > 2 << 20 && bytes_in(&project, "runs") <= 2 << 20);
    assert_eq!(
        project.json("prune")["kept"],
        files_under(&project.path(".evolvenet/node/runs")).len() - 1
    );
    assert_eq!(
        (&project.json("prune --megabytes 0")["kept"], bytes_in(&project, "runs")),
        (&0.into(), 0)
    );
    assert_eq!(
        project.json(&format!("show {}", project.first_adaptation()))["evidence"][0]["intact"],
        true
    );
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_can_be_read_and_backed_up() {
    let project = Project::new();
    project.json("evolve");
    let script = r#"set -e; mount -t tmpfs -o size=4m none "$1"; cp -a . "$1"; here=$PWD; cd "$1"
        "$0" status; ! cat /dev/zero > filler
        "$0" status; "$0" log; "$0" backup "$here/saved"; ! "$0" revert v0; rm filler; "$0" --json status > "$here/after""#;
    let (disk, mut command) = (Project::empty(), Command::new("unshare"));
    command
        .args(["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_evolvenet")])
        .arg(disk.path(""));
    let output = command.current_dir(project.path("")).output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains("cannot write"),
        "{output:?}"
    );
    let before = project.json("status");
    project.text("restore saved");
    assert_eq!(
        [project.json("status"), serde_json::from_str(&project.read("after")).unwrap()],
        [before.clone(), before]
    );
}
