//! From one test to its tasks: one for each prompt and each combination of its variables.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use harness::input::Source;
use protocol::{Digest, Task, text_of};
use regex::Regex;
use serde_json::{Value, json};

use super::{
    super::{
        files,
        row_error::{MAX_COMBINATIONS, MAX_TAGS, RowError},
    },
    Object, Reading, Remarks, Suite,
    assertions::{self, Checker},
    cells, is_special, is_test, listed, object,
};
use crate::{
    builtin::checks::Test,
    template::{self, Variables},
};

const KEYS: [&str; 6] = ["vars", "assert", "options", "threshold", "metadata", "description"];
const OPTIONS: [&str; 11] = [
    "transform",
    "postprocess",
    "transformVars",
    "prefix",
    "suffix",
    "disableVarExpansion",
    "disableDefaultAsserts",
    "provider",
    "rubricPrompt",
    "factuality",
    "runSerially",
];
/// They change who answers or how the answer is scored, and are not done here.
const REFUSED: [&str; 7] = [
    "provider",
    "providers",
    "providerOutput",
    "prompts",
    "assertScoringFunction",
    "storeOutputAs",
    "transform",
];
/// A variable may quote another, which quotes another, this many times.
const MAX_QUOTING: usize = 5;

/// `test` over `shared`: mappings are joined key by key, and lists of assertions end to end.
pub(super) fn merged(shared: &Object, test: &Object) -> Result<Object, RowError> {
    let mut all = shared.clone();
    all.extend(test.clone());
    let both = |key: &str| [shared, test].map(|part| part.get(key).unwrap_or_default());
    for key in ["options", "metadata"] {
        let [under, over] = both(key).map(|part| object(key, part));
        all.insert(key.into(), under?.into_iter().chain(over?).collect());
    }
    let skipped = usize::from(both("options")[1]["disableDefaultAsserts"] == true);
    all.insert(
        "assert".into(),
        both("assert").into_iter().skip(skipped).flat_map(listed).cloned().collect(),
    );
    // These may be files, so they are joined when those are read.
    all.insert("vars".into(), both("vars").into_iter().flat_map(listed).cloned().collect());
    Ok(all)
}

fn check_keys(test: &Value, remarks: &mut Remarks) -> Result<(), RowError> {
    for (part, known) in [(test, &KEYS[..]), (&test["options"], &OPTIONS)] {
        for key in part
            .as_object()
            .into_iter()
            .flat_map(Object::keys)
            .filter(|key| !known.contains(&key.as_str()))
        {
            let is_near = |name: &&&str| {
                strsim::osa_distance(&key.to_lowercase(), &name.to_lowercase()) <= 1
                    || **name == "assert" && key == "assertions"
            };
            if REFUSED.contains(&key.as_str()) {
                return Err(RowError::Unsupported(key.clone()));
            } else if let Some(meant) = known.iter().find(is_near) {
                return Err(RowError::Slip { key: key.clone(), meant });
            }
            remarks.unused.insert(key.clone());
        }
    }
    Ok(())
}

/// Fills in the variables that quote others. One that quotes an unknown name is plain text.
fn resolve(variables: &mut Variables) {
    for value in variables.values_mut() {
        if let Value::String(text) = value
            && text.ends_with('\n')
        {
            text.pop();
        }
    }
    for _ in 0..MAX_QUOTING {
        let filled = |(name, value): (&String, &Value)| {
            let (text, quoted) = (value.as_str()?, template::variables_in(value.as_str()?).ok()?);
            let is_known = !quoted.is_empty()
                && quoted.iter().all(|other| other != name && variables.contains_key(other));
            Some((name.clone(), is_known.then(|| template::render(text, variables).ok())??.into()))
        };
        let changed: Vec<_> = variables.iter().filter_map(filled).collect();
        variables.extend(changed);
    }
}

fn is_image(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("data:image/"))
}

/// With no prompt, the variables are the input, and one by itself is just its value.
fn bare_input(
    mut variables: Variables,
    test: &Value,
    quoted: &BTreeSet<String>,
    reading: &Reading,
    remarks: &mut Remarks,
) -> Result<Value, RowError> {
    static ANSWER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?i)expect|answer|ideal|target$|label|truth|gold|reference|solution")
            .expect("valid regex")
    });
    if let Some(key) =
        ["prefix", "suffix"].into_iter().find(|key| test["options"].get(key).is_some())
    {
        return Err(RowError::Misplaced(key, "without `prompts`"));
    }
    let is_read = |name: &String| reading.read_by_harness.iter().any(|(_, read)| read == name);
    let has_template = variables.keys().any(is_read);
    let is_equalled = |name: &String| {
        let mut all =
            listed(&test["assert"]).iter().filter(|assertion| assertion["type"] == "equals");
        all.any(|assertion| {
            text_of(&assertion["value"]).replace(' ', "") == format!("{{{{{name}}}}}")
        })
    };
    let suspects =
        variables.keys().filter(|name| quoted.contains(*name) && !is_read(name)).cloned();
    let (answers, others): (Vec<_>, Vec<_>) =
        suspects.partition(|name| has_template || ANSWER.is_match(name) || is_equalled(name));
    if answers.len() < variables.len() {
        variables.retain(|name, _| !answers.contains(name));
        remarks.withheld.extend(answers);
    }
    remarks.given.extend(others.into_iter().filter(|_| variables.len() > 1));
    match variables.values().next() {
        None => Err(RowError::NoVars),
        Some(_) if reading.is_for_model && variables.values().any(is_image) && !has_template => {
            let part = |(name, value): (&String, &Value)| match is_image(value) {
                true => json!({"type": "image", "image": value}),
                false => json!({"type": "text", "text": format!("{name}: {}", text_of(value))}),
            };
            Ok(json!([{"role": "user", "content": Vec::from_iter(variables.iter().map(part))}]))
        }
        Some(only) if variables.len() == 1 && !has_template => Ok(only.clone()),
        Some(_) => Ok(variables.into()),
    }
}

impl Suite {
    /// promptfoo looks beside the configuration. A file of tests may also have its files beside it.
    fn find(&self, name: &str, source: &Source) -> Result<Vec<std::path::PathBuf>, RowError> {
        let exists = |files: &Vec<std::path::PathBuf>| files.iter().all(|file| file.exists());
        let usual = files::matching(name, &self.folder).ok().filter(exists);
        usual.map_or_else(|| files::matching(name, &source.beside(Path::new(""))), Ok)
    }

    fn variables(
        &self,
        test: &Value,
        source: &Source,
        reading: &Reading,
    ) -> Result<Variables, RowError> {
        let mut variables = Variables::new();
        for part in listed(&test["vars"]) {
            let Some(name) = part.as_str().filter(|name| files::is_name(name)) else {
                variables.extend(object("vars", part)?);
                continue;
            };
            for file in self.find(name, source)? {
                variables.extend(object("vars", &files::data(&file)?)?);
            }
        }
        if let Some(code) = assertions::transform(&test["options"]["transformVars"], &self.folder)?
        {
            let runner = reading.runner.as_ref().ok_or(RowError::NeedsConsent)?;
            let failed = |why: &dyn std::fmt::Display| RowError::TransformVars(why.to_string());
            let outcome = runner.call(
                &code,
                ("vars", &json!(variables)),
                &json!({"prompt": {}}),
                &self.folder,
            );
            let made =
                outcome.map_err(|fault| failed(&fault))?.map_err(|thrown| failed(&thrown))?;
            variables.extend(made.as_object().cloned().ok_or_else(|| failed(&made))?);
        }
        Ok(variables)
    }

    /// Every combination of the lists and globs among the variables, with files read.
    fn combinations(
        &self,
        variables: &Variables,
        expands: bool,
        source: &Source,
    ) -> Result<Vec<Variables>, RowError> {
        let mut all = vec![Variables::new()];
        for (name, value) in variables {
            let list = value.as_array().filter(|_| expands && value[0].is_string());
            let mut options = Vec::new();
            for option in list.map_or(std::slice::from_ref(value), Vec::as_slice) {
                match option.as_str() {
                    Some(name) if name.starts_with("package:") => {
                        return Err(RowError::Program(name.into()));
                    }
                    Some(name) if name.starts_with(files::PREFIX) => {
                        for file in self.find(name, source)? {
                            options.push(files::variable(&file)?.into());
                        }
                    }
                    _ => options.push(option.clone()),
                }
            }
            if all.len() * options.len() * self.prompts.len().max(1) > MAX_COMBINATIONS {
                return Err(RowError::Combinations);
            }
            let with = |known: &Variables, option: &Value| {
                known.clone().into_iter().chain([(name.clone(), option.clone())]).collect()
            };
            all = all
                .iter()
                .flat_map(|known| options.iter().map(move |option| with(known, option)))
                .collect();
        }
        all.iter_mut().for_each(resolve);
        Ok(all)
    }

    /// The tasks that a test, or a record of variables, stands for.
    pub(in crate::builtin::tasks) fn tasks(
        &self,
        record: &Object,
        is_table: bool,
        source: &Source,
        reading: &Reading,
        remarks: &mut Remarks,
    ) -> Result<Vec<Task>, RowError> {
        let own = match is_test(record)
            || KEYS.iter().any(|key| record.contains_key(*key))
                && !record.keys().any(|key| self.uses(key))
        {
            _ if is_table || record.keys().any(|key| is_special(key)) => {
                cells::test_in(record, self)?
            }
            true => object("tests", &self.resolved(&json!(record))?)?,
            false => Object::from_iter([("vars".into(), json!(record))]),
        };
        let test = Value::from(merged(&self.default_test, &own)?);
        check_keys(&test, remarks)?;
        let assertions = Value::from(self.expanded(&test["assert"])?);
        if listed(&assertions).is_empty() && !reading.has_judge {
            remarks.unchecked += 1;
            return Ok(Vec::new());
        }
        let (options, metadata) = (&test["options"], object("metadata", &test["metadata"])?);
        let transform = options.get("transform").unwrap_or(&options["postprocess"]);
        if metadata.len() > MAX_TAGS {
            return Err(RowError::TooManyTags);
        } else if listed(&assertions).is_empty() && !transform.is_null() {
            return Err(RowError::Misplaced("transform", "in a test that has no assertion"));
        }
        let variables = self.variables(&test, source, reading)?;
        let around = ["prefix", "suffix"].map(|key| text_of(&options[key]));
        let mut tasks = Vec::new();
        for vars in self.combinations(&variables, options["disableVarExpansion"] != true, source)? {
            let mut inputs = Vec::new();
            for prompt in &self.prompts {
                remarks.unset.extend(
                    prompt.variables.iter().filter(|name| !vars.contains_key(*name)).cloned(),
                );
                prompt.vet(&vars, reading)?;
                inputs.push(prompt.input(&vars, (&around[0], &around[1]))?);
            }
            if self.prompts.is_empty() {
                let quoted = assertions::variables_in(&assertions, &self.folder);
                inputs.push(bare_input(vars.clone(), &test, &quoted, reading, remarks)?);
            }
            let checks =
                Checker { variables: &vars, options, tools: &self.tools, folder: &self.folder }
                    .checks(&assertions, remarks)?;
            let judged = Test {
                checks,
                threshold: assertions::number("threshold", &test["threshold"])?,
                transform: assertions::transform(transform, &self.folder)?,
                is_structured: self.is_structured,
                vars,
                metadata: metadata.clone(),
                written: json!({"description": test["description"], "assert": assertions, "options": options}),
                folder: self.folder.clone(),
            };
            let (read, told): (Vec<_>, Vec<_>) = metadata
                .iter()
                .partition(|(key, _)| assertions::reads_metadata(&assertions, key, &self.folder));
            remarks.withheld.extend(read.iter().map(|(key, _)| format!("metadata.{key}")));
            let tags =
                told.into_iter().map(|(key, value)| (key.clone(), text_of(value).into())).collect();
            let task = Task {
                tags,
                expected: judged.expected(),
                assertions: judged.into_assertions(),
                ..Task::default()
            };
            tasks.extend(inputs.into_iter().map(|input| Task { input, ..task.clone() }));
        }
        let family = (tasks.len() > 1)
            .then(|| Digest::of(json!(variables).to_string().as_bytes()).to_string());
        (remarks.tests, remarks.tasks) = (remarks.tests + 1, remarks.tasks + tasks.len());
        Ok(tasks.into_iter().map(|task| Task { family: family.clone(), ..task }).collect())
    }
}
