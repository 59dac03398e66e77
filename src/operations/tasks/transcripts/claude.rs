//! Claude Code's transcripts.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::event::{Event, Place, prompt, text, texts};

/// How the types of lines start that hold nothing of the conversation.
const BOOKKEEPING: [&str; 19] = [
    "agent-",
    "ai-title",
    "atis-",
    "call-started",
    "tools-used",
    "api-",
    "attachment",
    "cost-",
    "custom-title",
    "file-history",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "summary",
    "system",
    "tag",
];
const INTERRUPTED: &str = "[Request interrupted by user";
const REFUSED: &str = "The user doesn't want to proceed";
const THEN_SAID: &str = "the user said:";

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<command-name>/?(.*?)</command-name>(?:.*<command-args>(.*?)</command-args>)?")
        .expect("valid regex")
});

fn blocks(content: &Value) -> impl Iterator<Item = &Value> {
    content.as_array().into_iter().flatten()
}

fn of_user(content: &Value, events: &mut Vec<Event>) {
    for block in blocks(content).filter(|block| block["type"] == "tool_result") {
        let output = texts(&block["content"]).join("\n");
        if output.starts_with(REFUSED) {
            events.push(Event::Interrupted);
            events.extend(output.split_once(THEN_SAID).and_then(|(_, said)| prompt(&said.into())));
        } else {
            events.push(Event::Result {
                id: text(&block["tool_use_id"]),
                has_failed: block["is_error"] == true,
                output,
            });
        }
    }
    let typed = texts(content).join("\n");
    events.extend(match COMMAND.captures(&typed).filter(|_| typed.starts_with("<command-")) {
        Some(found) => Some(Event::Invoked {
            name: found[1].into(),
            arguments: found.get(2).map_or("", |it| it.as_str()).into(),
        }),
        None if typed.starts_with(INTERRUPTED) => Some(Event::Interrupted),
        None => prompt(content),
    });
}

fn of_agent(block: &Value) -> Option<Event> {
    let (tool, input) = (text(&block["name"]), &block["input"]);
    Some(match block["type"].as_str()? {
        "text" => Event::Said(text(&block["text"])),
        "tool_use" if tool == "Skill" => {
            Event::Skill(text(input.get("skill").unwrap_or(&input["command"])))
        }
        "tool_use" => {
            let named =
                ["command", "file_path", "pattern"].iter().find_map(|key| input[key].as_str());
            Event::Call {
                id: text(&block["id"]),
                is_command: tool == "Bash",
                tool,
                input: named.unwrap_or_default().into(),
            }
        }
        _ => return None,
    })
}

/// `None` for a line of an unknown type.
pub fn events(line: &Value) -> Option<Vec<Event>> {
    let (kind, content) = (line["type"].as_str()?, &line["message"]["content"]);
    let place = |folder: &str| Place {
        folder: folder.into(),
        branch: line["gitBranch"].as_str().map(Into::into),
        commit: None,
    };
    let mut events = Vec::from_iter(line["cwd"].as_str().map(place).map(Event::Place));
    match kind {
        "user" | "assistant"
            if ["isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage"]
                .iter()
                .any(|key| line[key] == true) => {}
        "user" => of_user(content, &mut events),
        "assistant" => events.extend(
            blocks(content)
                .filter_map(of_agent)
                .chain(content.as_str().map(|said| Event::Said(said.into()))),
        ),
        _ if BOOKKEEPING.iter().any(|start| kind.starts_with(start)) => {}
        _ => return None,
    }
    Some(events)
}
