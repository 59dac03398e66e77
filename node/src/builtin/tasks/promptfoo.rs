//! promptfoo's tests: `vars` are the input, and `assert` or `__expected` the way to judge.

use std::{path::Path, sync::LazyLock};

use harness::input::Source;
use protocol::{Assertion, Syntax, Task, text_of};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::row_error::{MAX_COMBINATIONS, RowError};

/// The names of a task's expected answer.
pub(super) const EXPECTED: [&str; 3] = ["expected", "ideal", "target"];

const MAX_VAR_FILE: u64 = 1 << 20;

/// What changes how a test, its options, an assertion or a table's row is scored, and is not done here.
const UNSUPPORTED: [&str; 15] = [
    "transform",
    "postprocess",
    "transformVars",
    "contextTransform",
    "threshold",
    "assertScoringFunction",
    "providerOutput",
    "prefix",
    "suffix",
    "storeOutputAs",
    "disableVarExpansion",
    "disableDefaultAsserts",
    "scenarios",
    "extensions",
    "nunjucksFilters",
];

fn refuse_unsupported(keys: Option<&Map<String, Value>>) -> Result<(), RowError> {
    let mut keys = keys.into_iter().flat_map(Map::keys);
    let found = keys.find(|key| UNSUPPORTED.contains(&key.trim_start_matches("__")));
    found.map_or(Ok(()), |key| Err(RowError::Unsupported(key.clone())))
}

/// Whether a template has this variable in one of its tags.
fn mentions(template: &str, name: &str) -> bool {
    let tags = template.split("{{").skip(1).chain(template.split("{%").skip(1));
    let mut words = tags
        .filter_map(|tag| tag.split('}').next())
        .flat_map(|tag| tag.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.any(|word| word == name)
}

/// What a configuration says of all its tests.
#[derive(Default)]
pub(super) struct Shared {
    default_test: Value,
    /// The text of all its prompts. `None` if it has none, or some that are not plain files.
    prompts: Option<String>,
}

impl Shared {
    /// `around` has the keys beside the list of tests.
    pub fn of(around: &Map<String, Value>, source: &Source) -> Result<Self, RowError> {
        refuse_unsupported(Some(around).filter(|around| around.contains_key("prompts")))?;
        let default_test = match around.get("defaultTest") {
            Some(file @ Value::String(name)) => {
                let test = Syntax::Yaml.read(&text_of(&read_var(file, source)?)).ok();
                test.filter(Value::is_object).ok_or_else(|| RowError::DefaultTest(name.clone()))?
            }
            inline => inline.cloned().unwrap_or_default(),
        };
        let text = |prompt: &Value| {
            let prompt = [&prompt["raw"], &prompt["id"], prompt]
                .into_iter()
                .find(|part| part.is_string())?;
            Some(text_of(&read_var(prompt, source).ok()?).into_owned())
                .filter(|text| text.contains("{{"))
        };
        let listed = around
            .get("prompts")
            .map(|all| all.as_array().map_or(std::slice::from_ref(all), Vec::as_slice));
        Ok(Self { default_test, prompts: listed.and_then(|all| all.iter().map(text).collect()) })
    }

    /// Whether a table's row is variables for the shared assertions, and no task with its own answer.
    pub fn has_variables_in(&self, row: &Value) -> bool {
        let mut columns = row.as_object().into_iter().flat_map(Map::keys);
        let is_answer =
            |name: &String| EXPECTED.contains(&name.to_lowercase().as_str()) && !self.uses(name);
        self.default_test["assert"].is_array() && !columns.any(is_answer)
    }

    /// Whether a prompt or a shared assertion uses this variable.
    pub fn uses(&self, name: &str) -> bool {
        self.prompts.iter().chain([&self.default_test.to_string()]).any(|text| mentions(text, name))
    }
}

pub(super) fn is_test(record: &Map<String, Value>) -> bool {
    record.contains_key("vars")
        || record.contains_key("assert")
        || record.keys().any(|key| key.starts_with("__"))
}

fn assertion(kind: &str, value: Value, weight: f64) -> Result<Assertion, RowError> {
    let (negate, name) = kind.strip_prefix("not-").map_or((false, kind), |name| (true, name));
    let judge = match name {
        "equals" if value.is_object() || value.is_array() => "whole-json",
        "equals" => "exact",
        "contains" | "icontains" | "contains-any" | "icontains-any" => "contains",
        "contains-all" | "icontains-all" => "whole-contains-all",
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
    static OTHER_TYPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"^(?:not-)?(?:javascript|fn|eval|python|ruby|grade|similar|factuality|levenshtein|file|latency|cost|webhook",
            r"|classifier|moderation|perplexity|bleu|gleu|meteor|pi|guardrails|finish-reason|word-count|select-best",
            r"|(?:is|contains|llm|model|context|answer|rouge|g|perplexity|conversation|trace)-[a-z-]+)$",
        ))
        .expect("valid regex")
    });
    let (head, value) = cell.split_once(':').unwrap_or((cell, ""));
    let kind = head.split('(').next().unwrap_or(head);
    let value = if value.trim().is_empty() { Value::Null } else { value.trim().into() };
    let has_prefix = !value.is_null() || kind.contains("is-") || kind.contains("contains-");
    match assertion(kind, value, 1.0) {
        Ok(known) if has_prefix => Ok(known),
        Err(unsupported) if has_prefix && OTHER_TYPE.is_match(kind) => Err(unsupported),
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

/// The tasks that one test stands for.
pub(super) fn tasks(
    test: &Map<String, Value>,
    shared: &Shared,
    is_table: bool,
    source: &Source,
) -> Result<Vec<Task>, RowError> {
    let mut task = Task::default();
    let mut vars = Map::new();
    for part in [shared.default_test.as_object(), Some(test)].into_iter().flatten() {
        // A table's other columns are variables, whatever they are called.
        let is_key = |(key, _): &(String, Value)| {
            !is_table || key.starts_with("__") || !std::ptr::eq(part, test)
        };
        refuse_unsupported(Some(&part.clone().into_iter().filter(is_key).collect()))?;
        refuse_unsupported(part.get("options").and_then(Value::as_object))?;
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
            refuse_unsupported(check.as_object())?;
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
    Ok(inputs.into_iter().map(|input| filled(&task, input, family.clone(), shared)).collect())
}

/// Assertions may quote variables as `{{name}}`. One that no prompt uses is then the answer, and is
/// kept from the agent. One variable is the input itself.
fn filled(
    task: &Task,
    mut vars: Map<String, Value>,
    family: Option<String>,
    shared: &Shared,
) -> Task {
    let (mut task, quoted) = (Task { family, ..task.clone() }, json!(task.assertions).to_string());
    for assertion in &mut task.assertions {
        let texts = match &mut assertion.expected {
            Value::Array(items) => items.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        for text in texts {
            let Value::String(text) = text else { continue };
            for (name, value) in &vars {
                *text = text
                    .replace(&format!("{{{{{name}}}}}"), &text_of(value))
                    .replace(&format!("{{{{ {name} }}}}"), &text_of(value));
            }
        }
    }
    if let Some(prompts) = &shared.prompts {
        let others = json!(vars).to_string();
        vars.retain(|name, _| {
            !mentions(&quoted, name) || mentions(prompts, name) || mentions(&others, name)
        });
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
