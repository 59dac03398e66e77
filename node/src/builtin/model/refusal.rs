//! What a server means by an answer that is no reply.

use serde_json::Value;

/// A usual field of a request that some models do not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    /// It wants `max_completion_tokens`, which Ollama does not know.
    MaxTokens,
    Temperature,
    Tools,
}

impl Field {
    /// Puts a request in the form that a server which has refused this field wants.
    pub fn mend(self, body: &mut Value) {
        let Some(fields) = body.as_object_mut() else { return };
        match self {
            Self::Temperature => drop(fields.remove("temperature")),
            Self::Tools => drop(fields.remove("tools")),
            Self::MaxTokens => {
                if let Some(cap) = fields.remove("max_tokens") {
                    fields.entry("max_completion_tokens").or_insert(cap);
                }
            }
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    Unsupported(Field),
    Overflow,
    /// This request is at fault, and others may pass.
    Request,
    Key,
    Credit,
    Address,
    Passing,
}

const OVERFLOW: [&str; 5] = [
    "maximum context length",
    "exceed_context_size",
    "context size has been exceeded",
    "prompt is too long",
    "context_length_exceeded",
];
const NO_CREDIT: [&str; 4] = [
    "insufficient_quota",
    "credit balance is too low",
    "enforced_spend_limit_reached",
    "api usage limits",
];
const UNSUPPORTED: [&str; 5] =
    ["unsupported", "not support", "deprecated", "only the default", "may only be set"];

/// In the words of Ollama, vLLM, llama.cpp, OpenRouter and others.
const NO_TOOLS: [&str; 7] = [
    "not support tool",
    "not support function",
    "enable-auto-tool-choice",
    "tools param requires",
    "support tool use",
    "tools is not supported",
    "unsupported parameter: 'tools'",
];

impl Refusal {
    /// `text` is the answer's body, and `sent` the request's.
    pub fn of(status: u16, text: &str, sent: &Value) -> Self {
        let text = text.to_lowercase();
        let says = |any: &[&str]| any.iter().any(|words| text.contains(words));
        let has = |field: &str| sent.get(field).is_some();
        match status {
            // llama.cpp may say this with a 500, which is otherwise worth a retry.
            _ if says(&OVERFLOW) => Self::Overflow,
            _ if has("tools") && says(&NO_TOOLS) => Self::Unsupported(Field::Tools),
            402 => Self::Credit,
            400 | 429 if says(&NO_CREDIT) => Self::Credit,
            400 | 422
                if has("max_tokens")
                    && says(&["max_tokens"])
                    && says(&["max_completion_tokens"]) =>
            {
                Self::Unsupported(Field::MaxTokens)
            }
            400 | 422 if has("temperature") && says(&["temperature"]) && says(&UNSUPPORTED) => {
                Self::Unsupported(Field::Temperature)
            }
            403 if says(&["moderation", "flagged"]) => Self::Request,
            400 if says(&["api key not valid", "api_key_invalid", "api key expired"]) => Self::Key,
            401 | 403 => Self::Key,
            300..=399 | 404 | 405 | 407 => Self::Address,
            200..=299 | 408 | 409 | 429 | 500.. => Self::Passing,
            _ => Self::Request,
        }
    }
}
