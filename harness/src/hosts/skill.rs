//! Skills, as the Agent Skills specification wants them.

use std::sync::LazyLock;

use protocol::{Edit, FrontMatter, Harness, Syntax, text_of};
use regex::Regex;
use serde_json::{Map, Value};

use super::Host;

pub(super) const MAX_DESCRIPTION: usize = 1024;
const MAX_NAME: usize = 64;

/// What Claude Code replaces in a skill, and what it runs.
static ARGUMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[^\\])\$([0-9]|ARGUMENTS)").expect("valid regex"));
static ESCAPED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\\$([0-9]|ARGUMENTS)").expect("valid regex"));
static SHELL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|\s)!`|```!|```\s+![^\[]").expect("valid regex"));

/// Front matter that is not YAML as a whole. Hosts put up with `a: b: c` and `[x] [y]` as values, so
/// each key is read with its following lines, as YAML if it can be and as plain text if not.
fn key_by_key(matter: &str) -> Map<String, Value> {
    let mut blocks = Vec::<String>::new();
    for line in matter.lines() {
        let is_key = line.split_once(':').is_some_and(|(key, _)| {
            key.starts_with(char::is_alphabetic) && !key.contains(char::is_whitespace)
        });
        match blocks.last_mut() {
            Some(block) if !is_key => *block += &format!("\n{line}"),
            _ => blocks.push(line.to_owned()),
        }
    }
    let read = |block: &String| match Syntax::Yaml.read(block) {
        Ok(Value::Object(keys)) => keys.into_iter().next(),
        _ => block.split_once(':').map(|(key, value)| (key.into(), value.trim().into())),
    };
    blocks.iter().filter_map(read).collect()
}

/// A Markdown file with its front matter.
pub(super) struct Document<'a> {
    pub matter: Map<String, Value>,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Self {
        let Some((matter, body)) =
            FrontMatter::of(text).and_then(|matter| matter.body.map(|body| (matter, body)))
        else {
            return Self { matter: Map::new(), body: text.trim_start_matches('\u{feff}') };
        };
        Self { matter: matter.keys().unwrap_or_else(|| key_by_key(matter.text)), body }
    }

    pub fn is_manual(&self) -> bool {
        let key = "disable-model-invocation";
        let value = self.matter.get(key).or_else(|| self.matter.get("metadata")?.get(key));
        value.is_some_and(|value| text_of(value) == "true")
    }

    /// Whether it has a `$` and a digit, and no sign that it is meant to take arguments.
    pub fn has_stray_number(&self) -> bool {
        ARGUMENT.is_match(self.body)
            && !self.body.contains("$ARGUMENTS")
            && !self.matter.contains_key("argument-hint")
    }

    /// Whether it has a key that only Claude Code knows.
    pub fn is_for_claude(&self) -> bool {
        Host::ClaudeCode.skill_keys().iter().any(|key| self.matter.contains_key(*key))
    }

    pub fn text(&self, key: &str) -> String {
        self.matter.get(key).map_or(String::new(), |value| {
            text_of(value).split_whitespace().collect::<Vec<_>>().join(" ")
        })
    }
}

/// A name that every host takes.
pub(super) fn slug(name: &str) -> String {
    let name = name.to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words.join("-") {
        joined if joined.is_empty() => {
            format!("n{}", protocol::Digest::of(name.as_bytes()).short())
        }
        joined => joined[..joined.len().min(MAX_NAME)].trim_end_matches('-').to_owned(),
    }
}

/// One quoted line. The reference validator takes `---` anywhere for the end of the front matter.
pub(super) fn quoted(text: &str, most: usize) -> String {
    Value::from(text.replace("---", "—").chars().take(most).collect::<String>()).to_string()
}

/// Where a text comes from and goes to, as far as Claude Code's substitutions matter.
#[derive(Clone, Copy)]
pub(super) struct Passage {
    pub from_claude: bool,
    pub to_claude: bool,
}

impl Passage {
    /// Text must not become a command by moving to Claude Code.
    pub fn shell_lines(self, body: &str, losses: &mut Vec<String>) -> String {
        if self.from_claude == self.to_claude || !SHELL.is_match(body) {
            return body.to_owned();
        } else if self.from_claude {
            losses.push("its shell lines stay plain text".into());
            return body.to_owned();
        }
        losses.push("a backslash keeps its `!` from running a command".into());
        SHELL.replace_all(body, |found: &regex::Captures| found[0].replace('!', "\\!")).into_owned()
    }

    fn body(self, body: &str, losses: &mut Vec<String>) -> String {
        let body = self.shell_lines(body, losses);
        match (self.from_claude, self.to_claude) {
            (true, false) => {
                losses.extend(
                    (ARGUMENT.is_match(&body) || body.contains("${CLAUDE_"))
                        .then(|| "its `$` placeholders stay plain text".into()),
                );
                ESCAPED.replace_all(&body, "$$$1").into_owned()
            }
            (false, true) => ARGUMENT.replace_all(&body, "$1\\$$$2").into_owned(),
            _ => body,
        }
    }
}

/// A skill's text, marked as one that the model is not told of.
pub(super) fn made_manual(text: &str) -> String {
    let Document { mut matter, body } = Document::parse(text);
    matter.insert("disable-model-invocation".into(), true.into());
    format!("---\n{}\n---\n{body}", Value::Object(matter))
}

/// An evolver's edit, with `$1` escaped where Claude Code would put an argument in its place. A file
/// that takes arguments already is left to mean what it says.
pub fn as_prose(mut edit: Edit, harness: &Harness) -> Edit {
    let path = edit.path().as_str();
    let is_substituted = path.starts_with(".claude/commands/")
        || path.starts_with(".claude/skills/") && path.ends_with("/SKILL.md");
    let takes_none = harness.text(path).is_some_and(|text| {
        !ARGUMENT.is_match(text) && !Document::parse(text).matter.contains_key("argument-hint")
    });
    if let Edit::AddBlock { text, .. } | Edit::Replace { new: text, .. } = &mut edit
        && is_substituted
        && takes_none
    {
        *text = ARGUMENT.replace_all(text, "$1\\$$$2").into_owned();
    }
    edit
}

/// A `SKILL.md` that passes the specification but for `own_keys`, and what was lost in making it.
pub(super) fn portable(
    name: &str,
    text: &str,
    passage: Passage,
    own_keys: &[&str],
) -> (String, Vec<String>) {
    let (document, mut losses) = (Document::parse(text), Vec::new());
    let mut description =
        format!("{} {}", document.text("description"), document.text("when_to_use"))
            .trim()
            .to_owned();
    if description.is_empty() {
        description = document
            .body
            .lines()
            .map(|line| line.trim_matches(['#', ' ', '\r']))
            .find(|line| !line.is_empty())
            .unwrap_or(name)
            .into();
        losses.push("it has no description, so its first line is used".into());
    }
    losses.extend(
        (description.chars().count() > MAX_DESCRIPTION)
            .then(|| format!("its description is cut to {MAX_DESCRIPTION} characters")),
    );

    let mut head = format!(
        "name: {}\ndescription: {}\n",
        if name.starts_with(char::is_alphabetic) { name.into() } else { quoted(name, MAX_NAME) },
        quoted(&description, MAX_DESCRIPTION)
    );
    let mut metadata = Map::new();
    for (key, value) in &document.matter {
        match (key.as_str(), value) {
            ("name" | "description" | "when_to_use", _) | (_, Value::Null) => {}
            (key, _) if own_keys.contains(&key) => head += &format!("{key}: {value}\n"),
            ("metadata", Value::Object(own)) => metadata.extend(own.clone()),
            ("allowed-tools", Value::Array(tools)) => {
                head += &format!(
                    "{key}: {}\n",
                    quoted(&Vec::from_iter(tools.iter().map(text_of)).join(" "), usize::MAX)
                )
            }
            ("license" | "allowed-tools", _) => {
                head += &format!("{key}: {}\n", quoted(&document.text(key), usize::MAX))
            }
            ("compatibility", _) if (1..=500).contains(&document.text(key).len()) => {
                head += &format!("{key}: {}\n", quoted(&document.text(key), 500))
            }
            _ => {
                losses.push(format!("`{key}` is kept under `metadata`, where it has no effect"));
                metadata.insert(key.clone(), value.clone());
            }
        }
    }
    head.extend((!metadata.is_empty()).then_some("metadata:\n"));
    head.extend(metadata.iter().map(|(key, value)| {
        format!("  {}: {}\n", quoted(key, usize::MAX), quoted(&text_of(value), usize::MAX))
    }));
    (format!("---\n{head}---\n{}", passage.body(document.body, &mut losses)), losses)
}
