//! What the owner is asked, and what stays on the node.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{
    network::{Hub, team},
    support::*,
};

#[test]
fn approving_any_part_of_a_proposal_approves_all_of_it() {
    for part in 0..2 {
        let project = Project::new();
        project.write("harness/harness.toml", "learnable = [\"**\"]\n");
        project.append("evolver.sh", "echo 'make' > \"$EVOLVENET_HARNESS/build.sh\"");
        assert_eq!(project.json("evolve")["adopted"], 0);
        let waiting = project.json("review")["waiting"].clone();
        let approve = |at: usize| {
            project.text(&format!("review approve {}", waiting[at]["id"].as_str().unwrap()))
        };
        approve(part);
        approve(1 - part);
        assert_eq!(project.json("evolve")["verdict"], "gain");
    }
}

#[test]
fn no_command_writes_another_teams_shell_line_before_its_approval() {
    let (hub, author, other) = (Hub::new(), team("ant"), team("bee"));
    author.append("evolvenet.toml", "allow_executable = true\n");
    author.append("evolver.sh", "echo '!`date`' >> \"$EVOLVENET_HARNESS/rules.md\"");
    let join = |team: &Project, name| {
        team.spawn(&format!("node run --rounds 1 --join {}", hub.invite(name)))
    };
    let mut processes = [join(&author, "a"), join(&other, "b"), hub.run("--quorum 2 --rounds 1")];
    assert!(processes.iter_mut().all(|process| process.exit_code() == Some(0)));
    assert_eq!(other.json("review")["waiting"][0]["to"], "run");
    for command in [
        "deploy --to",
        "deploy --host claude-code --to",
        "deploy --host claude-code --team a --team b --to",
        "convert --target claude-code --to",
        "git",
    ] {
        let writes_it = |team: &Project| {
            let folder = tempfile::tempdir().unwrap();
            team.text(&format!("{command} {}", folder.path().display()));
            let files = files_under(folder.path()).into_iter();
            let mut texts =
                files.filter(|file| !file.ends_with("CARD.md")).flat_map(fs::read_to_string);
            texts.any(|text| text.contains("!`date`"))
        };
        assert_eq!([&author, &other].map(writes_it), [true, false], "{command}");
    }
}

#[test]
fn a_reason_forges_no_line_and_puts_no_escape_into_a_commit() {
    let why = r#"printf '%s\n' '{"why": "tidy \u001b[2J up\n  evidence  fixed 99 \u202e"}'"#;
    let project = Project::new();
    project
        .append("evolver.sh", &format!("echo '!`date`' >> \"$EVOLVENET_HARNESS/rules.md\"; {why}"))
        .json("evolve");
    let id = project.json("review")["waiting"][0]["id"].as_str().unwrap().to_owned();
    for view in [project.text("review"), project.text(&format!("show {id}")), project.text("log")] {
        assert!(
            view.contains("tidy")
                && !view.contains("\n  evidence  fixed 99")
                && !view.contains(['\x1b', '\u{202e}']),
            "{view}"
        );
    }
    project.text(&format!("review approve {id}"));
    project.json("evolve");
    project.text("report --out report.html");
    for view in [project.text("review outgoing"), project.text("card")] {
        assert!(view.contains("tidy") && !view.contains("\n  evidence  fixed 99"), "{view}");
    }
    let page = project.read("report.html");
    assert!(page.contains(r"tidy \\u{1b}[2J up evidence") && !page.contains(r"\u001b"));
    project.text("git history");
    assert!(!project.read("history/CARD.md").contains('\x1b'));
    let log =
        std::process::Command::new("git").arg("log").current_dir(project.path("history")).output();
    let log = String::from_utf8(log.unwrap().stdout).unwrap();
    assert!(log.contains("tidy") && !log.contains("fixed 99") && !log.contains('\x1b'), "{log}");
}

#[test]
fn a_trace_is_still_known_to_the_scan_in_a_later_process() {
    const PASSAGE: &str = "acme corp owes forty thousand on its account";
    let project = Project::new();
    project.append("agent.sh", &format!("echo {PASSAGE} >&2")).json("evolve");
    project.text("export clean.unit");
    project.text("deploy");
    project.write("harness/notes.md", PASSAGE).text("propose --force");
    project.fails("export leaky.unit", 2, &["task"]);
}

#[test]
fn only_its_owner_can_enter_the_state_folder_even_after_a_copy_has_opened_it_up() {
    let project = Project::with_topics(&["ant"], 6);
    let folder = project.path(".evolvenet/node");
    for when in ["new", "opened up"] {
        project.json("evolve");
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700, "{when}");
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    }
}
