//! The shapes of the two APIs.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::HeaderMap;

use super::{Chat, Reply, reading::without_reasoning};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Openai,
    Anthropic,
}

impl Api {
    pub(super) fn url(self, base: &str) -> String {
        let path = if self == Self::Openai { "/chat/completions" } else { "/messages" };
        // Azure has the version of its API in the query.
        let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let base = base.trim_end_matches('/').trim_end_matches(path);
        let has_path = base.splitn(4, '/').count() == 4;
        format!("{base}{}{path}{query}", if has_path { "" } else { "/v1" })
    }

    pub(super) fn headers(self, key: Option<&str>) -> Vec<(&'static str, String)> {
        match self {
            Self::Openai => {
                Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
            }
            Self::Anthropic => [("anthropic-version", "2023-06-01")]
                .into_iter()
                .chain(key.map(|key| ("x-api-key", key)))
                .map(|(n, v)| (n, v.into()))
                .collect(),
        }
    }

    pub(super) fn body(self, model: &str, chat: &Chat, cap: usize, effort: Option<&str>) -> Value {
        let mut messages: Vec<_> =
            chat.turns.iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
        let mut body = json!({"model": model, "max_tokens": cap});
        match self {
            _ if chat.system.is_empty() => {}
            Self::Openai => messages.insert(0, json!({"role": "system", "content": chat.system})),
            Self::Anthropic => body["system"] = chat.system.as_str().into(),
        }
        body["messages"] = messages.into();
        match (self, effort) {
            (Self::Openai, Some(effort)) => body["reasoning_effort"] = effort.into(),
            (Self::Anthropic, Some(effort)) => body["output_config"] = json!({"effort": effort}),
            (_, None) => {}
        }
        body
    }

    /// `None` if this is no reply at all.
    pub(super) fn reply(self, json: &Value) -> Option<Reply> {
        let (usage, text) =
            (&json["usage"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let blocks = |content: &Value, kind: &str| {
            content
                .as_array()
                .into_iter()
                .flatten()
                .filter(|block| block["type"] == kind)
                .map(|block| text(&block[kind]))
                .collect::<String>()
        };
        let mut reply = match self {
            Self::Openai => {
                let (choice, message) =
                    (&json["choices"][0], json["choices"].get(0)?.get("message")?);
                // A gateway whose provider fails after the status line has gone out.
                if choice["finish_reason"] == "error" || choice["error"].is_object() {
                    return None;
                }
                // Gemini counts its thinking only in the total.
                let with_thinking = |(input, output): (u64, u64)| {
                    (
                        input,
                        output
                            .max(usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input)),
                    )
                };
                Reply {
                    text: text(&message["content"]) + blocks(&message["content"], "text").as_str(),
                    reasoning: text(&message["reasoning"])
                        + text(&message["reasoning_content"]).as_str(),
                    cut_off: matches!(
                        choice["finish_reason"].as_str(),
                        Some("length" | "content_filter")
                    ),
                    usage: usage["prompt_tokens"]
                        .as_u64()
                        .zip(usage["completion_tokens"].as_u64())
                        .map(with_thinking),
                }
            }
            Self::Anthropic => {
                let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"]
                    .map(|name| usage[name].as_u64().unwrap_or(0));
                let input = usage["input_tokens"]
                    .as_u64()
                    .map(|input| cached.into_iter().fold(input, u64::saturating_add));
                Reply {
                    text: blocks(json.get("content")?, "text"),
                    reasoning: blocks(&json["content"], "thinking"),
                    cut_off: !matches!(
                        json["stop_reason"].as_str(),
                        None | Some("end_turn" | "stop_sequence")
                    ),
                    usage: input.zip(usage["output_tokens"].as_u64()),
                }
            }
        };
        let whole = std::mem::take(&mut reply.text);
        let (thought, answer) = without_reasoning(&whole);
        reply.reasoning += thought;
        reply.text = answer.to_owned();
        Some(reply)
    }
}

/// The pause that a server asks for: in milliseconds, in seconds, or as a date.
pub(super) fn pause(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let span = |name, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok()
    };
    let date = || {
        Some(
            httpdate::parse_http_date(header("retry-after")?)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(date)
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
    fn an_anthropic_reply_counts_cached_input() {
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": null, "output_tokens": 300});
        let content =
            json!([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "yes"}]);
        let reply = Api::Anthropic
            .reply(&json!({"content": content, "stop_reason": "end_turn", "usage": usage}))
            .unwrap();
        assert_eq!((reply.tokens(), reply.complete()), (321, Ok("yes".into())));
    }

    #[test]
    fn a_url_keeps_its_query() {
        let base = "https://x.example/openai/deployments/d";
        for end in ["?api-version=1", "/chat/completions?api-version=1"] {
            assert_eq!(
                Api::Openai.url(&format!("{base}{end}")),
                format!("{base}/chat/completions?api-version=1")
            );
        }
    }

    #[test]
    fn a_pause_is_read_in_each_form() {
        let pause_of = |name: &'static str, value: &str| {
            pause(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(pause_of("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(pause_of("retry-after", "1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(pause_of("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
    }
}
