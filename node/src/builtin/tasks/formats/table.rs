//! CSV and TSV, as spreadsheets save them.

use harness::input::{Mistake, Source};
use serde_json::Value;

use super::{IsColumn, Records};

/// A header is looked for this far down, past title rows.
const TITLE_ROWS: usize = 20;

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
    let (mut line, mut counted) = (1, 0);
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
        // A table that was copied from a chat may still be in its fence.
        if row.iter().all(|cell| cell.trim().is_empty())
            || raw.trim() == "```"
            || row.iter().eq(header.iter())
        {
            continue;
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
        let value = |cell: &str| {
            Some(cell.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty()).into()
        };
        let cells = header.iter().zip(row).filter(|(name, _)| !name.trim().is_empty());
        let cells = cells.map(|(name, cell)| (name.trim().to_owned(), value(cell)));
        records.rows.push((line, Value::Object(cells.collect())));
    }
    Ok(records)
}
