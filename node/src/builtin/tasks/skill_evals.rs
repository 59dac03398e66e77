//! A skill's `evals/evals.json` and its trigger sets, put into the shape of our own tasks.

use std::path::{Path, PathBuf};

use harness::input::Source;
use protocol::{FrontMatter, text_of};
use serde_json::{Map, Value, json};

use super::{files, promptfoo::Reading, row_error::RowError};

type Record = Map<String, Value>;

/// The folder of the skill that a file belongs to.
fn skill_folder(source: &Source) -> Option<PathBuf> {
    let file = source.file.canonicalize().ok()?;
    file.ancestors()
        .skip(1)
        .take(3)
        .find(|folder| folder.join("SKILL.md").exists())
        .map(Path::to_owned)
}

/// The skill that a file is about: the one that it names, the one that it is kept in, or the harness's only one.
fn skill_name(named: Option<&Value>, source: &Source, reading: &Reading) -> Option<String> {
    let around = || {
        let folder = skill_folder(source)?;
        let text = files::text(&folder.join("SKILL.md")).ok()?;
        let declared = FrontMatter::of(&text)
            .and_then(|matter| Some(matter.keys()?.get("name")?.as_str()?.to_owned()));
        declared.or(Some(folder.file_name()?.to_string_lossy().into()))
    };
    let only = || match &harness::hosts::skills(
        &harness::folder::read(reading.harness.as_ref()?).ok()?,
    )[..]
    {
        [one] => Some(one.name.clone()),
        _ => None,
    };
    named.map(|name| text_of(name).into_owned()).or_else(around).or_else(only)
}

/// An expectation is a sentence, or an object with one.
fn sentence(expectation: &Value) -> Result<Value, RowError> {
    let inner =
        ["text", "description", "assertion", "name"].iter().find_map(|key| expectation.get(key));
    let text = inner.unwrap_or(expectation).as_str();
    text.map(Into::into).ok_or_else(|| RowError::shape("expectations", expectation, "a sentence"))
}

fn eval(
    record: &mut Record,
    skill: Option<String>,
    source: &Source,
    reading: &Reading,
) -> Result<(), RowError> {
    let [prompt, reference, files] = ["prompt", "expected_output", "files"]
        .map(|key| record.shift_remove(key).unwrap_or_default());
    let listed =
        ["expectations", "assertions"].into_iter().filter_map(|key| record.shift_remove(key));
    let listed: Vec<_> =
        listed.flat_map(|list| list.as_array().cloned().unwrap_or(vec![list])).collect();
    let mut expectations: Vec<_> =
        listed.iter().filter(|one| !one.is_null()).map(sentence).collect::<Result<_, _>>()?;
    if expectations.is_empty() && !reference.is_null() {
        expectations.push(text_of(&reference).into());
    }
    // The judge that the owner has chosen gets them all, as the expected answer.
    let judged = match reading.has_judge {
        true => json!({"expected": {"expected_output": reference, "expectations": expectations}}),
        false if expectations.is_empty() => return Err(RowError::NoExpectations),
        false => json!({"expectations": expectations, "reference": reference}),
    };
    record.extend(judged.as_object().cloned().unwrap_or_default());
    // Its files are named from the skill's folder, or else from beside it.
    let place = |name: &Value| {
        let inside = skill_folder(source)
            .map(|folder| folder.join(&*text_of(name)))
            .filter(|file| file.exists());
        inside.map_or(name.clone(), |file| json!({"name": name, "from": file}))
    };
    let files = files.as_array().map(|names| names.iter().map(place).collect()).unwrap_or(files);
    record.extend([("input".into(), prompt), ("input_files".into(), files)]);
    if let Some(skill) = skill {
        if let Some(id) = record.get_mut("id") {
            *id = format!("{skill}-{}", text_of(id)).into();
        }
        record.insert("tags.skill".into(), skill.into());
    }
    Ok(())
}

/// A record with the format's own keys as it spells them, whatever their letter case and underscores.
fn respelt(record: &Record) -> Record {
    const KEYS: [&str; 9] = [
        "input",
        "prompt",
        "query",
        "expected_output",
        "expectations",
        "assertions",
        "files",
        "should_trigger",
        "skill",
    ];
    let bare = |key: &str| key.trim().replace('_', "").to_lowercase();
    let spelt = |key: &String| {
        let known =
            KEYS.into_iter().find(|known| bare(known) == bare(key) && !record.contains_key(*known));
        known.map_or(key.clone(), Into::into)
    };
    record.iter().map(|(key, value)| (spelt(key), value.clone())).collect()
}

/// Rewrites a record if it is an eval or a trigger. `around` holds the keys beside the file's list.
pub(super) fn as_own(
    record: &mut Record,
    around: &Record,
    source: &Source,
    reading: &Reading,
) -> Result<(), RowError> {
    if record.contains_key("input") {
        return Ok(());
    }
    let respelt = respelt(record);
    let has = |key: &str| respelt.contains_key(key);
    let is_eval =
        has("prompt") && ["expected_output", "expectations", "assertions"].into_iter().any(has);
    let asked = ["query", "prompt"].into_iter().find(|key| has(key) && has("should_trigger"));
    if has("input") || !is_eval && asked.is_none() {
        return Ok(());
    }
    *record = respelt;
    let skill = skill_name(record.get("skill").or(around.get("skill_name")), source, reading);
    if asked.is_some() {
        record.insert("skill".into(), skill.clone().ok_or(RowError::NoSkill)?.into());
    }
    match asked.filter(|_| !is_eval).and_then(|key| record.shift_remove(key)) {
        Some(query) => record.insert("input".into(), query),
        None => return eval(record, skill, source, reading),
    };
    Ok(())
}
