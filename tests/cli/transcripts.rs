//! Drafts and experience from model-written transcripts. `tests/hosts` has those that the real hosts write.

use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "sk-ant-q7Rt2mZx9Lw4Vb8Nc3Kdq7Rt2mZx9";
const CORRECTION: &str = "No, the quarterly ledger is always kept in euros";

fn claude(folder: &str, turns: &[(&str, Value)]) -> String {
    let line = |(at, (kind, content)): (usize, &(&str, Value))| {
        json!({"type": kind, "cwd": folder, "timestamp": format!("2026-01-01T10:00:{at:02}Z"), "message": {"content": content}}).to_string() + "\n"
    };
    turns.iter().enumerate().map(line).collect()
}

fn with_transcripts() -> Project {
    let project = Project::new();
    project.write(
        "harness/skills/release/SKILL.md",
        "---\nname: release\ndescription: Ship\n---\nShip.\n",
    );
    let (folder, said) =
        (project.0.path().to_str().unwrap(), json!([{"type": "text", "text": "Done."}]));
    let corrected = [
        ("user", json!(format!("Convert the ledger with {KEY}"))),
        ("assistant", said.clone()),
        ("user", json!(CORRECTION)),
    ];
    let missed = [
        ("user", json!("Cut a release")),
        ("assistant", said.clone()),
        ("user", json!("<command-name>/release</command-name>")),
    ];
    let fine = [("user", json!("Add a flag")), ("assistant", said), ("user", json!("Thanks"))];
    let codex = |kind, payload| {
        json!({"timestamp": "2026-01-02T10:00:00Z", "type": kind, "payload": payload}).to_string()
            + "\n"
    };
    let failure = |id: u8| {
        codex("response_item", json!({"type": "function_call", "call_id": id.to_string(), "arguments": r#"{"command": ["bash", "-lc", "make site"]}"#}))
            + codex("response_item", json!({"type": "function_call_output", "call_id": id.to_string(), "output": "Exit code: 2\nno rule"})).as_str()
    };
    let start = [
        codex("session_meta", json!({"cwd": folder})),
        codex("event_msg", json!({"type": "user_message", "message": "Build the site"})),
    ];
    let damage =
        format!("{{\"type\": \"novel\"}}\n{}\n{{\"type\": \"user\", \"mess", "x".repeat(3 << 20));
    project
        .write(
            "logs/a.jsonl",
            format!(
                "\u{feff}{}",
                claude(folder, &[&corrected[..], &missed, &fine].concat()).replace('\n', "\r\n")
            ) + damage.as_str(),
        )
        .write("logs/resumed.jsonl", claude(folder, &corrected))
        .write(
            "logs/other.jsonl",
            claude(
                "/elsewhere",
                &[("user", json!("Theirs")), corrected[1].clone(), corrected[2].clone()],
            ),
        )
        .write("logs/rollout-1.jsonl", start.concat() + [1, 2, 3].map(failure).concat().as_str());
    project
}

fn id_of(project: &Project, cause: &str) -> String {
    let drafts = project.json("tasks drafts");
    drafts["drafts"].as_array().unwrap().iter().find(|draft| draft["causes"][0] == cause).unwrap()["id"].as_str().unwrap().into()
}

#[test]
fn what_went_wrong_is_drafted_once_without_secrets_and_waits_for_the_owner() {
    let project = with_transcripts();
    let before = project.read("tasks.jsonl");
    let mined = project.json("tasks mine --transcripts logs");
    assert_eq!(mined["causes"], json!({"correction": 1, "failing-command": 1, "missed-skill": 1}));
    assert_eq!(mined["skipped"], json!({"unknown": 1, "cut_off": 1, "too_long": 1}));
    assert_eq!([&mined["sessions"], &mined["other_sessions"]], [3, 1]);
    assert!(
        project.text("tasks drafts").contains(CORRECTION)
            && !project.read(".evolvenet/node/drafts.json").contains(&KEY[8..])
    );
    assert_eq!(project.read("tasks.jsonl"), before);

    project.fails("tasks accept nothing", 2, &["tasks drafts"]);
    project.text(&format!("tasks accept {}", id_of(&project, "missed-skill")));
    assert_eq!(project.json("tasks drop --all")["dropped"].as_array().unwrap().len(), 2);
    let row = project.rows().pop().unwrap();
    assert_eq!(
        [&row["input"], &row["skill"], &row["should_trigger"]],
        [&json!("Cut a release"), &json!("release"), &json!(true)]
    );
    assert_eq!(project.json("eval")["tasks"], 31);
    assert_eq!(project.json("tasks mine --transcripts logs")["drafted"], 0);
}

#[test]
fn the_evolver_reads_experience_after_a_notice_and_none_of_it_leaves_or_decides() {
    let project = with_transcripts();
    project.text("tasks mine --transcripts logs");
    project.text(&format!("tasks drop {}", id_of(&project, "failing-command")));
    let outcome = |input: &str| {
        json!({"input": input, "score": 0, "feedback": format!("reported {KEY}")}).to_string()
            + "\n"
    };
    let of_tasks: String =
        project.rows().iter().map(|row| outcome(row["input"].as_str().unwrap())).collect();
    project.write(".evolvenet/node/outcomes.jsonl", of_tasks + outcome("Live work").as_str());
    project
        .append("evolver.sh", &format!("echo '{CORRECTION}' >> \"$EVOLVENET_HARNESS/rules.md\"\n"));
    let output = project.output("evolve");
    // The twelve are those whose tasks are visible.
    assert!(String::from_utf8_lossy(&output.stderr).contains(
        "2 episodes from transcripts and 13 outcomes reported over MCP will go to the evolver"
    ));
    let briefs = project.read("briefs.log");
    assert!(
        briefs.contains(CORRECTION)
            && briefs.contains("Live work")
            && !briefs.contains("make site")
            && !briefs.contains(&KEY[8..])
    );
    assert!(
        project.text("diff").contains(CORRECTION)
            && !project.text("review outgoing").contains(CORRECTION)
    );

    assert_eq!(
        project.json(&format!("tasks accept {}", id_of(&project, "missed-skill")))["practice"],
        1
    );
    assert_eq!(project.json("check")["splits"], json!({"visible": 13, "hidden": 9, "held_out": 9}));

    let closed = with_transcripts();
    closed.append("evolvenet.toml", "experience = false\n").text("tasks mine --transcripts logs");
    closed.write("evolver.sh", project.read("evolver.sh")).text("evolve");
    assert!(
        !closed.read("briefs.log").contains(CORRECTION)
            && closed.text("review outgoing").contains(CORRECTION)
    );
}
