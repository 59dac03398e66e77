//! YAML.

use harness::input::{Mistake, Source};
use serde_json::Value;

use super::{IsColumn, LISTS, Records};

pub(super) fn read(source: &Source, _: IsColumn) -> Result<Records, Mistake> {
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
            let name =
                name.or(around.contains_key("prompts").then_some("tests")).ok_or_else(|| {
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
    let key_line = source.text.lines().position(|line| line.starts_with(name)).unwrap_or(0) + 1;
    let is_list = items.is_array();
    let items = match items {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    records.rows = items
        .into_iter()
        .map(|item| (starts.next().filter(|_| is_list).unwrap_or(key_line), item))
        .collect();
    Ok(records)
}
