//! The two APIs: where a request goes, and what it looks like.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::HeaderMap;

use super::{Conversation, Image, Part, Tool, Turn};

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

    fn image(self, Image { url, detail }: &Image) -> Value {
        let inline = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        match (self, inline, detail) {
            (Self::Openai, _, None) => json!({"type": "image_url", "image_url": {"url": url}}),
            (Self::Openai, ..) => {
                json!({"type": "image_url", "image_url": {"url": url, "detail": detail}})
            }
            (Self::Anthropic, Some((kind, data)), _) => {
                json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
            }
            (Self::Anthropic, ..) => {
                json!({"type": "image", "source": {"type": "url", "url": url}})
            }
        }
    }

    fn messages(self, turn: &Turn) -> Vec<Value> {
        let part = |part: &Part| match part {
            Part::Text(text) => json!({"type": "text", "text": text}),
            Part::Image(image) => self.image(image),
        };
        match (turn, self) {
            // Not every server takes a list of parts.
            (Turn::User(parts), _) => {
                let content = Part::all_text(parts)
                    .map_or_else(|| parts.iter().map(part).collect(), Value::from);
                vec![json!({"role": "user", "content": content})]
            }
            (Turn::Assistant(text), _) => vec![json!({"role": "assistant", "content": text})],
            (Turn::Calls(message), _) => vec![message.clone()],
            (Turn::Results(all), Self::Openai) => all
                .iter()
                .map(|(id, text)| json!({"role": "tool", "tool_call_id": id, "content": text}))
                .collect(),
            (Turn::Results(all), Self::Anthropic) => {
                let results = all.iter().map(
                    |(id, text)| json!({"type": "tool_result", "tool_use_id": id, "content": text}),
                );
                vec![json!({"role": "user", "content": Value::from_iter(results)})]
            }
        }
    }

    fn tool(self, Tool { name, description, parameters }: &Tool) -> Value {
        match self {
            Self::Openai => json!({
                "type": "function",
                "function": {"name": name, "description": description, "parameters": parameters},
            }),
            Self::Anthropic => {
                json!({"name": name, "description": description, "input_schema": parameters})
            }
        }
    }

    pub(super) fn body(
        self,
        model: &str,
        chat: &Conversation,
        cap: usize,
        effort: Option<&str>,
    ) -> Value {
        let mut messages: Vec<_> = chat.turns.iter().flat_map(|turn| self.messages(turn)).collect();
        let mut body = json!({"model": model, "max_tokens": cap});
        match self {
            _ if chat.system.is_empty() => {}
            Self::Openai => messages.insert(0, json!({"role": "system", "content": chat.system})),
            Self::Anthropic => body["system"] = chat.system.as_str().into(),
        }
        body["messages"] = messages.into();
        if !chat.tools.is_empty() {
            body["tools"] = chat.tools.iter().map(|tool| self.tool(tool)).collect();
        }
        match (self, effort) {
            (Self::Openai, Some(effort)) => body["reasoning_effort"] = effort.into(),
            (Self::Anthropic, Some(effort)) => body["output_config"] = json!({"effort": effort}),
            (_, None) => {}
        }
        body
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
