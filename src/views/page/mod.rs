//! The page that `dashboard` serves and `report` writes. `page.js` draws it from a [`Page`] as JSON.

mod adaptations;
mod matrix;
mod member;

use protocol::{Digest, Manifest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Catalogue;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

#[derive(Serialize, Deserialize)]
pub struct Page {
    title: String,
    pub goal: String,
    role: String,
    pub charts: Vec<Chart>,
    pub tables: Vec<Table>,
    matrix: Vec<matrix::Cell>,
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
    head: Vec<String>,
    /// Each cell is a text or a number.
    rows: Vec<Vec<Value>>,
}

/// A release or a base that waits for a person.
#[derive(Serialize, Deserialize)]
struct Decision {
    id: Digest,
    text: String,
    diff: Option<String>,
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
        Self { title: title.into(), head: head.map(String::from).into(), rows }
    }
}

impl Page {
    /// What a member's page and a scenario's have in common.
    pub fn new(title: String, view: &Catalogue) -> Self {
        let (adaptations, more) = adaptations::list(view);
        let conflicts = view.summaries.iter().flat_map(|summary| {
            summary.conflicts.iter().map(|conflict| format!("Round {}: {conflict}", summary.round))
        });
        Self {
            title,
            goal: Manifest::of(&view.base).unwrap_or_default().goal,
            role: String::new(),
            charts: Vec::new(),
            tables: Vec::new(),
            matrix: matrix::cells(view),
            adaptations,
            more,
            conflicts: conflicts.collect(),
            releases: Vec::new(),
        }
    }
}

/// The whole page. With no data it is the live one, which fetches its own.
pub fn html(data: Option<&Page>) -> String {
    use base64::Engine;
    let script =
        base64::engine::general_purpose::STANDARD.encode(protocol::Digest::of(SCRIPT.as_bytes()).0);
    // No text in the data can end its element, and it is put in last, so none is taken for a marker.
    let data = json!(data).to_string().replace('<', "\\u003c");
    PAGE.replace("@HASH@", &script)
        .replace("@STYLE@", STYLE)
        .replace("@SCRIPT@", SCRIPT)
        .replace("@DATA@", &data)
}
