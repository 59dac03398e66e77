//! Sharing a file with its owner: a marked section of their instructions, or some keys of their settings.

use protocol::{File, HarnessPath, Syntax};
use serde_json::Value;

const BEGIN: &str = "<!-- evolvenet begins: `evolvenet deploy` writes this section -->";
const END: &str = "<!-- evolvenet ends -->";

pub(super) fn can_share(path: &HarnessPath) -> bool {
    let is_settings = Syntax::of(path).is_some()
        && path.as_str().starts_with('.')
        && !path.as_str().contains("/skills/");
    is_settings
        || crate::hosts::is_instructions(path.as_str())
        || ["CLAUDE.md", "AGENTS.md"].contains(&path.name()) && !path.as_str().contains("skills/")
}

fn section(text: &str) -> String {
    format!(
        "{BEGIN}\n{}\n{END}\n",
        text.trim_start_matches('\u{feff}').trim_end().replace(END, " (end) ")
    )
}

/// `None` if a person has edited the section.
fn with_section(
    theirs: &str,
    last: Option<&str>,
    next: Option<&str>,
    force: bool,
) -> Option<String> {
    let new = next.map(section).unwrap_or_default();
    let Some(start) = theirs.find(BEGIN) else {
        let gap = if theirs.ends_with('\n') { "\n" } else { "\n\n" };
        return Some(if new.is_empty() { theirs.into() } else { format!("{theirs}{gap}{new}") });
    };
    let end = theirs[start..].find(END).map(|end| start + end + END.len())?;
    let (old, rest) = (
        format!("{}\n", theirs[start..end].replace("\r\n", "\n")),
        theirs[end..].trim_start_matches('\r').strip_prefix('\n').unwrap_or(&theirs[end..]),
    );
    let is = |text: &str| section(text).replace("\r\n", "\n") == old;
    if next.is_some_and(is) || last == next && !force {
        return Some(theirs.into());
    }
    (force || last.is_none_or(is)).then(|| format!("{}{new}{rest}", &theirs[..start]))
}

/// The keys to set so that `theirs` has our `next` in place of our `last`, and all of its own.
fn key_changes(
    key: &mut Vec<String>,
    [theirs, last, next]: [&Value; 3],
    changes: &mut Vec<(Vec<String>, Option<Value>)>,
    kept: &mut Vec<String>,
) {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    match theirs {
        _ if theirs == next => {}
        // Below a server's name, fields belong together.
        Value::Object(_) if key.len() < 2 && (next.is_object() || next.is_null()) => {
            let names: std::collections::BTreeSet<_> = [last, next]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|fields| fields.keys())
                .collect();
            for name in names {
                key.push(name.clone());
                key_changes(key, [&theirs[name], &last[name], &next[name]], changes, kept);
                key.pop();
            }
        }
        Value::Array(own) if next.is_array() || next.is_null() => {
            let mut merged: Vec<_> = own
                .iter()
                .filter(|item| !items(last).contains(item) || items(next).contains(item))
                .cloned()
                .collect();
            merged.extend(items(next).into_iter().filter(|item| !own.contains(item)));
            changes.extend((merged != *own).then(|| (key.clone(), Some(merged.into()))));
        }
        _ if theirs.is_null() || theirs == last => {
            changes.push((key.clone(), (!next.is_null()).then(|| next.clone())))
        }
        _ => kept.extend((!next.is_null()).then(|| key.join("."))),
    }
}

/// A person's file with our part brought from `last` to `next`. Keys on which theirs wins are added
/// to `kept`. `None` means that it cannot be done without losing something of theirs.
pub(super) fn shared(
    path: &HarnessPath,
    [theirs, last, next]: [Option<&File>; 3],
    force: bool,
    kept: &mut Vec<String>,
) -> Option<File> {
    let (text, [last, next]) =
        (theirs?.text()?, [last, next].map(|file| file.and_then(File::text)));
    let Some(syntax) = Syntax::of(path) else {
        return with_section(text, last, next, force).map(File::from_text);
    };
    let parse = |text: Option<&str>| text.map_or(Ok(Value::Null), |text| syntax.read(text)).ok();
    let (mut changes, mut keys) = (Vec::new(), Vec::new());
    key_changes(
        &mut Vec::new(),
        [&parse(Some(text))?, &parse(last)?, &parse(next)?],
        &mut changes,
        &mut keys,
    );
    kept.extend(keys.iter().map(|key| format!("`{key}` in {path}")));
    changes
        .into_iter()
        .try_fold(text.to_owned(), |text, (key, value)| syntax.set(&text, &key, value))
        .map(File::from_text)
}
