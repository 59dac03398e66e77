//! The shapes that answers have, each with its stock rule, extractor and validator.

use std::collections::BTreeSet;

use protocol::text_of;
use serde_json::Value;

use crate::{evolver::Episode, words::object_in};

const MAX_LABELS: usize = 40;

pub(super) enum Shape {
    Number,
    Json,
    /// One word of the task itself, such as the name of an option.
    Choice,
    /// One of a few labels.
    Label(BTreeSet<String>),
    Code,
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|known| known == word)
}

impl Shape {
    /// The shape of all of these right answers.
    pub fn of(solved: &[(&Episode, String)]) -> Option<Self> {
        let all =
            |holds: &dyn Fn(&str) -> bool| solved.iter().all(|(_, answer)| holds(answer.trim()));
        let labels: BTreeSet<_> =
            solved.iter().map(|(_, answer)| answer.trim().to_owned()).collect();
        if solved.is_empty() {
            None
        } else if all(&|answer| answer.parse::<f64>().is_ok()) {
            Some(Self::Number)
        } else if all(&|answer| {
            serde_json::from_str(answer).is_ok_and(|json: Value| json.is_object())
        }) {
            Some(Self::Json)
        } else if solved
            .iter()
            .all(|(episode, answer)| has_word(&text_of(&episode.input), answer.trim()))
        {
            Some(Self::Choice)
        } else if labels.len() <= MAX_LABELS
            && labels.len() < solved.len()
            && all(&|answer| answer.len() <= 40 && !answer.contains('\n'))
        {
            Some(Self::Label(labels))
        } else {
            all(&|answer| answer.contains(['=', '(', ';']) || answer.starts_with("SELECT"))
                .then_some(Self::Code)
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Json => "json",
            Self::Choice => "choice",
            Self::Label(_) => "label",
            Self::Code => "code",
        }
    }

    /// Whether an output is of this shape, right or not.
    pub fn fits(&self, episode: &Episode) -> bool {
        let output = episode.output.trim();
        match self {
            Self::Number => output.parse::<f64>().is_ok(),
            Self::Json => serde_json::from_str::<Value>(output).is_ok(),
            Self::Choice => has_word(&text_of(&episode.input), output),
            Self::Label(labels) => labels.contains(output),
            Self::Code => !output.is_empty() && !output.contains("```") && !output.ends_with('.'),
        }
    }

    /// Whether an extractor would find something in an output that does not fit.
    pub fn is_buried_in(&self, episode: &Episode) -> bool {
        let output = episode.output.to_lowercase();
        // A judge whose `expected` is a test, with a reference beside it, looks for the answer itself.
        !self.fits(episode)
            && episode.expected.get("reference").is_none()
            && match self {
                Self::Number => output.contains(|c: char| c.is_ascii_digit()),
                Self::Json => object_in::<Value>(&output).is_some(),
                Self::Choice | Self::Label(_) => {
                    output.contains(&text_of(&episode.expected).to_lowercase())
                }
                Self::Code => output.contains("```"),
            }
    }

    pub fn rule(&self) -> &'static str {
        match self {
            Self::Number => "Reply with the number only: no words and no units.",
            Self::Json => "Reply with one JSON object only: no words before or after it.",
            Self::Choice => {
                "Reply with one of the given options only, spelt exactly as it is given."
            }
            Self::Label(_) => "Reply with the label only: no sentence and no explanation.",
            Self::Code => "Reply with the code only: no explanation and no Markdown.",
        }
    }

    /// A script's expression for the answer in `output`, which is `()` if there is none.
    fn finder(&self) -> String {
        match self {
            Self::Number => r#"matches(output, "-?[0-9]+(?:\\.[0-9]+)?").pop()"#.into(),
            Self::Json => "json_in(output)".into(),
            Self::Code => r#"first_match(output, "(?s)```[a-zA-Z0-9]*\\n(.*?)(?:```|\\z)")"#.into(),
            Self::Choice => r#"let given = matches(`${task.input}`, "\\w+");
    let best = "";
    for word in matches(output, "\\w+") {
        if word in given && word.len() > best.len() { best = word; }
    }
    if best != "" { best }"#
                .into(),
            Self::Label(labels) => format!(
                r#"let best = ();
    let first = output.len();
    for label in {} {{
        let at = output.to_lower().index_of(label.to_lower());
        if at >= 0 && at <= first {{ best = label; first = at; }}
    }}
    best"#,
                serde_json::json!(labels)
            ),
        }
    }

    pub fn extractor(&self) -> String {
        format!("fn transform(output, task) {{\n    {}\n}}\n", self.finder())
    }

    pub fn validator(&self) -> String {
        let fits = match self {
            Self::Number => r#"first_match(output, "^-?[0-9.]+$") != ()"#.into(),
            Self::Json => r#"output.starts_with("{") && json_in(output) != ()"#.into(),
            Self::Choice => r#"output in matches(`${task.input}`, "\\w+")"#.into(),
            Self::Label(labels) => format!("output in {}", serde_json::json!(labels)),
            Self::Code => {
                r#"output != "" && !output.contains("```") && !output.ends_with(".")"#.to_owned()
            }
        };
        format!("fn validate(output, task) {{\n    if !({fits}) {{ {:?} }}\n}}\n", self.rule())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::script;

    #[test]
    fn each_extractor_finds_what_its_validator_accepts() {
        let labels = Shape::Label(["bugs".into(), "billing".into()].into());
        for (shape, reply, answer) in [
            (Shape::Number, "2 + 2 is 4.5 apples.", "4.5"),
            (Shape::Json, "Sure: {\"a\":1}.", "{\"a\":1}"),
            (Shape::Choice, "I pick pay_bill.", "pay_bill"),
            (labels, "Billing, not bugs.", "billing"),
            (Shape::Code, "Here:\n```python\nx = 1\n```\nDone.", "x = 1\n"),
        ] {
            let task = json!({"input": "I need one of: timer, pay_bill"});
            let run = |source: String, function, output: &str| {
                let result =
                    script::call(&source, function, &[&output.into(), &task], &Default::default());
                text_of(&result.unwrap().unwrap()).into_owned()
            };
            assert_eq!(run(shape.extractor(), "transform", reply), answer);
            assert_eq!(run(shape.validator(), "validate", reply), shape.rule());
            assert_eq!(run(shape.validator(), "validate", answer), "");
        }
    }
}
