//! `prompts`: the templates that make a test's input from its variables.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use super::{
    super::{files, formats, row_error::RowError},
    Reading, listed,
};
use crate::template::{self, Variables};

/// promptfoo sets these, from the environment and from earlier answers.
const UNSET_HERE: [&str; 2] = ["env", "_conversation"];
const SERVICES: [&str; 4] = ["langfuse://", "portkey://", "helicone://", "exec:"];

pub(super) struct Prompt {
    text: String,
    pub variables: BTreeSet<String>,
    /// Its path in the harness, if it is there.
    path: Option<String>,
}

/// The variables of a template, none of which is promptfoo's own.
pub(super) fn variables_in(text: &str, own: &Variables) -> Result<BTreeSet<String>, RowError> {
    let names = template::variables_in(text).map_err(RowError::template(text))?;
    let is_special = |name: &&str| {
        names.contains(*name)
            && !own.contains_key(*name)
            && (*name != "env" || text.contains("env."))
    };
    UNSET_HERE
        .into_iter()
        .find(is_special)
        .map_or(Ok(names), |name| Err(RowError::Unsupported(name.into())))
}

fn texts_in(file: &Path) -> Result<Vec<String>, RowError> {
    let text = files::text(file)?;
    let texts = match formats::extension(file).as_str() {
        "txt" => {
            let lines: Vec<_> = text.lines().collect();
            lines
                .split(|line| line.trim() == "---")
                .map(|part| part.join("\n").trim().into())
                .collect()
        }
        "jsonl" => text.lines().map(Into::into).collect(),
        "csv" => return Err(RowError::Misplaced("prompts", "with a CSV file")),
        _ => vec![text],
    };
    Ok(texts.into_iter().filter(|text: &String| !text.trim().is_empty()).collect())
}

pub(super) fn read(
    prompts: &Value,
    folder: &Path,
    reading: &Reading,
) -> Result<Vec<Prompt>, RowError> {
    let names: Vec<_> =
        match prompts.as_object().filter(|all| !all.contains_key("raw") && !all.contains_key("id"))
        {
            Some(labels) => labels.keys().map(|name| Value::from(&**name)).collect(),
            None => listed(prompts).to_vec(),
        };
    let harness = reading.harness.as_ref().and_then(|folder| folder.canonicalize().ok());
    let mut all = Vec::new();
    for entry in &names {
        let name = [&entry["raw"], &entry["id"], entry].into_iter().find_map(Value::as_str);
        let name =
            name.ok_or_else(|| RowError::shape("prompts", entry, "text, or the name of a file"))?;
        if SERVICES.iter().any(|start| name.starts_with(start)) {
            return Err(RowError::Remote(name.into()));
        } else if !(files::is_name(name) || name.contains('/') && folder.join(name).is_file()) {
            all.push((name.to_owned(), None));
            continue;
        }
        for file in files::matching(name, folder)? {
            let inside = |real: std::path::PathBuf| {
                Some(real.strip_prefix(harness.as_ref()?).ok()?.to_str()?.to_owned())
            };
            let (texts, path) = (texts_in(&file)?, file.canonicalize().ok().and_then(inside));
            match (&path, texts.len()) {
                (_, 0) => {
                    return Err(RowError::shape("prompts", entry, "a file with a prompt in it"));
                }
                (Some(path), 2..) => return Err(RowError::SeveralPrompts(path.clone())),
                _ => all.extend(texts.into_iter().map(|text| (text, path.clone()))),
            }
        }
    }
    let prompt = |(text, path): (String, _)| {
        Ok(Prompt { variables: variables_in(&text, &Variables::new())?, text, path })
    };
    all.into_iter().map(prompt).collect()
}

impl Prompt {
    /// Fails if the `llm` agent would send another file of the harness with one of these variables unfilled.
    pub fn vet(&self, variables: &Variables, reading: &Reading) -> Result<(), RowError> {
        let mut others =
            reading.read_by_harness.iter().filter(|(path, _)| Some(path) != self.path.as_ref());
        let unfilled = others.find(|(_, name)| variables.contains_key(name)).cloned();
        unfilled.map_or(Ok(()), |(path, name)| Err(RowError::Unfilled { path, name }))
    }

    /// A task's input. `around` is the test's `prefix` and `suffix`.
    pub fn input(&self, variables: &Variables, around: (&str, &str)) -> Result<Value, RowError> {
        let text = [around.0, &self.text, around.1].concat();
        let filled =
            template::render_prompt(&text, variables).map_err(RowError::template(&text))?;
        let Some(path) = &self.path else { return Ok(filled) };
        if around != ("", "") {
            return Err(RowError::Misplaced(
                if around.0.is_empty() { "suffix" } else { "prefix" },
                "with a prompt that is in the harness",
            ));
        }
        // No edit to the template can then show the agent a variable that only an assertion reads.
        let read = variables.iter().filter(|(name, _)| self.variables.contains(*name));
        let named = (template::NAMED.to_owned(), path.as_str().into());
        Ok([named]
            .into_iter()
            .chain(read.map(|(name, value)| (name.clone(), value.clone())))
            .collect())
    }
}
