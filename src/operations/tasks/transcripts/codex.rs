//! Codex's transcripts. They have most things twice: as the model's items, and as events for the user.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::event::{Event, Place, prompt, text, texts};

const BOOKKEEPING: [&str; 4] = ["compacted", "token_usage_record", "turn_context", "world_state"];

static EXIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:"exit_code": ?|exit code:? |exited with code )(-?\d+)"#)
        .expect("valid regex")
});

/// A command, without the shell that runs it.
fn call(id: &Value, command: &Value) -> Event {
    let words: Vec<_> = command.as_array().into_iter().flatten().map(text).collect();
    let input = match &words[..] {
        [] => text(command),
        [_, option, script] if option.starts_with('-') && option.ends_with('c') => script.clone(),
        _ => words.join(" "),
    };
    Event::Call { id: text(id), is_command: !input.is_empty(), tool: "shell".into(), input }
}

fn of_item(item: &Value) -> Vec<Event> {
    let said = || Event::Said(texts(item.get("content").unwrap_or(&item["message"])).join("\n"));
    match (item["type"].as_str().unwrap_or_default(), item["role"].as_str()) {
        ("item_completed", _) => of_item(&item["item"]),
        ("message", Some("user")) | ("UserMessage", _) => Vec::from_iter(prompt(&item["content"])),
        ("user_message", _) => Vec::from_iter(prompt(&item["message"])),
        ("message", Some("assistant")) | ("AgentMessage" | "agent_message", _) => vec![said()],
        ("turn_aborted", _) => vec![Event::Interrupted],
        ("CommandExecution", _) => {
            let has_failed = item["exit_code"].as_i64().is_some_and(|code| code != 0);
            let result = Event::Result {
                id: text(&item["id"]),
                has_failed,
                output: text(&item["aggregated_output"]),
            };
            vec![call(&item["id"], &item["command"]), result]
        }
        ("function_call", _) => {
            let arguments: Value =
                serde_json::from_str(item["arguments"].as_str().unwrap_or_default())
                    .unwrap_or_default();
            vec![call(&item["call_id"], arguments.get("cmd").unwrap_or(&arguments["command"]))]
        }
        ("function_call_output", _) => {
            let output = texts(&item["output"]).join("\n");
            let has_failed = EXIT.captures(&output).map(|found| &found[1] != "0");
            Vec::from_iter(has_failed.map(|has_failed| Event::Result {
                id: text(&item["call_id"]),
                has_failed,
                output,
            }))
        }
        _ => Vec::new(),
    }
}

/// `None` for a line of an unknown type.
pub fn events(line: &Value) -> Option<Vec<Event>> {
    let payload = &line["payload"];
    match line["type"].as_str()? {
        "session_meta" => {
            let [branch, commit] =
                ["branch", "commit_hash"].map(|key| payload["git"][key].as_str().map(Into::into));
            Some(vec![Event::Place(Place { folder: text(&payload["cwd"]), branch, commit })])
        }
        "response_item" | "event_msg" => Some(of_item(payload)),
        other => BOOKKEEPING.contains(&other).then(Vec::new),
    }
}
