//! A row of a promptfoo table, as the test that it stands for.

use std::sync::LazyLock;

use protocol::text_of;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    super::{files, row_error::RowError},
    Object, Suite,
    assertions::{self, known_types},
};
use crate::builtin::code::Language;

/// The types that a cell gives a threshold of 0.75 if it names none. `similar` gets 0.8.
const WITH_THRESHOLD: [&str; 12] = [
    "answer-relevance",
    "classifier",
    "context-faithfulness",
    "context-recall",
    "context-relevance",
    "cost",
    "latency",
    "levenshtein",
    "perplexity-score",
    "perplexity",
    "rouge-n",
    "starts-with",
];

/// What other tools call their assertions.
const OF_OTHER_TOOLS: [&str; 9] = [
    "includes",
    "include",
    "matches",
    "match",
    "exact",
    "fuzzy",
    "ends-with",
    "endswith",
    "rubric",
];

/// An `__expected` cell: `[not-]type[(threshold)]:value`, or a value to be equalled.
fn assertion_in(cell: &str) -> Result<Value, RowError> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?s)^(not-)?([\w-]+(?::(?:cosine|dot|euclidean)\b)?)(?:\((\d*\.?\d+)\))?(?: *:(.*))?$",
        )
        .expect("valid regex")
    });
    if let Some((_, _, language)) =
        files::program_in(cell).filter(|_| cell.starts_with(files::PREFIX))
    {
        return Ok(
            json!({"type": if language == Language::Python { "python" } else { "javascript" }, "value": cell}),
        );
    }
    let literal = json!({"type": "equals", "value": cell});
    let Some(parts) = FORM.captures(cell) else { return Ok(literal) };
    let part = |at| parts.get(at).map(|part| part.as_str().trim());
    let name = match &parts[2] {
        "fn" | "eval" => "javascript",
        "grade" => "llm-rubric",
        other => other,
    };
    let has_family = ["is-", "contains-", "icontains-", "llm-", "model-", "context-"]
        .iter()
        .any(|start| name.starts_with(start));
    if part(3).is_none() && part(4).is_none() && !has_family {
        return Ok(literal);
    } else if cell[parts.get(2).map_or(0, |name| name.end())..].starts_with(' ') {
        // promptfoo would take it for the answer itself.
        let advice = "remove the space before the colon, or start the cell with `equals:` if it is the answer".into();
        return match known_types().any(|known| known == name) {
            true => Err(RowError::UnknownAssertion { name: format!("{name} "), advice }),
            false => Ok(literal),
        };
    } else if !known_types().any(|known| known == name) {
        let is_slip = |known: &str| {
            strsim::osa_distance(&name.to_lowercase().replace('_', "-"), known)
                <= usize::from(known.len() > 5)
        };
        let is_meant = has_family
            || OF_OTHER_TOOLS.contains(&name)
            || part(1).is_some()
            || part(3).is_some() && part(4).is_some()
            || known_types().any(is_slip);
        let advice = format!(
            "{} If it is the answer itself, start the cell with `equals:`",
            assertions::advice_on(name)
        );
        return if is_meant {
            Err(RowError::UnknownAssertion { name: name.into(), advice })
        } else {
            Ok(literal)
        };
    }
    let usual =
        if name == "similar" { Some(0.8) } else { WITH_THRESHOLD.contains(&name).then_some(0.75) };
    let mut assertion = json!({
        "type": format!("{}{name}", part(1).unwrap_or_default()),
        "value": part(4).filter(|value| !value.is_empty()),
        "threshold": part(3).and_then(|number| number.parse::<f64>().ok()).or(usual),
    });
    assertion
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(assertion)
}

fn number(column: &'static str, cell: &Value) -> Result<Value, RowError> {
    let number =
        text_of(cell).replace(',', ".").parse::<f64>().ok().filter(|number| number.is_finite());
    number.map(Value::from).ok_or_else(|| RowError::shape(column, cell, "a number"))
}

pub(super) fn test_in(row: &Object, suite: &Suite) -> Result<Object, RowError> {
    let mut test = json!({"vars": {}, "options": {}, "metadata": {}});
    let (mut assertions, mut thresholds) = (Vec::new(), Vec::new());
    for (column, cell) in row {
        let lower = column.to_lowercase();
        let Some(special) = lower.strip_prefix("__").filter(|_| super::is_special(column)) else {
            if lower.starts_with("_expected") {
                return Err(RowError::Slip { key: column.clone(), meant: "__expected" });
            }
            test["vars"][suite.spelling_of(column).unwrap_or(column.clone())] =
                if cell.is_null() { "".into() } else { cell.clone() };
            continue;
        };
        match special.split(':').collect::<Vec<_>>()[..] {
            _ if cell.is_null() => {}
            [name] if name.starts_with("expected") => {
                assertions.push((lower.clone(), assertion_in(&text_of(cell))?))
            }
            [name @ ("prefix" | "suffix")] => test["options"][name] = cell.clone(),
            ["threshold"] => test["threshold"] = number("__threshold", cell)?,
            ["description" | "metric"] => {}
            ["metadata", _, ..] => {
                let key = column.split_once(':').unwrap_or_default().1;
                test["metadata"][key.trim_end_matches("[]")] = cell.clone();
            }
            ["config", name, "threshold"] => {
                thresholds.push((name.to_owned(), number("__config", cell)?))
            }
            _ => return Err(RowError::Unsupported(column.clone())),
        }
    }
    for (name, threshold) in thresholds {
        let is_first = |name: &str| ["__expected", "__expected1"].contains(&name);
        let named = assertions
            .iter_mut()
            .filter(|(column, _)| *column == name || is_first(column) && is_first(&name));
        named.for_each(|(_, assertion)| assertion["threshold"] = threshold.clone());
    }
    test["assert"] = assertions.into_iter().map(|(_, assertion)| assertion).collect();
    super::object("tests", &test)
}
