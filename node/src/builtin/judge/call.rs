//! The `call` judge: the answer is a function call, and each argument must have an accepted value.
//!
//! `expected` has the form that the Berkeley Function Calling Leaderboard uses:
//! `[{NAME: {ARGUMENT: [VALUE, VALUE]}}]`, where the value `""` lets an argument be left out.

use protocol::{Digest, Task};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Judge, Judgement, Unjudgeable};
use crate::{
    agent::Answer,
    words::object_in,
    work::{Fault, Scratch},
};

pub struct CallJudge;

type Object = Map<String, Value>;

#[derive(Deserialize)]
struct Call {
    name: String,
    #[serde(default, alias = "parameters")]
    arguments: Object,
}

fn accepted(task: &Task) -> Vec<(&String, &Object)> {
    let calls =
        task.expected.get("calls").unwrap_or(&task.expected).as_array().into_iter().flatten();
    calls
        .filter_map(Value::as_object)
        .flatten()
        .filter_map(|(name, arguments)| Some((name, arguments.as_object()?)))
        .collect()
}

/// Letter case, spaces and light punctuation do not count, except in a number.
fn plain(text: &str) -> String {
    let is_number = text.trim().parse::<f64>().is_ok();
    text.to_lowercase().chars().filter(|c| is_number || !" ,./-_*^".contains(*c)).collect()
}

fn is_same(wanted: &Value, given: &Value) -> bool {
    match (wanted, given) {
        (Value::String(a), Value::String(b)) => plain(a) == plain(b),
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => complaint(a, b).is_none(),
        _ => wanted == given,
    }
}

fn options(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn complaint(wanted: &Object, given: &Object) -> Option<String> {
    let unknown = given.keys().find(|name| !wanted.contains_key(*name));
    unknown.map(|name| format!("`{name}` should not be given")).or_else(|| {
        wanted.iter().find_map(|(name, values)| {
            let fits = |option: &Value| {
                given.get(name).map_or(option == "", |given| is_same(option, given))
            };
            (!options(values).iter().any(fits))
                .then(|| format!("`{name}` should be one of {values}"))
        })
    })
}

impl CallJudge {
    /// The call with the first accepted value of each argument.
    pub fn reference(calls: &Value) -> Option<String> {
        fn first(value: &Value) -> Value {
            match value {
                Value::Array(items) => items.iter().map(first).collect(),
                Value::Object(fields) => {
                    let chosen = fields.iter().filter_map(|(name, values)| {
                        Some((
                            name.clone(),
                            first(options(values).first().filter(|value| *value != "")?),
                        ))
                    });
                    Value::Object(chosen.collect())
                }
                other => other.clone(),
            }
        }
        let (name, arguments) = calls[0].as_object()?.iter().next()?;
        Some(serde_json::json!({"name": name, "arguments": first(arguments)}).to_string())
    }
}

impl Judge for CallJudge {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"call judge 1")
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        (!accepted(task).is_empty()).then_some(()).ok_or(Unjudgeable::NotCall)
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        self.examine(task).map_err(|flaw| flaw.to_string())
    }

    fn is_fallible(&self) -> bool {
        false
    }

    fn reference(&self, _: &Task) -> Option<String> {
        None
    }

    fn judge(&self, task: &Task, answer: &Answer, _: &Scratch) -> Result<Judgement, Fault> {
        let Some(Call { name, arguments }) = object_in(&answer.output) else {
            return Ok(Judgement::wrong(
                "the answer has no JSON object with `name` and `arguments`",
            ));
        };
        let named = accepted(task).into_iter().filter(|(wanted, _)| **wanted == name);
        Ok(match named.map(|(_, wanted)| complaint(wanted, &arguments)).min() {
            None => Judgement::wrong(format!("`{name}` is not the function to call")),
            Some(None) => Judgement::right(),
            Some(Some(complaint)) => Judgement::wrong(complaint),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_argument_must_have_an_accepted_value() {
        let task = Task {
            expected: json!([{"go": {"to": ["New York"], "days": [2], "at": ["", {"hour": [9]}]}}]),
            ..Task::default()
        };
        for (name, arguments, score) in [
            ("go", json!({"to": "new york", "days": 2.0}), 1.0),
            ("go", json!({"to": "New York", "days": 2, "at": {"hour": 9}}), 1.0),
            ("go", json!({"to": "New York", "days": 2, "at": {"hour": 8}}), 0.0),
            ("go", json!({"to": "New York", "days": "2"}), 0.0),
            ("go", json!({"to": "New York"}), 0.0),
            ("go", json!({"to": "New York", "days": 2, "by": "air"}), 0.0),
            ("stay", json!({"to": "New York", "days": 2}), 0.0),
        ] {
            let answer = Answer {
                output: json!({"name": name, "arguments": arguments}).to_string(),
                ..Answer::default()
            };
            assert_eq!(
                CallJudge.judge(&task, &answer, &Scratch::default()).unwrap().score,
                score,
                "{arguments}"
            );
        }
    }
}
