//! The fields by which a task brings its own files, tests or judge.

use std::{
    fs,
    path::{Component, Path},
};

use harness::input::{Mistake, Source};
use protocol::{Assertion, Digest, Task, text_of};
use serde_json::{Map, Value};

use super::{
    fields::{EXPECTED, is_named},
    files,
    row_error::{MAX_INPUT_FILE, RowError},
};
use crate::extras::{Extras, InputFile};

type Record = Map<String, Value>;

#[derive(Default)]
pub(super) struct OwnChecks {
    extras: Extras,
    checker: Option<Assertion>,
    reference: Option<Value>,
}

/// Takes a field out of a record, if `read` makes something of it.
fn take<T>(record: &mut Record, name: &str, read: impl Fn(&Value) -> Option<T>) -> Option<T> {
    let (key, value) = record.iter().find(|(key, _)| is_named(key, name))?;
    let (key, read) = (key.clone(), read(value)?);
    record.shift_remove(&key).map(|_| read)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn truth(value: &Value) -> Option<bool> {
    text_of(value).trim().to_lowercase().parse().ok()
}

/// A file is named by its path from the task file, or as `{"name", "from"}`.
fn input_file(named: &Value, source: &Source) -> Result<InputFile, RowError> {
    let name = text(named.get("name").unwrap_or(named))
        .ok_or_else(|| RowError::shape("input_files", named, "a path"))?;
    let path = source.beside(Path::new(named["from"].as_str().unwrap_or(&name)));
    let failed =
        |problem: String, fix| RowError::File(name.clone(), Mistake::new(&path, problem, fix));
    let unreadable = |error: std::io::Error| failed(error.to_string(), "check the path");
    if fs::metadata(&path).map_err(unreadable)?.len() > MAX_INPUT_FILE {
        return Err(failed(
            format!("it is over {} MiB", MAX_INPUT_FILE >> 20),
            "use a smaller file",
        ));
    }
    let digest = Digest::of(&fs::read(&path).map_err(unreadable)?);
    let inside =
        Path::new(&name).components().filter(|part| matches!(part, Component::Normal(_))).collect();
    Ok(InputFile { name: inside, source: path.canonicalize().map_err(unreadable)?, digest })
}

impl OwnChecks {
    /// Takes the fields that it reads out of the record. A task with an expected answer is judged by that.
    pub fn take(
        record: &mut Record,
        source: &Source,
        mapped: Option<&str>,
    ) -> Result<Self, RowError> {
        let mut own = Self::default();
        let names = || EXPECTED.into_iter().chain(mapped);
        let has = |record: &Record, name| {
            record.iter().any(|(key, value)| is_named(key, name) && !value.is_null())
        };
        if !names().any(|name| has(record, name)) {
            let sentences = |list: &Value| list.as_array()?.iter().map(text).collect();
            own.extras.expectations = take(record, "expectations", sentences).unwrap_or_default();
            if has(record, "should_trigger") {
                let wrong = RowError::shape(
                    "should_trigger",
                    record.get("should_trigger").unwrap_or_default(),
                    "true or false",
                );
                let should_fire = take(record, "should_trigger", truth).ok_or(wrong)?;
                own.extras.trigger =
                    Some((take(record, "skill", text).ok_or(RowError::NoSkill)?, should_fire));
            }
            own.checker = take(record, "checker", |checker| {
                let (judge, expected) = (text(checker.get("kind")?)?, checker["expected"].clone());
                Some(Assertion {
                    judge,
                    expected,
                    ignore_case: checker["ignore_case"] == true,
                    negate: false,
                    weight: 1.0,
                })
            });
        }
        if own.is_a_judge() {
            own.reference = take(record, "reference", |reference| Some(reference.clone()));
        }
        if has(record, "repo") {
            own.extras.fix_commit = take(record, "fix_commit", text);
            own.extras.is_terse = take(record, "terse", truth).unwrap_or(false);
        }
        own.extras.is_practice = take(record, "practice", truth).unwrap_or(false);
        let list = |files: &Value| {
            files.as_array().cloned().or(Some(Vec::from_iter(text(files).map(Into::into))))
        };
        let files = take(record, "input_files", list).unwrap_or_default();
        own.extras.files =
            files.iter().map(|named| input_file(named, source)).collect::<Result<_, _>>()?;
        Ok(own)
    }

    pub fn is_a_judge(&self) -> bool {
        self.checker.is_some() || self.extras.are_a_judge()
    }

    /// A model has no workspace, so it gets the files' text in its input.
    pub fn add_to(mut self, task: &mut Task, is_for_model: bool) -> Result<(), RowError> {
        for InputFile { name, source, .. } in &self.extras.files {
            if let Value::String(input) = &mut task.input {
                *input += &match is_for_model {
                    true => format!("\n\nThe file {}:\n{}", name.display(), files::text(source)?),
                    false => format!("\nInput file: {}", name.display()),
                };
            }
        }
        task.expected = self.reference.take().unwrap_or(task.expected.take());
        task.assertions.extend(self.checker);
        self.extras.add_to(task);
        Ok(())
    }
}
