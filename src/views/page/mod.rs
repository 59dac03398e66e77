//! The page that `dashboard` serves and `report` writes. `script/` draws it from a [`Page`] as JSON.

mod adaptations;
mod member;
mod snapshots;

use protocol::{Digest, Manifest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Catalogue,
    gains::{Cell, Gains},
    review::Change,
};
use crate::text::printable;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each module comes after those that it imports.
const MODULES: [&str; 7] = [
    include_str!("script/elements.js"),
    include_str!("script/charts.js"),
    include_str!("script/state.js"),
    include_str!("script/decisions.js"),
    include_str!("script/adaptations.js"),
    include_str!("script/answers.js"),
    include_str!("script/main.js"),
];

#[derive(Serialize, Deserialize)]
pub struct Page {
    title: String,
    pub goal: String,
    role: String,
    pub charts: Vec<Chart>,
    pub tables: Vec<Table>,
    /// What is amiss, such as an aggregator that is away.
    notices: Vec<String>,
    snapshots: Vec<snapshots::Snapshot>,
    /// That of the current version.
    matrix: Vec<Cell>,
    adaptations: Vec<adaptations::Item>,
    /// How many adaptations are not listed.
    more: usize,
    conflicts: Vec<String>,
    releases: Vec<Decision>,
}

#[derive(Serialize, Deserialize)]
pub struct Chart {
    title: String,
    x: String,
    series: Vec<Series>,
}

#[derive(Serialize, Deserialize)]
pub struct Series {
    name: String,
    points: Vec<(u64, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    title: String,
    question: Question,
    head: Vec<String>,
    /// Each cell is a text or a number.
    rows: Vec<Vec<Value>>,
}

/// The part of the page that a table stands in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    Better,
    Cost,
}

/// A release or a base that is for a person to decide on.
#[derive(Serialize, Deserialize)]
struct Decision {
    id: Digest,
    text: String,
    ruling: Ruling,
    /// A base's.
    diff: Option<String>,
    /// A release's number, and what it would change.
    version: Option<u64>,
    changes: Vec<Change>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Ruling {
    Open,
    /// The aggregator has yet to sign it.
    Approved,
    /// The veto can be undone.
    Vetoed,
    /// A queued change discards it, so it cannot be approved.
    Outdated,
}

impl Chart {
    pub fn new(title: &str, x: &str, series: impl IntoIterator<Item = Series>) -> Self {
        Self { title: title.into(), x: x.into(), series: Vec::from_iter(series) }
    }
}

impl Series {
    pub fn new(name: &str, points: impl IntoIterator<Item = (u64, f64)>) -> Self {
        Self { name: name.into(), points: Vec::from_iter(points) }
    }
}

impl Table {
    pub fn new<const N: usize>(
        title: &str,
        head: [&str; N],
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> Self {
        let rows = rows.into_iter().map(Vec::from).collect();
        Self {
            title: title.into(),
            question: Question::Better,
            head: head.map(String::from).into(),
            rows,
        }
    }

    pub fn answering(self, question: Question) -> Self {
        Self { question, ..self }
    }
}

impl Page {
    /// What a member's page and a scenario's have in common.
    pub fn new(title: String, view: &Catalogue) -> Self {
        let (gains, standings) = (Gains::new(view), view.standings());
        let (adaptations, more) = adaptations::list(view, &gains, &standings);
        let listed = adaptations.iter().enumerate().map(|(at, item)| (item.id, at)).collect();
        let snapshots = snapshots::all(view, &gains, &standings, &listed);
        let current = snapshots.iter().find(|one| one.stage == snapshots::Stage::Current);
        let conflicts = view.summaries.iter().flat_map(|summary| {
            summary.conflicts.iter().map(|conflict| format!("Round {}: {conflict}", summary.round))
        });
        Self {
            title,
            goal: Manifest::of(&view.base).unwrap_or_default().goal,
            role: String::new(),
            charts: Vec::new(),
            tables: Vec::new(),
            notices: Vec::new(),
            matrix: current.map(|one| one.matrix.clone()).unwrap_or_default(),
            snapshots,
            adaptations,
            more,
            conflicts: conflicts.collect(),
            releases: Vec::new(),
        }
    }
}

impl Page {
    /// The page's data. Much of its text is other members', so none may hide or reorder any other.
    pub fn json(&self) -> Value {
        let mut data = json!(self);
        let mut open = vec![&mut data];
        while let Some(value) = open.pop() {
            match value {
                Value::String(text) => *text = printable(text),
                Value::Array(items) => open.extend(items),
                Value::Object(fields) => open.extend(fields.values_mut()),
                _ => {}
            }
        }
        data
    }
}

/// The whole page. With no data it is the live one, which fetches its own.
pub fn html(data: Option<&Page>) -> String {
    use base64::Engine;
    // The page is one file, so its modules become one, in which each sees what the others export.
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let script = Vec::from_iter(lines.filter(|line| !line.starts_with("import "))).join("\n");
    let hash = base64::engine::general_purpose::STANDARD.encode(Digest::of(script.as_bytes()).0);
    // No text in the data can end its element, and it is put in last, so none is taken for a marker.
    let data = json!(data.map(Page::json)).to_string().replace('<', "\\u003c");
    PAGE.replace("@HASH@", &hash)
        .replace("@STYLE@", STYLE)
        .replace("@SCRIPT@", &script)
        .replace("@DATA@", &data)
}
