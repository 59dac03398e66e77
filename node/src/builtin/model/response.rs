//! What a response of each API says.

use serde_json::{Value, json};

use super::{Api, Reply, Said, ToolCall, reading::without_reasoning};

/// Parts of the reasons with which a reply ends when the server could not finish it.
const OUTAGES: [&str; 6] = ["error", "abort", "cancel", "timeout", "insufficient", "overload"];

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn blocks<'a>(content: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    content.as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn text_of_blocks(content: &Value, kind: &str) -> String {
    blocks(content, kind).map(|block| text(&block[kind])).collect()
}

fn of_openai(json: &Value) -> Option<Said> {
    let (choice, usage) = (json["choices"].get(0)?, &json["usage"]);
    let (message, finish) = (choice.get("message")?, choice["finish_reason"].as_str());
    // A gateway whose provider fails after the status line has gone out.
    if finish.is_some_and(|finish| OUTAGES.iter().any(|word| finish.contains(word)))
        || choice["error"].is_object()
    {
        return None;
    }
    // Gemini counts its thinking only in the total.
    let with_thinking = |(input, output): (u64, u64)| {
        (input, output.max(usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input)))
    };
    let call = |call: &Value| {
        let arguments = &call["function"]["arguments"];
        let arguments = match arguments.as_str().map(str::trim) {
            Some("") => json!({}),
            Some(written) => serde_json::from_str(written).unwrap_or(arguments.clone()),
            None => arguments.clone(),
        };
        ToolCall { id: text(&call["id"]), name: text(&call["function"]["name"]), arguments }
    };
    let mut kept = message.as_object()?.clone();
    kept.retain(|key, value| key == "content" || !value.is_null() && *value != json!([]));
    kept.insert("role".into(), "assistant".into());
    let reply = Reply {
        text: [
            text(&message["content"]),
            text_of_blocks(&message["content"], "text"),
            text(&message["refusal"]),
        ]
        .concat(),
        reasoning: [text(&message["reasoning"]), text(&message["reasoning_content"])].concat(),
        cut_off: matches!(finish, Some("length" | "content_filter")),
        usage: usage["prompt_tokens"]
            .as_u64()
            .zip(usage["completion_tokens"].as_u64())
            .map(with_thinking),
    };
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(call).collect();
    Some(Said { reply, calls, message: kept.into(), is_out_of_room: finish == Some("length") })
}

fn of_anthropic(json: &Value) -> Option<Said> {
    let (content, usage, stop) =
        (json.get("content")?, &json["usage"], json["stop_reason"].as_str());
    let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"]
        .map(|name| usage[name].as_u64().unwrap_or(0));
    let input = usage["input_tokens"]
        .as_u64()
        .map(|input| cached.into_iter().fold(input, u64::saturating_add));
    let call = |block: &Value| ToolCall {
        id: text(&block["id"]),
        name: text(&block["name"]),
        arguments: block["input"].clone(),
    };
    Some(Said {
        reply: Reply {
            text: text_of_blocks(content, "text"),
            reasoning: text_of_blocks(content, "thinking"),
            cut_off: !matches!(stop, None | Some("end_turn" | "stop_sequence" | "tool_use")),
            usage: input.zip(usage["output_tokens"].as_u64()),
        },
        calls: blocks(content, "tool_use").map(call).collect(),
        message: json!({"role": "assistant", "content": content}),
        is_out_of_room: stop == Some("max_tokens"),
    })
}

impl Api {
    /// `None` if this is no reply at all.
    pub(super) fn reply(self, json: &Value) -> Option<Said> {
        let mut said = if self == Self::Openai { of_openai(json) } else { of_anthropic(json) }?;
        let has_ended =
            json["choices"][0]["finish_reason"].is_string() || json["stop_reason"].is_string();
        if !has_ended && said.reply.text.is_empty() && said.calls.is_empty() {
            return None;
        }
        let whole = std::mem::take(&mut said.reply.text);
        let (thought, answer) = without_reasoning(&whole);
        said.reply.reasoning += thought;
        said.reply.text = answer.to_owned();
        if said.reply.cut_off {
            // Its arguments may be cut off too.
            said.calls.clear();
        }
        Some(said)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finished_answer_is_complete() {
        let text = |message: Value, finish: Value| {
            Api::Openai
                .reply(&json!({"choices": [{"message": message, "finish_reason": finish}]}))
                .unwrap()
                .reply
                .complete()
                .ok()
        };
        assert_eq!(
            text(json!({"content": "hm</think>\nyes"}), Value::Null).as_deref(),
            Some("yes")
        );
        assert_eq!(text(json!({"content": "<think>Perhaps rule two"}), "stop".into()), None);
        assert_eq!(text(json!({"content": "Perhaps rule two"}), "length".into()), None);
        assert_eq!(text(json!({"content": null, "reasoning": "hm"}), "stop".into()), None);
    }

    #[test]
    fn what_a_server_could_not_finish_is_no_reply() {
        for (content, finish) in [
            ("", json!(null)),
            ("Par", json!("abort")),
            ("Par", json!("insufficient_system_resource")),
        ] {
            let reply =
                json!({"choices": [{"message": {"content": content}, "finish_reason": finish}]});
            assert!(Api::Openai.reply(&reply).is_none(), "{reply}");
        }
        assert!(Api::Anthropic.reply(&json!({"content": [], "stop_reason": null})).is_none());
    }

    #[test]
    fn an_anthropic_reply_counts_cached_input() {
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": null, "output_tokens": 300});
        let content =
            json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "yes"}]);
        let reply = Api::Anthropic
            .reply(&json!({"content": content, "stop_reason": "end_turn", "usage": usage}))
            .unwrap()
            .reply;
        assert_eq!((reply.tokens(), reply.complete()), (321, Ok("yes".into())));
    }
}
