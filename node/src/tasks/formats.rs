//! From JSONL, JSON, CSV and YAML to records, each with the line that it starts on.

use harness::input::{Mistake, Source};
use serde_json::{Map, Value, value::RawValue};

/// A header is looked for this far down, past title rows.
const TITLE_ROWS: usize = 20;

#[derive(Default)]
pub(super) struct Records {
    pub rows: Vec<(usize, Value)>,
    /// The keys beside the list, where a file wraps it in an object.
    pub around: Map<String, Value>,
    pub is_table: bool,
}

/// `is_column` tells a header from a title.
pub(super) fn parse(source: &Source, is_column: impl Fn(&str) -> bool) -> Result<Records, Mistake> {
    let extension =
        source.file.extension().and_then(|e| e.to_str()).unwrap_or_default().to_lowercase();
    match extension.as_str() {
        "csv" | "tsv" => table(source, is_column),
        "yaml" | "yml" => yaml(source),
        "xlsx" | "xls" | "ods" | "parquet" | "js" | "ts" | "py" => Err(Mistake::new(
            &source.file,
            format!("`.{extension}` files are not read"),
            "save the tasks as CSV, JSONL, JSON or YAML",
        )),
        _ => json(source),
    }
}

const LISTS: [&str; 5] = ["tasks", "tests", "samples", "data", "examples"];

/// One value, one per line, or several that each span lines.
fn json(source: &Source) -> Result<Records, Mistake> {
    let text = source.text.as_str();
    let offset = |raw: &RawValue| raw.get().as_ptr() as usize - text.as_ptr() as usize;
    let mut values = Vec::new();
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let start = stream.byte_offset();
        match stream.next() {
            None => break,
            Some(Ok(value)) => values.push(value),
            Some(Err(error)) => {
                // A line that was cut short is only noticed on the next one.
                let start = start + text[start..].len() - text[start..].trim_start().len();
                let one_line = text[start..].starts_with("{\"")
                    && !text[start..].lines().next().unwrap_or_default().ends_with('[');
                let line = if one_line { source.line_at(start) } else { error.line() };
                let problem = error.to_string();
                let problem = format!(
                    "this is not valid JSON: {}",
                    problem.split(" at line").next().unwrap_or_default()
                );
                return Err(Mistake::new(
                    &source.file,
                    problem,
                    "write each task as one complete JSON object",
                )
                .at(line));
            }
        }
    }
    let mut records = Records::default();
    if let [only] = values[..] {
        let fields =
            serde_json::from_str::<std::collections::BTreeMap<String, &RawValue>>(only.get())
                .unwrap_or_default();
        let list = LISTS
            .iter()
            .find_map(|name| fields.get(*name))
            .filter(|_| !fields.contains_key("input"));
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(list.unwrap_or(&only).get()) {
            let others = fields.iter().filter(|(name, _)| !LISTS.contains(&name.as_str()));
            records.around = others
                .filter_map(|(name, raw)| {
                    Some((name.clone(), serde_json::from_str(raw.get()).ok()?))
                })
                .collect();
            values = items;
        }
    }
    let (mut line, mut counted) = (1, 0);
    for raw in values {
        line += text[counted..offset(raw)].matches('\n').count();
        counted = offset(raw);
        let value = serde_json::from_str(raw.get())
            .map_err(|e| Mistake::new(&source.file, e, "correct this task").at(line))?;
        records.rows.push((line, value));
    }
    Ok(records)
}

fn yaml(source: &Source) -> Result<Records, Mistake> {
    let invalid = |error: serde_norway::Error| {
        let line = error.location().map_or(1, |at| at.line());
        Mistake::new(
            &source.file,
            format!("this is not valid YAML: {error}"),
            "check the indentation and quotes",
        )
        .at(line)
    };
    let mut root: serde_norway::Value = serde_norway::from_str(&source.text).map_err(invalid)?;
    root.apply_merge().map_err(invalid)?;
    let mut records = Records::default();
    let (items, name) = match serde_json::to_value(root)
        .map_err(|e| Mistake::new(&source.file, e, "use text as keys"))?
    {
        Value::Object(mut around) => {
            let name = LISTS.into_iter().find(|name| around.contains_key(*name));
            let name = name.ok_or_else(|| {
                Mistake::new(
                    &source.file,
                    "there is no list of tasks",
                    "write a list, bare or under `tasks:`",
                )
                .at(1)
            })?;
            let items = around.remove(name).unwrap_or_default();
            records.around = around;
            (items, name)
        }
        items => (items, ""),
    };
    // The parser keeps no positions, so items are matched to the dashes at the list's own depth.
    let lines = source.text.lines().zip(1..).skip_while(|(line, _)| !line.starts_with(name));
    let dashes =
        lines.filter(|(line, _)| line.trim_start().starts_with("- ") || line.trim() == "-");
    let mut depth = None;
    let mut starts = dashes
        .filter(|(line, _)| *depth.get_or_insert(line.find('-')) == line.find('-'))
        .map(|(_, at)| at);
    let items = match items {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    records.rows = items.into_iter().map(|item| (starts.next().unwrap_or(1), item)).collect();
    Ok(records)
}

fn table(source: &Source, is_column: impl Fn(&str) -> bool) -> Result<Records, Mistake> {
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
        if row.iter().all(|cell| cell.trim().is_empty()) || row.iter().eq(header.iter()) {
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
        let cells = header
            .iter()
            .zip(row)
            .filter(|(name, cell)| !name.trim().is_empty() && !cell.trim().is_empty());
        let cells = cells
            .map(|(name, cell)| (name.trim().to_owned(), cell.trim().replace("\r\n", "\n").into()));
        records.rows.push((line, Value::Object(cells.collect())));
    }
    Ok(records)
}
