//! Hooks: the scripts under `hooks/`, which run around the model in the order of their paths.

use protocol::{Harness, text_of};
use serde_json::{Value, json};

use super::{Request, script};
use crate::work::Fault;

pub(crate) const FOLDER: &str = "hooks/";

pub(super) struct Hooks<'a> {
    harness: &'a Harness,
    scripts: Vec<(&'a str, &'a str)>,
    task: Value,
}

impl<'a> Hooks<'a> {
    pub fn of(request: &Request<'a>) -> Self {
        let harness = &request.harness.harness;
        let files = harness
            .files()
            .filter(|(path, _)| path.as_str().starts_with(FOLDER) && path.extension() == "rhai");
        let scripts =
            files.filter_map(|(path, file)| Some((path.as_str(), file.text()?))).collect();
        Self { harness, scripts, task: json!({"input": request.input, "tags": request.tags}) }
    }

    /// One hook's result. A hook that lacks the function returns nothing.
    fn call(
        &self,
        (path, source): (&str, &str),
        function: &str,
        first: &[&Value],
    ) -> Result<Value, Fault> {
        let result = script::call(source, function, &[first, &[&self.task]].concat(), self.harness);
        result
            .map(Option::unwrap_or_default)
            .map_err(|problem| Fault::Failed(format!("{path} was stopped: {problem}")))
    }

    fn texts(&self, function: &str, first: &[&Value]) -> Result<Vec<String>, Fault> {
        let mut texts = Vec::new();
        for hook in &self.scripts {
            texts.push(match self.call(*hook, function, first)? {
                Value::Bool(true) => continue,
                Value::Bool(false) => "The answer is not valid.".into(),
                other => text_of(&other).into_owned(),
            });
        }
        texts.retain(|text| !text.is_empty());
        Ok(texts)
    }

    /// Context for the task.
    pub fn probe(&self) -> Result<Vec<String>, Fault> {
        self.texts("probe", &[])
    }

    /// Each hook gets what the one before it made.
    pub fn transform(&self, reply: &str) -> Result<String, Fault> {
        self.scripts.iter().try_fold(reply.to_owned(), |output, hook| {
            Ok(match self.call(*hook, "transform", &[&output.as_str().into()])? {
                Value::Null => output,
                changed => text_of(&changed).into_owned(),
            })
        })
    }

    /// The complaints about an answer.
    pub fn validate(&self, output: &str) -> Result<Vec<String>, Fault> {
        self.texts("validate", &[&output.into()])
    }

    /// What to tell the model before it tries again: the hooks' hints, or else the complaint.
    pub fn hint(&self, complaint: String, output: &str) -> Result<String, Fault> {
        let hints = self.texts("retry", &[&complaint.as_str().into(), &output.into()])?;
        Ok(if hints.is_empty() { complaint } else { hints.join("\n") })
    }
}
