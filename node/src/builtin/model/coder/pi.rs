//! Pi, through `pi -p`.

use std::path::PathBuf;

use harness::hosts::Host;
use protocol::Syntax;
use serde_json::{Map, Value};

use super::{
    driver::{Driver, Launch, Order},
    home::{Home, settings, users_folder},
    session::{Ending, Session, items, sum, text_in},
};
use crate::Fault;

const VARIABLES: [&str; 15] = [
    "PI_",
    "ANTHROPIC_",
    "OPENAI_",
    "AZURE_OPENAI_",
    "GEMINI_",
    "AWS_",
    "OPENROUTER_",
    "AI_GATEWAY_",
    "GROQ_",
    "XAI_",
    "MISTRAL_",
    "DEEPSEEK_",
    "CEREBRAS_",
    "FIREWORKS_",
    "MOONSHOT_",
];
const ACCESS: [&str; 4] = ["defaultProvider", "defaultModel", "defaultThinkingLevel", "transport"];
const MODELS: &str = "models.json";

pub(super) struct Pi;

fn users() -> PathBuf {
    users_folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

impl Driver for Pi {
    fn access(&self) -> Result<Map<String, Value>, Fault> {
        let mut keys = settings(&users().join("settings.json"), Syntax::Json)?;
        keys.retain(|key, _| ACCESS.contains(&key.as_str()));
        Ok(keys)
    }

    fn launch(&self, order: &Order, home: &mut Home) -> Result<Launch, Fault> {
        home.write("settings.json", &Value::Object(self.access()?).to_string())?;
        if users().join(MODELS).is_file() {
            std::fs::copy(users().join(MODELS), home.path().join(MODELS))?;
        }
        home.lend(&users().join("auth.json"), order.is_sandboxed)?;
        // Left to find skills by itself, it would also find the user's own.
        let mut launch = Launch::new("-p --mode json --no-session --no-skills", &VARIABLES);
        for folder in Host::Pi.skills().iter().filter(|folder| order.folder.join(folder).is_dir()) {
            launch.option("--skill", Some(order.folder.join(folder).display()));
        }
        launch.option("--model", order.model);
        Ok(Launch { home_variable: Some("PI_CODING_AGENT_DIR"), ..launch })
    }

    fn read(&self, event: &Value, session: &mut Session) {
        let message = &event["message"];
        match (event["type"].as_str(), message["role"].as_str()) {
            (Some("message_end"), Some("assistant")) => {
                let mut said = String::new();
                for block in items(&message["content"]) {
                    match (block["type"].as_str(), block["name"].as_str()) {
                        (Some("toolCall"), Some(tool)) => {
                            session.call(&block["id"], tool, &block["arguments"])
                        }
                        (Some("text"), _) => said += &text_in(block),
                        _ => {}
                    }
                }
                session.say(&said);
                session.tokens +=
                    sum(&message["usage"], &["input", "output", "cacheRead", "cacheWrite"]);
                session.money += message["usage"]["cost"]["total"].as_f64().unwrap_or(0.0);
                session.ending = Some(match message["stopReason"].as_str() {
                    Some("error" | "aborted") => {
                        Ending::of_message(&text_in(&message["errorMessage"]))
                    }
                    _ => Ending::Answer(said),
                });
            }
            (Some("message_end"), Some("toolResult")) => session.result(
                &message["toolCallId"],
                &text_in(&message["content"]),
                message["isError"] == true,
            ),
            _ => {}
        }
    }
}
