//! Portable units, Git, and the dashboard's door.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Command, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    network::{Hub, team},
    standing::assert_stands,
    support::*,
};

#[test]
fn a_paused_run_resumes_elsewhere_to_the_hash_of_an_unbroken_one() {
    let (whole, first, second) = (Project::new(), Project::new(), Project::empty());
    whole.text("evolve");
    first.append(
        "agent.sh",
        "while test $(wc -l < calls.log) -ge 25 && ! test -e go; do sleep 0.05; done",
    );
    let mut evolve = first.spawn("evolve");
    wait_for(|| first.calls() >= 25);
    evolve.signal(Signal::INT);
    evolve.exit_code();
    first.text("export --with-tasks p.unit");

    assert_eq!(
        second.json(&format!("import {}", first.path("p.unit").display()))["missing"],
        json!([])
    );
    second.write("go", "").text("evolve");
    assert_eq!(second.json("status")["hash"], whole.json("status")["hash"]);
    assert!(
        first.calls() + second.calls() <= whole.calls() + 2
            && second.read(".evolvenet/node/key") != first.read(".evolvenet/node/key")
    );
    second.text("deploy");
}

#[test]
fn the_task_files_that_a_task_file_lists_move_with_it() {
    let (first, second) = (Project::new(), Project::empty());
    let tasks = first.json("eval")["tasks"].as_u64().unwrap();
    first.write("more/new ones.ndjson", "{\"input\": \"cat\", \"expected\": \"dog\"}\n");
    first.write("more/all.jsonl", "\"../tasks.jsonl\"\n\"new ones.ndjson\"\n");
    first.text("set tasks=more/all.jsonl");
    first.text("export --with-tasks p.unit");
    second.text(&format!("import {}", first.path("p.unit").display()));
    assert_eq!(second.json("eval")["tasks"], tasks + 1);

    first.write("more/all.jsonl", format!("{}\n", json!(first.path("tasks.jsonl"))));
    assert_eq!(first.json("export --with-tasks whole.unit")["notes"], json!([]));
    first.write("more/all.jsonl", format!("{}\n", json!(second.path("tasks.jsonl"))));
    assert!(first.text("export --with-tasks q.unit").contains("outside the project's folder"));
    first.write("more/all.jsonl", "\"book.xlsx\"\n").write("more/book.xlsx", "PK");
    first.fails("eval", 2, &["`.xlsx` files are not read", ".csv, .tsv, .jsonl"]);
    assert!(first.text("export --with-tasks r.unit").contains("cannot be read"));
}

/// A unit's files and store, decoded.
fn content(unit: &str) -> String {
    use base64::Engine;
    let unit: Value = serde_json::from_str(unit).unwrap();
    let values = ["files", "store"]
        .into_iter()
        .flat_map(|part| unit["unit"][part].as_object().unwrap().values());
    values
        .map(|value| {
            String::from_utf8_lossy(
                &base64::engine::general_purpose::STANDARD
                    .decode(value.get(0).unwrap_or(value).as_str().unwrap())
                    .unwrap(),
            )
            .into_owned()
        })
        .collect()
}

#[test]
fn tasks_and_keys_go_only_when_asked_for() {
    const MARKER: &str = "zq7marker4471x";
    let project = Project::new();
    project.write(
        "tasks.jsonl",
        project.read("tasks.jsonl").replace("\",\"expected", &format!(" {MARKER}\",\"expected")),
    );
    project
        .append(
            "evolver.sh",
            r#"seen=$(echo "$brief" | grep -o 'zq7[a-z0-9]*' | head -1); echo "{\"why\": \"saw $seen\", \"state\": \"$seen\"}""#,
        )
        .text("evolve");
    let key = project.read(".evolvenet/node/key");
    for (flags, has_tasks, has_key) in
        [("", false, false), ("--with-tasks", true, false), ("--with-key", false, true)]
    {
        project.text(&format!("export {flags}"));
        let content = content(&project.read("project.unit"));
        assert_eq!((content.contains(MARKER), content.contains(key.trim())), (has_tasks, has_key));
    }
    let other = Project::empty();
    assert_eq!(
        other.json(&format!("import {}", project.path("project.unit").display()))["missing"],
        json!(["the task file"])
    );
    assert_eq!(other.json("status")["hash"], project.json("status")["hash"]);

    project.text("deploy");
    project.append("harness/rules.md", MARKER).text("propose --force");
    project.fails("export", 2, &["text from tasks"]);
    Project::new().write("harness/.env", "KEY=1").fails("export", 2, &[".env looks secret"]);
}

#[test]
fn a_damaged_or_escaping_unit_writes_nothing() {
    let (project, target) = (Project::new(), Project::empty());
    project.text("export");
    let (unit, import) =
        (project.read("project.unit"), format!("import {}", project.path("bad.unit").display()));
    for (bad, why) in [
        (unit.replace("agent.sh\":", "agent.py\":"), "checksum"),
        (unit.replace("\"agent.sh\":", "\"../agent.sh\":"), "must be relative"),
        (unit[..99].into(), "cut short"),
    ] {
        project.write("bad.unit", bad);
        target.fails(&import, 2, &[why]);
    }
    project.write("bad.unit", unit);
    std::os::unix::fs::symlink(project.path("harness"), target.path("harness")).unwrap();
    target.fails(&import, 2, &["in the way"]);
    assert_eq!(std::fs::read_dir(target.path("")).unwrap().count(), 1);
}

#[test]
fn only_the_holder_of_the_token_reaches_the_dashboard() {
    let project = Project::new();
    let mut server = Process(project.command("dashboard").stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (address, token) = url["http://".len()..].split_once("/#").unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    for (request, token, status) in [
        ("GET /", "", "200"),
        ("GET /api/page", "", "403"),
        ("POST /api/veto/abcd", "0", "403"),
        ("GET /api/veto/abcd", token, "404"),
        ("GET /api/page", token, "200"),
    ] {
        let (mut stream, mut reply) =
            (std::net::TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "{request} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert_eq!(reply.split(' ').nth(1), Some(status), "{request}");
    }
    server.signal(Signal::INT);
    assert_eq!(server.exit_code(), Some(0));
}

#[track_caller]
fn git(project: &Project, folder: &str, arguments: &str) -> String {
    let mut git = Command::new("git");
    let output = git
        .args(["-c", "user.name=a", "-c", "user.email=a@example.org"])
        .args(arguments.split(' '))
        .current_dir(project.path(folder))
        .output()
        .unwrap();
    assert!(output.status.success(), "git {arguments}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Git"]
fn the_history_is_a_repository_with_a_tag_and_a_card_for_each_version() {
    let project = Project::new();
    project.text("evolve");
    assert_eq!(project.json("git")["commits"], 2);
    project.text("revert v0");
    assert_eq!(project.json("git")["commits"], 1);
    assert_eq!(git(&project, "history", "tag"), "v0\nv1\nv2\n");
    assert!(
        git(&project, "history", "show v1:rules.md").contains("ant")
            && project.read("history/rules.md") == "# Rules\n"
    );
    assert!(git(&project, "history", "show v1:CARD.md").contains("Version 1: gain; the score on"));
    project.fails("git harness", 2, &["did not write"]);
}

#[test]
#[ignore = "needs Git"]
fn a_commit_a_merged_candidate_and_a_revert_all_reach_the_nodes() {
    let (hub, node) = (Hub::new(), team("ant"));
    let repository = |arguments: &str| git(&hub.project, "base", arguments);
    for step in ["init -b main", "add .", "commit -m start"] {
        repository(step);
    }
    let invite = hub.invite("a");
    let _processes =
        [hub.run("--require-approval"), node.spawn(&format!("node run --join {invite}"))];
    let reaches = |rules: &str, notes: &str| {
        hub.project.text("sync base");
        wait_for(|| {
            node.output("deploy --to live").status.success()
                && (node.read_so_far("live/rules.md"), node.read_so_far("live/notes.md"))
                    == (rules.into(), notes.into())
        });
    };
    let commit = |notes: &str| {
        hub.project.write("base/notes.md", notes);
        repository("commit -am notes");
    };

    wait_for(|| hub.project.json("status")["waiting"] == 1);
    let (id, candidate) = (node.first_adaptation(), hub.project.json("sync base"));
    assert!(candidate["description"].as_str().unwrap().contains("| a | its own offer |"));
    commit("one\n");
    repository(&format!("merge --no-edit {}", candidate["branch"].as_str().unwrap()));
    let merge = repository("rev-parse HEAD");
    reaches("# Rules\nant\n", "one\n");
    commit("two\n");
    reaches("# Rules\nant\n", "two\n");
    assert_stands(&hub.project, &id, "merged", "merged");
    repository(&format!("revert --no-edit -m 1 {}", merge.trim()));
    reaches("# Rules\n", "two\n");

    assert_stands(&hub.project, &id, "reverted", "reverted");

    // The node's evolver finds the same edit again, and it stays out.
    let round = hub.project.json("status")["round"].as_u64().unwrap();
    wait_for(|| {
        hub.project.json("aggregator round").is_object()
            && hub.project.json("status")["round"].as_u64().unwrap() > round + 1
    });
    assert_eq!(hub.project.json("sync base")["branch"], Value::Null);
    reaches("# Rules\n", "two\n");
}

#[test]
fn importing_a_folder_points_to_init() {
    let project = Project::empty();
    project.write("prompts/rules.md", "# Rules\n");
    let advice = format!("`evolvenet init --from {}`", project.path("prompts").display());
    project.fails("import prompts", 2, &["is a folder", &advice]);
    assert!(!project.path(".evolvenet").exists());
}
