//! Making sentences and tables from values.

use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};
use protocol::Time;
use serde_json::{Value, json};

/// A result, as a person and as a program read it.
pub trait Report {
    fn text(&self) -> String;

    /// Its fields are part of the interface.
    fn json(&self) -> Value;
}

/// Text by other members and by agents is shown, never obeyed: no escape sequence reaches the
/// terminal, and none can hide or reorder a line of a diff under review.
pub fn printable(text: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Another's text as one field, so that no part of it can pass for a line of ours.
pub fn one_line(text: impl ToString) -> String {
    Vec::from_iter(text.to_string().split_whitespace()).join(" ")
}

/// A table whose columns from `first_number` on are aligned to the right.
pub fn table(
    header: &[impl ToString],
    rows: impl IntoIterator<Item = Vec<String>>,
    first_number: usize,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header.iter().map(ToString::to_string))
        .add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if at < first_number {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}

/// `3 tasks`, or `1 task`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `1 task has`, or `3 tasks have`.
pub fn count_with(number: impl TryInto<u64>, noun: &str, [one, several]: [&str; 2]) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {}", count(number, noun), if number == 1 { one } else { several })
}

/// What a version has, to follow its number.
pub fn with_adaptations(number: usize) -> String {
    match number {
        0 => "the base with no adaptations".into(),
        _ => format!("with {}", count(number, "adaptation")),
    }
}

/// `a`, `a and b`, or `a, b and c`.
pub fn listed(items: &[impl AsRef<str>]) -> String {
    match &Vec::from_iter(items.iter().map(AsRef::as_ref))[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        one_or_none => one_or_none.concat(),
    }
}

/// A list of the clauses whose number is not zero, or `None` if there is none.
pub fn nonzero<N: Default + PartialEq>(
    clauses: impl IntoIterator<Item = (N, String)>,
) -> Option<String> {
    let kept =
        clauses.into_iter().filter(|(number, _)| *number != N::default()).map(|(_, clause)| clause);
    Some(listed(&Vec::from_iter(kept))).filter(|text| !text.is_empty())
}

/// The first few of a list, and how many more there are.
pub fn some_of(items: &[impl AsRef<str>], shown: usize) -> String {
    let first: Vec<_> = items.iter().take(shown).map(AsRef::as_ref).collect();
    let more = if items.len() > shown {
        format!(" and {} more", items.len() - shown)
    } else {
        String::new()
    };
    first.join(", ") + more.as_str()
}

pub fn date(time: Time) -> String {
    let text =
        humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + Duration::from_millis(time.0))
            .to_string();
    text[..16].replace('T', " ")
}

/// The name of an enum's variant, as words.
pub fn word(value: impl serde::Serialize) -> String {
    protocol::text_of(&json!(value)).replace('-', " ")
}

/// At most `limit` bytes of a text, with a mark where it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

/// The same for texts that differ only in letter case, spacing or punctuation.
pub fn plain_words(text: &str) -> Vec<String> {
    protocol::capability::words(text).collect()
}
