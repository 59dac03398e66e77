//! Tags, and JSON values as plain text.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::Value;

/// What is known about a task before it is answered, its node's tags included.
pub type Tags = BTreeMap<String, String>;

/// A string as it is, and any other value as JSON.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}
