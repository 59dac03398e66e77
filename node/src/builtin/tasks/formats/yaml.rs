//! YAML.

use harness::input::{Mistake, Source};
use serde::de::{self, DeserializeSeed, IgnoredAny};
use serde_json::Value;
use serde_norway::Value as Yaml;

use super::{super::fields::EXPECTED, IsColumn, LISTS, Records};

/// Goes through a file again, and puts a task's input and answer back as they were typed, where YAML
/// has made 44 of `+44` or 1.1 of `1.10`.
struct AsTyped<'a> {
    value: &'a mut Yaml,
    is_column: IsColumn<'a>,
    /// Whether this is a task, and not the list or what is around it.
    is_task: bool,
}

impl<'de> DeserializeSeed<'de> for AsTyped<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        match self.value {
            Yaml::Sequence(_) | Yaml::Mapping(_) => from.deserialize_any(self),
            _ => from.deserialize_ignored_any(IgnoredAny).map(drop),
        }
    }
}

impl<'de> de::Visitor<'de> for AsTyped<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of tasks")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut values = self.value.as_sequence_mut().into_iter().flatten();
        values.try_for_each(|value| {
            items
                .next_element_seed(AsTyped { value, is_column: self.is_column, is_task: true })
                .map(drop)
        })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        for (key, value) in self.value.as_mapping_mut().into_iter().flatten() {
            let key = fields.next_key::<IgnoredAny>().map(|_| key.as_str().unwrap_or_default())?;
            let is_text =
                (self.is_column)(key) || EXPECTED.iter().any(|name| key.eq_ignore_ascii_case(name));
            if self.is_task && is_text && (value.is_number() || value.is_bool()) {
                let typed: String = fields.next_value()?;
                if serde_json::to_string(value).is_ok_and(|read| read != typed) {
                    *value = typed.into();
                }
            } else if !self.is_task && LISTS.contains(&key) {
                fields.next_value_seed(AsTyped { value, ..self })?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

pub(super) fn read(source: &Source, is_column: IsColumn) -> Result<Records, Mistake> {
    let invalid = |error: serde_norway::Error| {
        let line = error.location().map_or(1, |at| at.line());
        Mistake::new(
            &source.file,
            format!("this is not valid YAML: {error}"),
            "check the indentation and quotes",
        )
        .at(line)
    };
    let mut root: Yaml = serde_norway::from_str(&source.text).map_err(invalid)?;
    let again = serde_norway::Deserializer::from_str(&source.text);
    AsTyped { value: &mut root, is_column, is_task: false }.deserialize(again).map_err(invalid)?;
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
