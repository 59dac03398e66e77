//! promptfoo's tests: `vars` are the input, and `assert` or `__expected` the way to judge.

use std::path::Path;

use harness::input::Source;
use protocol::{Assertion, Task, text_of};
use serde_json::{Map, Value};

use super::row_error::{MAX_COMBINATIONS, RowError};

const MAX_VAR_FILE: u64 = 1 << 20;

pub(super) fn is_test(record: &Map<String, Value>) -> bool {
    record.contains_key("vars")
        || record.contains_key("assert")
        || record.keys().any(|key| key.starts_with("__"))
}

fn assertion(kind: &str, value: Value, weight: f64) -> Result<Assertion, RowError> {
    let (negate, name) = kind.strip_prefix("not-").map_or((false, kind), |name| (true, name));
    let judge = match name {
        "equals" if value.is_object() || value.is_array() => "json",
        "equals" => "exact",
        "contains" | "icontains" | "contains-any" | "icontains-any" => "contains",
        "contains-all" | "icontains-all" => "contains-all",
        "starts-with" => "prefix",
        "regex" => "regex",
        "is-json" if value.is_null() => "is-json",
        _ => {
            return Err(RowError::Assertion(kind.into()));
        }
    };
    let is_list = name.ends_with("-any") || name.ends_with("-all");
    let expected = match value {
        Value::String(text) if is_list => {
            text.split(',').map(|item| Value::from(item.trim())).collect()
        }
        value => value,
    };
    if !(0.0..=1e6).contains(&weight) {
        return Err(RowError::Weight(weight));
    }
    Ok(Assertion {
        judge: judge.into(),
        expected,
        ignore_case: name.starts_with("icontains"),
        negate,
        weight,
    })
}

/// An `__expected` cell: `[not-]type[(threshold)]:value`, or a plain value.
fn cell_assertion(cell: &str) -> Result<Assertion, RowError> {
    const UNSUPPORTED: [&str; 14] = [
        "javascript",
        "fn",
        "eval",
        "python",
        "llm-rubric",
        "grade",
        "similar",
        "factuality",
        "levenshtein",
        "file",
        "contains-json",
        "latency",
        "cost",
        "model-graded-closedqa",
    ];
    let (head, value) = cell.split_once(':').unwrap_or((cell, ""));
    let kind = head.split('(').next().unwrap_or(head);
    let value = if value.trim().is_empty() { Value::Null } else { value.trim().into() };
    let has_prefix = !value.is_null() || kind.ends_with("-json");
    match assertion(kind, value, 1.0) {
        Ok(known) if has_prefix => Ok(known),
        Err(unsupported)
            if has_prefix && UNSUPPORTED.contains(&kind.trim_start_matches("not-")) =>
        {
            Err(unsupported)
        }
        _ => assertion("equals", cell.into(), 1.0),
    }
}

fn read_var(value: &Value, source: &Source) -> Result<Value, RowError> {
    let Some(name) = value.as_str().and_then(|text| text.strip_prefix("file://")) else {
        return Ok(value.clone());
    };
    if [".js", ".cjs", ".mjs", ".ts", ".py"].iter().any(|ending| name.ends_with(ending)) {
        return Err(RowError::Program(name.into()));
    }
    let file = Source::read(&source.beside(Path::new(name)), MAX_VAR_FILE);
    file.map(|file| file.text.trim_end().into())
        .map_err(|mistake| RowError::File(name.into(), mistake))
}

/// The tasks that one test stands for. `shared` is the file's `defaultTest`.
pub(super) fn tasks(
    test: &Map<String, Value>,
    shared: &Value,
    is_table: bool,
    source: &Source,
) -> Result<Vec<Task>, RowError> {
    let mut task = Task::default();
    let mut vars = Map::new();
    for part in [shared.as_object(), Some(test)].into_iter().flatten() {
        match part.get("vars") {
            Some(Value::Object(own)) => vars.extend(own.clone()),
            Some(other) if !is_table => {
                return Err(RowError::Vars(other.to_string()));
            }
            _ => {}
        }
        for check in part.get("assert").and_then(Value::as_array).into_iter().flatten() {
            let weight = check["weight"].as_f64().unwrap_or(1.0);
            task.assertions.push(assertion(
                &text_of(&check["type"]),
                read_var(&check["value"], source)?,
                weight,
            )?);
        }
        let metadata = part.get("metadata").and_then(Value::as_object).into_iter().flatten();
        task.tags.extend(metadata.map(|(key, value)| (key.clone(), text_of(value).into())));
    }
    for (column, cell) in test.iter().filter(|_| is_table) {
        if column.starts_with("__expected") {
            task.assertions.push(cell_assertion(&text_of(cell))?);
        } else if let Some(key) = column.strip_prefix("__metadata:") {
            task.tags.insert(key.to_owned(), text_of(cell).into());
        } else if !column.starts_with("__") {
            vars.insert(column.clone(), cell.clone());
        }
    }
    if vars.is_empty() {
        return Err(RowError::NoVars);
    }
    let mut inputs = vec![Map::new()];
    for (name, value) in &vars {
        let options =
            value.as_array().filter(|list| !list.is_empty() && list.iter().all(Value::is_string));
        let options = options.map_or(std::slice::from_ref(value), Vec::as_slice);
        if inputs.len() * options.len() > MAX_COMBINATIONS {
            return Err(RowError::Combinations);
        }
        let options: Vec<_> =
            options.iter().map(|option| read_var(option, source)).collect::<Result<_, _>>()?;
        let with = |input: &Map<_, _>, option: &Value| {
            input.clone().into_iter().chain([(name.clone(), option.clone())]).collect()
        };
        inputs = inputs
            .iter()
            .flat_map(|input| options.iter().map(move |option| with(input, option)))
            .collect();
    }
    let family = (inputs.len() > 1).then(|| Value::Object(vars).to_string());
    Ok(inputs.into_iter().map(|input| filled(&task, input, family.clone())).collect())
}

/// One variable is the input itself. Assertions may quote variables as `{{name}}`.
fn filled(task: &Task, vars: Map<String, Value>, family: Option<String>) -> Task {
    let mut task = Task { family, ..task.clone() };
    for assertion in &mut task.assertions {
        if let Value::String(text) = &mut assertion.expected {
            for (name, value) in &vars {
                *text = text
                    .replace(&format!("{{{{{name}}}}}"), &text_of(value))
                    .replace(&format!("{{{{ {name} }}}}"), &text_of(value));
            }
        }
    }
    let positive =
        task.assertions.iter().find(|assertion| !assertion.negate && !assertion.expected.is_null());
    task.expected = positive.map(|assertion| assertion.expected.clone()).unwrap_or_default();
    task.input = if vars.len() == 1 {
        vars.into_iter().map(|(_, value)| value).next().unwrap_or_default()
    } else {
        vars.into()
    };
    task
}
