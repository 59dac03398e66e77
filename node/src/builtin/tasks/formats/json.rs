//! JSON and JSONL.

use std::collections::BTreeSet;

use harness::input::{Mistake, Source};
use serde::de::{self, Deserializer, IgnoredAny};
use serde_json::value::RawValue;

use super::{IsColumn, LISTS, Records};

/// Finds a key that an object has twice. Reading it would keep only the last value.
struct RepeatedKey;

impl<'de> de::Visitor<'de> for RepeatedKey {
    type Value = Option<String>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a task")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut keys, mut repeated) = (BTreeSet::new(), None);
        while let Some((key, IgnoredAny)) = fields.next_entry::<String, _>()? {
            repeated = repeated.or(keys.replace(key));
        }
        Ok(repeated)
    }
}

/// One value, one per line, or several that each span lines.
pub(super) fn read(source: &Source, _: IsColumn) -> Result<Records, Mistake> {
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
        // A promptfoo configuration may name one file of tests, or have none.
        let is_config = ["prompts", "defaultTest"].iter().any(|key| fields.contains_key(*key))
            && !fields.contains_key("input");
        let items = serde_json::from_str::<Vec<&RawValue>>(list.unwrap_or(&only).get()).ok();
        if let Some(items) = items.or(is_config.then(|| Vec::from_iter(list.copied()))) {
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
        if let Ok(Some(key)) = raw.deserialize_map(RepeatedKey) {
            let problem = format!("this task has `{key}` twice");
            return Err(Mistake::new(&source.file, problem, "remove one").at(line));
        }
        let value = serde_json::from_str(raw.get())
            .map_err(|e| Mistake::new(&source.file, e, "correct this task").at(line))?;
        records.rows.push((line, value));
    }
    Ok(records)
}
