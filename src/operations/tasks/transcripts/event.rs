//! What a line of a transcript says, in one form for all hosts.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Hosts put their own messages into the user's turn, between tags.
static INJECTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:<[a-z]+[-_][a-z_-]+[ >]|<skill>|# AGENTS\.md instructions|Caveat: )")
        .expect("valid regex")
});

/// Where a session is.
#[derive(Clone, Default)]
pub struct Place {
    pub folder: String,
    pub branch: Option<String>,
    /// The commit that it started on, if the host notes that.
    pub commit: Option<String>,
}

pub enum Event {
    Place(Place),
    Prompt(String),
    /// The user has run a slash command, which may be a skill.
    Invoked {
        name: String,
        arguments: String,
    },
    /// The user has stopped the agent, or refused it a tool.
    Interrupted,
    Said(String),
    Skill(String),
    Call {
        id: String,
        is_command: bool,
        tool: String,
        input: String,
    },
    Result {
        id: String,
        has_failed: bool,
        output: String,
    },
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The texts in a string, or in a list of parts.
pub fn texts(content: &Value) -> Vec<&str> {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect()
}

/// What the user has typed, if anything.
pub fn prompt(content: &Value) -> Option<Event> {
    let own: Vec<_> = texts(content)
        .into_iter()
        .map(str::trim)
        .filter(|text| !text.is_empty() && !INJECTED.is_match(text))
        .collect();
    (!own.is_empty()).then(|| Event::Prompt(own.join("\n")))
}
