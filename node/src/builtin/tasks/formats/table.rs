//! CSV and TSV, as spreadsheets save them.

use harness::input::{Mistake, Source};
use regex::Regex;
use serde_json::Value;

use super::{IsColumn, Records};

/// A header is looked for this far down, past title rows.
const TITLE_ROWS: usize = 20;

/// A row in which each quote that starts a cell also ends it. The reader drops the quotes of any other
/// without an error, or keeps those that follow a space.
fn well_quoted(delimiter: u8) -> Regex {
    let delimiter = format!(r"\x{delimiter:02x}");
    let cell = format!(r#"(?:"(?:[^"]|"")*" *| *(?:[^" {delimiter}][^{delimiter}]*)?)"#);
    Regex::new(&format!("^{cell}(?:{delimiter}{cell})*$")).expect("valid regex")
}

/// Whether a row is only layout: blank, a chat's fence, a Markdown table's rule, or the header again.
fn is_layout(row: &csv::StringRecord, header: &csv::StringRecord, may_be_rule: bool) -> bool {
    let bare = |cell: &str| cell.trim().trim_matches(['\u{feff}', '\u{1a}']).to_lowercase();
    let cells = Vec::from_iter(row.iter().map(bare));
    let is_rule = |cell: &String| cell.trim_matches([':', '-']).is_empty();
    cells.iter().all(String::is_empty)
        || cells == ["```"]
        || may_be_rule && cells.iter().all(is_rule)
        || header.iter().map(bare).eq(cells)
}

pub(super) fn read(source: &Source, is_column: IsColumn) -> Result<Records, Mistake> {
    let reader = |delimiter| {
        let mut builder = csv::ReaderBuilder::new();
        builder
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(source.text.as_bytes())
            .into_records()
    };
    let header_with = |delimiter| {
        let rows = reader(delimiter).take(TITLE_ROWS).flatten().enumerate();
        let scored = rows.map(|(at, row)| {
            (
                row.iter().filter(|cell| is_column(cell.trim())).count(),
                std::cmp::Reverse(at),
                delimiter,
            )
        });
        scored.max().filter(|(known, ..)| *known > 0)
    };
    let Some((_, std::cmp::Reverse(skip), delimiter)) =
        [b',', b';', b'\t', b'|'].into_iter().filter_map(header_with).max()
    else {
        let fix = "name the columns `input` and `expected`, or map yours under [fields]";
        return Err(Mistake::new(&source.file, "no header row has the input column", fix).at(1));
    };
    let mut records = Records { is_table: true, ..Records::default() };
    let mut header: Option<csv::StringRecord> = None;
    let (mut line, mut counted, well_quoted) = (1, 0, well_quoted(delimiter));
    let rows: Vec<_> = reader(delimiter).skip(skip).flatten().collect();
    let start_of = |row: &csv::StringRecord| {
        let at = row.position().map_or(0, |position| position.byte() as usize);
        source.text.len() - source.text[at..].trim_start_matches(['\r', '\n']).len()
    };
    for (at, row) in rows.iter().enumerate() {
        let (start, end) = (start_of(row), rows.get(at + 1).map_or(source.text.len(), start_of));
        line += source.text[counted..start].matches('\n').count();
        counted = start;
        let mistake = |problem: String, fix| Err(Mistake::new(&source.file, problem, fix).at(line));
        let raw = source.text[start..end].trim_end();
        // A stray quote swallows the rows after it without any error from the reader.
        if raw.contains('\n') && raw.matches('"').count() % 2 == 1 {
            return mistake(
                "a quote opens here and never closes".into(),
                "close it, and write a quote inside a cell as \"\"",
            );
        }
        let Some(header) = &header else {
            let names: Vec<_> = row
                .iter()
                .map(|name| name.trim().to_lowercase())
                .filter(|name| !name.is_empty())
                .collect();
            if let Some((_, twice)) =
                names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))
            {
                return mistake(
                    format!("there are two columns named `{twice}`"),
                    "rename or remove one",
                );
            }
            header = Some(row.clone());
            continue;
        };
        let may_be_rule = delimiter == b'|' && (records.rows.is_empty() || raw.contains("--"));
        if is_layout(row, header, may_be_rule) {
            continue;
        }
        let lines = Vec::from_iter(
            raw.lines().map(|line| Vec::from_iter(line.split(char::from(delimiter)))),
        );
        let is_well_quoted = !raw.contains('"') || well_quoted.is_match(raw);
        // Tables with tabs or bars are often written with no quoting, so a quote there may be plain text.
        let may_be_plain = b"\t|".contains(&delimiter);
        let is_plain = may_be_plain && !is_well_quoted && lines.len() == 1;
        let row = if is_plain { &lines[0].iter().collect() } else { row };
        // A later line that starts with an empty cell, where the first does not, is indented text.
        let is_row = |cells: &Vec<&str>| {
            cells.len() == header.len() && (!cells[0].is_empty() || lines[0][0].is_empty())
        };
        if may_be_plain && header.len() > 1 && lines.len() > 1 && lines.iter().all(is_row) {
            return mistake(
                "the lines from here are rows of their own, or one row with a quoted cell".into(),
                "save the file with commas between its cells, or as JSONL",
            );
        }
        if row.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
            let problem =
                format!("this row has {} cells, and the header has {}", row.len(), header.len());
            return mistake(
                problem,
                "put a cell that holds the separator in double quotes, and double the quotes \
                 inside it",
            );
        }
        if !is_well_quoted && !is_plain {
            return mistake(
                "a cell has a space before its opening quote, or text after its closing one".into(),
                "put the whole cell in double quotes, and double the quotes inside it",
            );
        }
        let value = |cell: &str| {
            Some(cell.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty()).into()
        };
        let cells = header.iter().zip(row).filter(|(name, _)| !name.trim().is_empty());
        let cells = cells.map(|(name, cell)| (name.trim().to_owned(), value(cell)));
        records.rows.push((line, Value::Object(cells.collect())));
    }
    Ok(records)
}
