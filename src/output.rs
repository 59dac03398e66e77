//! What a command prints: a result on standard output, and progress on standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One result, for a program and for a person.
#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub json: Value,
    pub text: String,
}

impl Output {
    pub fn new(json: Value, text: impl Into<String>) -> Self {
        Self { json, text: text.into() }
    }

    /// For a command that has used standard output itself.
    pub fn none() -> Self {
        Self::new(Value::Null, "")
    }

    pub fn print(&self, json: bool) -> ExitCode {
        if self.json.is_null() {
            return ExitCode::SUCCESS;
        }
        let text = if json {
            format!("{:#}", self.json)
        } else {
            printable(self.text.trim_end_matches('\n'))
        };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                note(format!("error: cannot print the result: {error}"));
                ExitCode::FAILURE
            }
            _ => ExitCode::SUCCESS,
        }
    }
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

/// A line on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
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

/// A bar that shows only on a terminal.
pub fn progress(length: u64, what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_message(what)
}

/// `3 tasks`, or `1 task`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
