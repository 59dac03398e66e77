//! A task's input as turns of a conversation, from the messages of OpenAI, Anthropic or Inspect.

use protocol::text_of;
use serde_json::Value;

use crate::{
    model::{Conversation, Image, Part, Turn},
    template::messages_in,
    words::clip,
    work::Fault,
};

fn part_of(part: &Value) -> Result<Part, Fault> {
    if let Some(text) = part.as_str().or(part["text"].as_str()) {
        return Ok(Part::Text(text.into()));
    }
    let (kind, source) = (part["type"].as_str().unwrap_or("unknown"), &part["source"]);
    let places = [
        &part["image"],
        &part["image_url"],
        &part["image_url"]["url"],
        &source["url"],
        &source["data"],
    ];
    let found = places.into_iter().find_map(Value::as_str).filter(|_| kind.contains("image"));
    let found = found.ok_or_else(|| {
        Fault::Failed(format!(
            "the task has a part of type `{kind}`, and the `llm` agent sends only text and images"
        ))
    })?;
    let url = match source["media_type"].as_str() {
        _ if ["data:", "http://", "https://"].iter().any(|start| found.starts_with(start)) => {
            found.into()
        }
        Some(media) => format!("data:{media};base64,{found}"),
        None => {
            let problem = format!("the image `{}` is neither a URL nor data", clip(found, 80));
            return Err(Fault::Failed(problem));
        }
    };
    let detail = part["detail"].as_str().or(part["image_url"]["detail"].as_str());
    Ok(Part::Image(Image { url, detail: detail.map(Into::into) }))
}

/// A list of chat messages is passed on as one. Any other input is the user's turn.
pub(super) fn add(chat: &mut Conversation, input: &Value) -> Result<(), Fault> {
    let Some(messages) = messages_in(input) else {
        chat.turns.push(Turn::user(text_of(input)));
        return Ok(());
    };
    for message in messages {
        let mut parts = match message["content"].as_array() {
            Some(parts) => parts.iter().map(part_of).collect::<Result<_, _>>()?,
            None => vec![Part::Text(text_of(&message["content"]).into())],
        };
        // Calls in a task's history are of tools that this agent does not have.
        let calls = Some(&message["tool_calls"]).filter(|calls| calls[0].is_object());
        parts.extend(calls.map(|calls| Part::Text(calls.to_string())));
        let role = message["role"].as_str().unwrap_or_default();
        let text = || {
            let problem =
                format!("the task has an image in a `{role}` message; move it to a `user` one");
            Part::all_text(&parts).ok_or(Fault::Failed(problem))
        };
        match role {
            "system" | "developer" => {
                let gap = if chat.system.is_empty() { "" } else { "\n\n" };
                chat.system += &format!("{gap}{}", text()?);
            }
            "assistant" => chat.turns.push(Turn::Assistant(text()?)),
            _ => chat.turns.push(Turn::User(parts)),
        }
    }
    Ok(())
}
