//! What a model is asked, and what it replies.

use serde::Deserialize;

use crate::{words::clip, work::Fault};

#[derive(Clone, Debug, Default)]
pub struct Chat {
    pub system: String,
    /// Each with its role: `user` or `assistant`.
    pub turns: Vec<(String, String)>,
    pub temperature: Option<f64>,
}

impl Chat {
    pub fn new(system: impl Into<String>, question: impl Into<String>) -> Self {
        Self {
            system: system.into(),
            turns: vec![("user".into(), question.into())],
            temperature: None,
        }
    }

    pub fn bytes(&self) -> usize {
        self.system.len() + self.turns.iter().map(|(_, text)| text.len() + 16).sum::<usize>()
    }
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, Deserialize)]
pub struct Reply {
    /// Without any reasoning.
    pub text: String,
    pub reasoning: String,
    /// Whether it stopped at a limit or a filter, and not because it was done.
    pub cut_off: bool,
    /// Tokens in and out, if the server says.
    pub usage: Option<(u64, u64)>,
}

impl Reply {
    pub fn tokens(&self) -> u64 {
        self.usage.map_or(0, |(input, output)| input.saturating_add(output))
    }

    /// Whether it reached its limit before the first word of an answer.
    pub(crate) fn is_all_reasoning(&self) -> bool {
        self.cut_off && self.text.is_empty()
    }

    /// The text of a reply that something will be built on.
    pub fn complete(self) -> Result<String, Fault> {
        match (self.cut_off, self.text.is_empty(), self.reasoning.is_empty()) {
            (true, ..) => Err(Fault::Failed(
                "the model's reply was cut off; raise `max_tokens` under [model]".into(),
            )),
            (_, true, false) => Err(Fault::Failed("the model's reply held only reasoning".into())),
            (_, true, true) => Err(Fault::Failed("the model's reply was empty".into())),
            _ => Ok(self.text),
        }
    }

    /// The JSON object in a complete reply, whatever is written around it.
    pub fn object<T: serde::de::DeserializeOwned>(self) -> Result<T, Fault> {
        let text = self.complete()?;
        super::reading::object_meant(&text).ok_or_else(|| {
            Fault::Failed(format!(
                "the model's reply is not in the form asked for: {}",
                clip(&text, 200)
            ))
        })
    }
}
