//! All of a harness's instruction files as one text.

use protocol::{Harness, HarnessPath};

use super::{parts::instruction_files, references::imports, skill::Document};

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
pub fn joined(harness: &Harness) -> String {
    let mut paths = instruction_files(harness);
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
