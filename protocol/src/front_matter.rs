//! The YAML between two `---` lines at the top of a Markdown file.

use serde_json::{Map, Value};

use crate::Syntax;

pub struct FrontMatter<'a> {
    /// The text between the two lines.
    pub text: &'a str,
    /// What follows it. `None` if it is never closed, or blank space comes before it. Hosts differ on
    /// whether that is front matter at all.
    pub body: Option<&'a str>,
}

impl<'a> FrontMatter<'a> {
    /// Whatever some host could take for a file's front matter.
    pub fn of(file: &'a str) -> Option<Self> {
        let file = file.trim_start_matches('\u{feff}');
        let rest = file.trim_start().strip_prefix("---")?;
        let Some((text, rest)) = rest.split_once("\n---") else {
            return Some(Self { text: rest, body: None });
        };
        let body = rest.split_once('\n').map_or("", |(_, body)| body);
        Some(Self { text, body: file.starts_with("---").then_some(body) })
    }

    /// `None` unless it is a YAML mapping.
    pub fn keys(&self) -> Option<Map<String, Value>> {
        match Syntax::Yaml.read(self.text) {
            Ok(Value::Object(keys)) => Some(keys),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closed_block_at_the_very_top_has_a_body() {
        let parts =
            |file| FrontMatter::of(file).map(|matter| (matter.keys().is_some(), matter.body));
        assert_eq!(parts("\u{feff}---\r\nname: a\r\n---\r\nText"), Some((true, Some("Text"))));
        assert_eq!(parts("\n---\nname: a\n---\nText"), Some((true, None)));
        assert_eq!(parts("---\nname: a: b\n"), Some((false, None)));
        assert_eq!(parts("Text\n---\nname: a\n---\n"), None);
    }
}
