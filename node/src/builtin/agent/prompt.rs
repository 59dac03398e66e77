//! From a harness and a task to a chat.
//!
//! What is the same for every task comes first, so that a server can cache it: the instructions
//! and the tools. Then come the cards and the examples that are retrieved for the task.

use protocol::{Harness, Syntax, text_of};
use serde::Deserialize;
use serde_json::Value;

use super::tools;
use crate::{cards, examples, model::Chat, work::Fault};

const PARAMETERS: &str = "parameters.toml";
/// However many tool calls and retries a harness asks for, a rollout makes no more than this of each.
const MAX_TURNS: usize = 16;

/// `parameters.toml`. Other keys are the hooks' own.
#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Parameters {
    temperature: Option<f64>,
    cards: usize,
    examples: usize,
    pub tool_calls: usize,
    pub retries: usize,
}

impl Default for Parameters {
    fn default() -> Self {
        Self { temperature: None, cards: 3, examples: 3, tool_calls: 4, retries: 1 }
    }
}

impl Parameters {
    pub fn of(harness: &Harness) -> Result<Self, Fault> {
        let parsed = Syntax::Toml.read(harness.text(PARAMETERS).unwrap_or_default());
        let read = parsed.and_then(|value| Ok(Self::deserialize(value)?));
        let read = read.map_err(|problem| Fault::Failed(format!("{PARAMETERS}: {problem}")))?;
        Ok(Self {
            tool_calls: read.tool_calls.min(MAX_TURNS),
            retries: read.retries.min(MAX_TURNS),
            ..read
        })
    }
}

/// Files under `data/` are for hooks and tools to read.
fn instructions(harness: &Harness) -> String {
    let prose = harness.files().filter(|(path, _)| {
        let is_apart = [examples::FOLDER, "data/", protocol::capability::FILE]
            .iter()
            .any(|folder| path.as_str().starts_with(folder));
        ["md", "txt"].contains(&path.extension().as_str()) && !cards::is_card(path) && !is_apart
    });
    let texts = prose
        .filter_map(|(_, file)| file.text())
        .map(|text| text.trim_start_matches('\u{feff}').trim().to_owned());
    texts.chain(tools::listing(harness)).collect::<Vec<_>>().join("\n\n")
}

/// An input that is a list of chat messages is passed on as one. Any other is the user's turn.
fn add_input(chat: &mut Chat, input: &Value) -> Result<(), Fault> {
    let messages = input
        .as_array()
        .filter(|all| !all.is_empty() && all.iter().all(|message| message["role"].is_string()));
    let Some(messages) = messages else {
        chat.turns.push(("user".into(), text_of(input).into()));
        return Ok(());
    };
    for message in messages {
        let text_in = |part: &Value| {
            let kind = part["type"].as_str().unwrap_or("unknown");
            let problem = format!(
                "the task has a part of type `{kind}`, and the `llm` agent sends only text"
            );
            part.as_str().or(part["text"].as_str()).map(str::to_owned).ok_or(Fault::Failed(problem))
        };
        let text: String = match message["content"].as_array() {
            Some(parts) => parts.iter().map(text_in).collect::<Result<_, _>>()?,
            None => text_of(&message["content"]).into(),
        };
        match message["role"].as_str() {
            Some("system") => chat.system += &format!("\n\n{text}"),
            Some("assistant") => chat.turns.push(("assistant".into(), text)),
            _ => chat.turns.push(("user".into(), text)),
        }
    }
    Ok(())
}

/// The chat for a task. Cards and examples that would take it past `room` bytes are left out.
pub fn prompt(
    harness: &Harness,
    input: &Value,
    context: &[String],
    room: usize,
) -> Result<Chat, Fault> {
    let (parameters, text) = (Parameters::of(harness)?, text_of(input));
    let mut chat = Chat {
        system: instructions(harness),
        temperature: parameters.temperature,
        turns: Vec::new(),
    };
    add_input(&mut chat, input)?;
    chat.system.extend(context.iter().map(|found| format!("\n\n{found}")));
    for (_, card) in cards::retrieve(harness, &text).into_iter().take(parameters.cards) {
        let note = format!("\n\nA note from a similar task:\n{}", card.trim());
        chat.system.extend((chat.bytes() + note.len() <= room).then_some(note));
    }
    for (input, answer) in examples::retrieve(harness, &text, parameters.examples).into_iter().rev()
    {
        chat.turns.splice(..0, [("user".into(), input), ("assistant".into(), answer)]);
        if chat.bytes() > room {
            chat.turns.drain(..2);
        }
    }
    Ok(chat)
}
