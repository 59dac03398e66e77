//! The `llm` agent: a model, prompted from the harness.
//!
//! The harness's Markdown and text files are the system prompt, in the order of their paths. Cards
//! are retrieved for each task and follow it, so that a server can cache the part that is fixed.

use protocol::{Digest, Harness, Syntax, text_of};
use serde_json::Value;

use super::{Agent, Answer, Request};
use crate::{
    evolver::Cards,
    model::{Chat, Model},
    work::Fault,
};

/// It may set `temperature`, and how many `cards` are retrieved.
const PARAMETERS: &str = "parameters.toml";

pub struct LlmAgent(pub Model);

fn instructions(harness: &Harness) -> String {
    let prose = harness.files().filter(|(path, _)| {
        ["md", "txt"].contains(&path.extension().as_str()) && !Cards::is_card(path)
    });
    prose
        .filter_map(|(_, file)| file.text())
        .map(|text| text.trim_start_matches('\u{feff}').trim())
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// An input that is a list of chat messages is passed on as one. Any other is the user's turn.
fn add_input(chat: &mut Chat, input: &Value) {
    let messages = input
        .as_array()
        .filter(|all| !all.is_empty() && all.iter().all(|message| message["role"].is_string()));
    let Some(messages) = messages else {
        return chat.turns.push(("user".into(), text_of(input).into()));
    };
    for message in messages {
        let parts = message["content"]
            .as_array()
            .map(|parts| parts.iter().map(|part| text_of(&part["text"])).collect());
        let text: String = parts.unwrap_or_else(|| text_of(&message["content"]).into());
        match message["role"].as_str() {
            Some("system") => chat.system += &format!("\n\n{text}"),
            Some("assistant") => chat.turns.push(("assistant".into(), text)),
            _ => chat.turns.push(("user".into(), text)),
        }
    }
}

impl Agent for LlmAgent {
    fn fingerprint(&self) -> Digest {
        protocol::Hasher::new("llm agent 1").digest(self.0.fingerprint()).finish()
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let harness = &request.harness.harness;
        let parameters = Syntax::Toml.parse(harness.text(PARAMETERS).unwrap_or_default());
        let parameters =
            parameters.map_err(|problem| Fault::Failed(format!("{PARAMETERS}: {problem}")))?;
        let mut chat = Chat {
            system: instructions(harness),
            temperature: parameters["temperature"].as_f64(),
            turns: Vec::new(),
        };
        let cards = Cards::retrieve(harness, &text_of(request.input));
        let cards = &cards[..cards.len().min(parameters["cards"].as_u64().unwrap_or(3) as usize)];
        let mut trace = String::new();
        for (path, card) in cards {
            chat.system += &format!("\n\nA note from a similar task:\n{}", card.trim());
            trace += &format!("given {path}\n");
        }
        add_input(&mut chat, request.input);
        let reply = self.0.ask(&chat)?;
        trace.extend(
            (!reply.reasoning.is_empty()).then(|| format!("reasoning: {}\n", reply.reasoning)),
        );
        // That is the harness's doing as much as a wrong answer is, and an evolver should know.
        trace.extend(reply.cut_off.then_some("the reply was cut off\n"));
        Ok(Answer { tokens: reply.tokens(), output: reply.text, trace })
    }
}
