//! From a task file to records, each with the line that it starts on. Each format is a file here.

mod json;
mod table;
mod yaml;

use std::path::Path;

use harness::input::{Mistake, Source};
use serde_json::{Map, Value};

/// Tells a header's cell from a title's.
type IsColumn<'a> = &'a dyn Fn(&str) -> bool;
type Reader = fn(&Source, IsColumn) -> Result<Records, Mistake>;

/// The reader for each ending of a file's name. Any other is read as JSON.
const FORMATS: &[(&[&str], Reader)] = &[
    (&["csv", "tsv"], table::read),
    (&["jsonl", "ndjson", "json"], json::read),
    (&["yaml", "yml"], yaml::read),
];
/// Endings of files that may hold tasks, in a form that is not read.
const REFUSED: [&str; 7] = ["xlsx", "xls", "ods", "parquet", "js", "ts", "py"];
/// The keys under which a file may keep its list.
const LISTS: [&str; 6] = ["tasks", "tests", "samples", "data", "examples", "evals"];

#[derive(Default)]
pub(super) struct Records {
    pub rows: Vec<(usize, Value)>,
    /// The keys beside the list, where a file wraps it in an object.
    pub around: Map<String, Value>,
    pub is_table: bool,
}

pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn endings<'a>() -> impl Iterator<Item = &'a str> {
    FORMATS.iter().flat_map(|(endings, _)| endings.iter().copied())
}

/// The endings that are read, for a message.
pub(super) fn listed() -> String {
    format!(".{}", Vec::from_iter(endings()).join(", ."))
}

/// Whether this names a local file that may hold tasks, in a form that is read or not.
pub(super) fn is_task_file(name: &str) -> bool {
    let ending = extension(Path::new(name));
    !name.contains("://") && endings().chain(REFUSED).any(|known| known == ending)
}

pub(super) fn parse(source: &Source, is_column: IsColumn) -> Result<Records, Mistake> {
    let extension = extension(&source.file);
    if REFUSED.contains(&extension.as_str()) {
        let fix = format!("save the tasks as one of {}", listed());
        return Err(Mistake::new(&source.file, format!("`.{extension}` files are not read"), fix));
    }
    let known = FORMATS.iter().find(|(endings, _)| endings.contains(&extension.as_str()));
    known.map_or(json::read as Reader, |(_, read)| *read)(source, is_column)
}
