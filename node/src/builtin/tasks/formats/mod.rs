//! From a task file to records, each with the line that it starts on. Each format is a file here.

mod json;
mod table;
mod yaml;

use harness::input::{Mistake, Source};
use serde_json::{Map, Value};

/// Tells a header's cell from a title's.
type IsColumn<'a> = &'a dyn Fn(&str) -> bool;
type Reader = fn(&Source, IsColumn) -> Result<Records, Mistake>;

/// The reader for each ending of a file's name. Any other is read as JSON.
const FORMATS: &[(&[&str], Reader)] = &[
    (&["csv", "tsv"], table::read),
    (&["yaml", "yml"], yaml::read),
    (&["xlsx", "xls", "ods", "parquet", "js", "ts", "py"], refuse),
];
/// The keys under which a file may keep its list.
const LISTS: [&str; 6] = ["tasks", "tests", "samples", "data", "examples", "evals"];

#[derive(Default)]
pub(super) struct Records {
    pub rows: Vec<(usize, Value)>,
    /// The keys beside the list, where a file wraps it in an object.
    pub around: Map<String, Value>,
    pub is_table: bool,
}

fn extension(source: &Source) -> String {
    source.file.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn refuse(source: &Source, _: IsColumn) -> Result<Records, Mistake> {
    let problem = format!("`.{}` files are not read", extension(source));
    Err(Mistake::new(&source.file, problem, "save the tasks as CSV, JSONL, JSON or YAML"))
}

pub(super) fn parse(source: &Source, is_column: IsColumn) -> Result<Records, Mistake> {
    let extension = extension(source);
    let known = FORMATS.iter().find(|(endings, _)| endings.contains(&extension.as_str()));
    known.map_or(json::read as Reader, |(_, read)| *read)(source, is_column)
}
