//! Reading and setting keys in JSON, TOML and YAML files.

use serde_json::Value;

use crate::HarnessPath;

/// The syntax of a file that has keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
    Yaml,
}

#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{}", .0.message())]
    Toml(#[from] toml::de::Error),
    #[error(transparent)]
    Yaml(#[from] serde_norway::Error),
}

impl Syntax {
    pub fn of(path: &HarnessPath) -> Option<Self> {
        match path.extension().as_str() {
            "json" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    #[deprecated(note = "use `read`")]
    pub fn parse(self, text: &str) -> Result<Value, String> {
        self.read(text).map_err(|error| error.to_string())
    }

    pub fn read(self, text: &str) -> Result<Value, SyntaxError> {
        let text = text.trim_start_matches('\u{feff}');
        match self {
            Self::Json => Ok(serde_json::from_str(text)?),
            Self::Toml => Ok(toml::from_str(text)?),
            Self::Yaml => Ok(serde_norway::from_str(text)?),
        }
    }

    /// Sets a key, or removes it. TOML keeps its layout and comments; JSON and YAML keep key order.
    pub fn set(self, text: &str, key: &[String], value: Option<Value>) -> Option<String> {
        let (last, parents) = key.split_last()?;
        if self == Self::Toml {
            return set_toml(text, parents, last, value);
        }
        let mut root = self.read(text).ok()?;
        let mut table = root.as_object_mut()?;
        for name in parents {
            table = table.entry(name).or_insert(serde_json::json!({})).as_object_mut()?;
        }
        match value {
            Some(value) => table.insert(last.clone(), value),
            None => Some(table.shift_remove(last)?),
        };
        match self {
            Self::Json => serde_json::to_string_pretty(&root).ok().map(|text| text + "\n"),
            _ => serde_norway::to_string(&root).ok(),
        }
    }
}

fn set_toml(text: &str, parents: &[String], last: &str, value: Option<Value>) -> Option<String> {
    let mut document: toml_edit::DocumentMut = text.parse().ok()?;
    let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
    for name in parents {
        table = table.entry(name).or_insert(toml_edit::table()).as_table_like_mut()?;
    }
    let Some(value) = value else {
        table.remove(last)?;
        return Some(document.to_string());
    };
    let mut value: toml_edit::Value =
        toml::Value::try_from(value).ok()?.to_string().parse().ok()?;
    match table.get_mut(last).and_then(toml_edit::Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(last, toml_edit::value(value))),
    }
    Some(document.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(syntax: Syntax, text: &str, value: Option<Value>) -> Option<String> {
        syntax.set(text, &["llm".into(), "retries".into()], value)
    }

    #[test]
    fn a_key_is_set_in_place() {
        let toml = "# Tuned.\n[llm]\nretries = 1 # rarely\nname = 'a'\n";
        assert_eq!(set(Syntax::Toml, toml, Some(3.into())).unwrap(), toml.replace('1', "3"));
        let yaml = "z: 1\nllm:\n  retries: 2\n";
        assert_eq!(set(Syntax::Yaml, yaml, Some(3.into())).unwrap(), yaml.replace('2', "3"));
        let json = set(Syntax::Json, r#"{"llm": {"retries": 2}}"#, None).unwrap();
        assert_eq!(json, "{\n  \"llm\": {}\n}\n");
    }

    #[test]
    fn a_key_under_a_plain_value_does_not_fit() {
        assert_eq!(set(Syntax::Json, r#"{"llm": 1}"#, Some(3.into())), None);
        assert_eq!(set(Syntax::Toml, "llm = 1", Some(3.into())), None);
    }
}
