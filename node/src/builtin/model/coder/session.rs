//! One session of a host, as its events tell it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use regex::Regex;
use serde_json::Value;

use crate::{words::clip, work::Step};

/// How much of a call's input, and of its result, is kept.
const MAX_TEXT: usize = 4000;
/// Past this many, calls are not kept. A trace has room for far fewer.
const MAX_STEPS: usize = 5000;

/// Hosts without a tool for skills have the model read the file.
static SKILL_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([\w.-]+)/SKILL\.md").expect("valid regex"));
static NO_ACCESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)(?:^|status|error|http)\W*40[12]\b|unauthori[sz]ed|\b(?:log|logged|sign) ?in\b",
        r"|refresh token|no api key",
        r"|missing environment variable|quota exceeded|insufficient_quota|credit balance",
    ))
    .expect("valid regex")
});
static LIMIT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b429\b|usage.limit|rate.limit").expect("valid regex"));

pub(super) enum Ending {
    Answer(String),
    Error(String),
    /// The login is bad or the credit is spent, so no session can work.
    NoAccess(String),
    /// With how long the limit lasts, if the host says.
    Limit(String, Option<Duration>),
}

impl Ending {
    /// For a host that gives its errors as sentences only.
    pub fn of_message(message: &str) -> Self {
        let text = clip(message.trim(), 1500);
        match (LIMIT.is_match(message), NO_ACCESS.is_match(message)) {
            (true, _) if !message.contains("quota") => Self::Limit(text, None),
            (_, true) => Self::NoAccess(text),
            _ => Self::Error(text),
        }
    }
}

#[derive(Default)]
pub(super) struct Session {
    folder: PathBuf,
    pub steps: Vec<Step>,
    /// Where each call is among the steps, by its id.
    open: BTreeMap<String, usize>,
    pub ending: Option<Ending>,
    /// Whether the host should be ended now, though it would go on trying.
    pub is_hopeless: bool,
    pub retries: u32,
    pub tokens: u64,
    pub money: f64,
    /// What the host says that it loaded.
    pub instructions: Option<bool>,
    /// Their text, if the host gives it.
    pub instructions_shown: Vec<String>,
    pub skills: Option<BTreeSet<String>>,
}

/// The text of a result, which may be a string, a list of parts or any other JSON.
pub(super) fn text_in(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(text_in)).join("\n"),
        _ => match (value.get("text").or(value.get("content")), value["type"].as_str()) {
            (Some(inner), _) => text_in(inner),
            (None, Some(kind)) if kind.ends_with("image") => "(an image)".into(),
            (None, _) => value.to_string(),
        },
    }
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn sum(usage: &Value, fields: &[&str]) -> u64 {
    fields.iter().filter_map(|field| usage[field].as_u64()).fold(0, u64::saturating_add)
}

impl Session {
    pub fn inside(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    pub fn give_up(&mut self, ending: Ending) {
        (self.ending, self.is_hopeless) = (Some(ending), true);
    }

    /// The start and the end of a text, without the name of this one temporary folder.
    fn brief(&self, text: &str) -> String {
        let text = text.replace(&*self.folder.to_string_lossy(), ".");
        match text.len().checked_sub(MAX_TEXT / 2).filter(|_| text.len() > MAX_TEXT) {
            Some(end) => clip(&text, MAX_TEXT / 2) + &text[text.ceil_char_boundary(end)..],
            None => text,
        }
    }

    pub fn say(&mut self, text: &str) {
        if !text.trim().is_empty() && self.steps.len() < MAX_STEPS {
            self.steps.push(Step::Said { text: self.brief(text) });
        }
    }

    pub fn call(&mut self, id: &Value, tool: &str, input: &Value) {
        let input = self.brief(&protocol::text_of(input));
        if self.steps.len() < MAX_STEPS {
            self.open.insert(id.to_string(), self.steps.len());
            self.steps.push(Step::Call {
                tool: tool.into(),
                input,
                result: String::new(),
                failed: false,
            });
        }
    }

    pub fn result(&mut self, id: &Value, text: &str, has_failed: bool) {
        // A command may name a skill's file only to list or test it.
        let shows_skill =
            text.lines().any(|line| !line.trim().is_empty() && !line.contains("SKILL.md"));
        let (text, at) = (self.brief(text), self.open.get(&id.to_string()));
        let Some(Step::Call { tool, input, result, failed }) =
            at.and_then(|at| self.steps.get_mut(*at))
        else {
            return;
        };
        (*result, *failed) = (text, has_failed);
        let named = serde_json::from_str::<Value>(input).ok().filter(|_| tool == "Skill");
        let named = named.and_then(|input| Some(input["skill"].as_str()?.to_owned()));
        let read = SKILL_FILE
            .captures_iter(input)
            .filter(|_| shows_skill)
            .map(|found| found[1].to_owned());
        let fired: Vec<_> = named.into_iter().chain(read).filter(|_| !has_failed).collect();
        for step in fired.into_iter().map(|name| Step::Skill { name }) {
            if !self.steps.contains(&step) {
                self.steps.push(step);
            }
        }
    }

    /// Nothing that is said of this call later changes it.
    pub fn close(&mut self, id: &Value) {
        self.open.remove(&id.to_string());
    }

    /// Marks a call as one that was not made for want of a person's permission.
    pub fn deny(&mut self, id: &Value) {
        if let Some(step) = self.open.get(&id.to_string()).and_then(|at| self.steps.get_mut(*at))
            && let Step::Call { tool, input, .. } = step.clone()
        {
            *step = Step::Denied { tool, input };
        }
    }

    /// Whether the model has answered at all, which shows that the login works.
    pub fn has_replied(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Call { .. } | Step::Said { .. }))
    }
}
