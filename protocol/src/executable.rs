//! Telling which adaptations could make a host run something.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Adaptation, Edit, Harness};

/// Files that hosts only read. Anything else counts as a program until a person says otherwise.
const PROSE: [&str; 7] = ["md", "markdown", "mdx", "txt", "rst", "csv", "tsv"];
const SETTINGS: [&str; 5] = ["json", "jsonl", "toml", "yaml", "yml"];

/// Shell lines that hosts expand in Markdown, and front matter that grants tools or adds hooks.
static ACTIVE_PROSE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?im)!`[^`]*`?|^\s*(?:```|~~~)+\s*![^\n]*(?s:.*?)(?:```|~~~|\z)|!\{[^}]*\}?|^\s*["']?(?:allowed[-_]?tools|disallowed[-_]?tools|tools|hooks|mcp[-_]?servers|permission[-_]?mode|shell)["']?\s*:.*(?:\n[ \t-].*)*"#,
    )
    .expect("valid regex")
});

/// Settings files that have any of these words can start programs or grant permissions.
static ACTIVE_SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)command|hook|mcp|permission|allow|deny|sandbox|approval|script|exec|shell|helper|notify|plugin|\benv\b|\bargs\b|\brun\b|\bcmd\b|\\u[0-9a-f]{4}",
    )
    .expect("valid regex")
});

/// Why an adaptation needs the owner's approval, given the harness without and with it.
///
/// The files are compared, rather than the edits read, because an edit can change the inside of
/// an existing shell line, or complete one that another adaptation began.
pub fn executable_reason(
    adaptation: &Adaptation,
    before: &Harness,
    after: &Harness,
) -> Option<String> {
    adaptation.edits().iter().find_map(|edit| {
        let path = edit.path();
        let (old, new) = (before.get(path.as_str()), after.get(path.as_str()));
        let extension = path.extension();
        let texts = [old, new].map(|file| file.and_then(|file| file.text()).unwrap_or_default());
        let why = if [old, new].iter().flatten().any(|file| file.executable())
            || texts.iter().any(|text| text.starts_with("#!"))
            || matches!(edit, Edit::PutFile { file, .. } if file.executable() || file.text().is_none())
        {
            "is a program"
        } else if PROSE.contains(&extension.as_str()) {
            let [old, new] = texts.map(active_passages);
            (old != new || ACTIVE_PROSE.is_match(&edit.added()))
                .then_some("has a shell line or a tool permission that changes")?
        } else if SETTINGS.contains(&extension.as_str()) {
            let hidden = path.as_str().split('/').any(|name| name.starts_with('.'));
            let mut all = texts.into_iter().chain([path.as_str()]);
            (hidden || all.any(|t| ACTIVE_SETTINGS.is_match(t)) || ACTIVE_SETTINGS.is_match(&edit.added()))
                .then_some("holds commands, hooks or permissions")?
        } else {
            "may be a program"
        };
        Some(format!("{path} {why}"))
    })
}

fn active_passages(text: &str) -> Vec<&str> {
    // Nearly all prose has neither mark, and this is far quicker than the expression.
    if !text.contains('!') && !text.trim_start_matches('\u{feff}').starts_with("---") {
        return Vec::new();
    }
    ACTIVE_PROSE.find_iter(text).map(|found| found.as_str()).collect()
}
