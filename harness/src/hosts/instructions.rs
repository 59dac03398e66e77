//! Instruction files, and their `@` imports.

use std::ops::Range;

use protocol::{Harness, HarnessPath};

use super::{
    parts::{Part, part},
    skill::Document,
};

/// Each `@path` outside code: where it stands, and the file that it names.
pub(crate) fn imports(from: &HarnessPath, text: &str) -> Vec<(Range<usize>, String)> {
    let is_import = |(at, _): &(usize, &str)| {
        text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '\u{feff}')
    };
    let (mut ticks, mut counted, mut found) = (0, 0, Vec::new());
    for (at, _) in text.match_indices('@').filter(is_import) {
        (ticks, counted) = (ticks + text[counted..at].matches('`').count(), at);
        let name = text[at + 1..]
            .split(char::is_whitespace)
            .next()
            .unwrap_or_default()
            .trim_end_matches(['.', ',', ';', ':', ')']);
        let mut steps: Vec<_> = from.as_str().split('/').collect();
        steps.pop();
        for step in name.split('/').filter(|step| *step != ".") {
            if step != ".." || steps.pop().is_none() {
                steps.push(step);
            }
        }
        found.extend((ticks % 2 == 0).then(|| (at..at + 1 + name.len(), steps.join("/"))));
    }
    found
}

/// A file's text with what it imports in place. `taken` keeps any file from coming twice.
fn expanded(harness: &Harness, path: &HarnessPath, taken: &mut Vec<HarnessPath>) -> String {
    if taken.contains(path) || taken.len() > 200 {
        return String::new();
    }
    taken.push(path.clone());
    let mut text = harness.text(path.as_str()).unwrap_or_default().to_owned();
    for (place, name) in imports(path, &text).into_iter().rev() {
        if let Some(other) = HarnessPath::new(&name).ok().filter(|_| harness.text(&name).is_some())
        {
            text.replace_range(
                place,
                expanded(harness, &other, taken).trim_start_matches('\u{feff}').trim_end(),
            );
        }
    }
    text
}

/// All of a harness's instructions as one text.
pub(super) fn joined(harness: &Harness) -> String {
    let mut paths: Vec<_> = harness
        .files()
        .map(|(path, _)| path)
        .filter(|path| part(path, harness) == Part::Instructions)
        .collect();
    paths.sort_by_key(|path| (path.as_str().contains('/'), path.as_str() != "instructions.md"));
    let (mut taken, mut texts) = (Vec::new(), Vec::<String>::new());
    for path in paths {
        let mut text = expanded(harness, path, &mut taken);
        if path.as_str().starts_with(".claude/rules/") {
            let Document { matter, body } = Document::parse(&text);
            text = matter.get("paths").map_or(body.to_owned(), |paths| {
                format!("Only for files that match {paths}:\n\n{body}")
            });
        }
        texts.extend((!text.trim().is_empty() && !texts.contains(&text)).then_some(text));
    }
    match &texts[..] {
        [] | [_] => texts.concat(),
        _ => texts
            .iter()
            .map(|text| format!("{}\n", text.trim_start_matches('\u{feff}').trim_end()))
            .collect::<Vec<_>>()
            .join("\n"),
    }
}
