//! The other files that a Markdown file names.

use std::{ops::Range, sync::LazyLock};

use protocol::{HarnessPath, follow_links};
use regex::Regex;

/// A path that starts by leaving its folder, as in `[tools](../../tools/index.md)`.
static UPWARD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[\s(`])((?:\.\./)+[\w@+-][\w@+./-]*)").expect("valid regex")
});

/// The path of `name`, which is relative to the folder of `from`.
pub(crate) fn beside(from: &HarnessPath, name: &str) -> Option<String> {
    let path = follow_links(&format!("{from}/../{name}"), |_| None);
    path.filter(|_| !name.starts_with('/')).map(|path| path.to_string())
}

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
        let file = beside(from, name).filter(|_| ticks % 2 == 0);
        found.extend(file.map(|file| (at..at + 1 + name.len(), file)));
    }
    found
}

/// Each relative path in Markdown that leaves the file's folder: where it stands, and what it names.
pub(crate) fn links_out<'a>(
    from: &'a HarnessPath,
    text: &'a str,
) -> impl Iterator<Item = (Range<usize>, String)> + 'a {
    let text = if from.extension() == "md" { text } else { "" };
    UPWARD.captures_iter(text).filter_map(move |found| {
        let (start, name) = (found.get(1)?.start(), found[1].trim_end_matches(['.', '/']));
        Some((start..start + name.len(), beside(from, name)?))
    })
}
