//! A trace in steps: what an agent was given and did, in one form for all hosts.
//!
//! It is stored as text, with one JSON object on each line, so a `command` agent can write one too.

use harness::input::Fixable;
use serde::{Deserialize, Serialize};

use crate::words::clip;

/// Of a longer trace, the start and the end are kept.
const MAX_TRACE: usize = 256 << 10;
const STEP: &str = "{\"step\":";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Step {
    /// What the host says that it loaded of the harness. `None` is for what it does not report.
    Loaded {
        instructions: Option<bool>,
        skills: Option<Vec<String>>,
    },
    /// A skill of the harness that the host did not offer to the model.
    NotLoaded {
        skill: String,
    },
    /// An MCP server of the harness that did not start.
    NoServer {
        name: String,
    },
    /// A skill fired.
    Skill {
        name: String,
    },
    Call {
        tool: String,
        input: String,
        #[serde(default)]
        result: String,
        #[serde(default)]
        failed: bool,
    },
    /// A call that needed a person's permission, and so was not made.
    Denied {
        tool: String,
        input: String,
    },
    Said {
        text: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace(pub Vec<Step>);

/// Why a run cannot show what the harness is worth.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Handicap {
    #[error("the host denied a call of {tool} that needs a person's permission: {input}")]
    Denied { tool: String, input: String },
    #[error("the MCP server {0} did not start")]
    NoServer(String),
}

impl Fixable for Handicap {
    fn fix(&self) -> String {
        match self {
            Self::Denied { .. } => {
                "allow it in the harness's settings, or for Claude Code with `tools` under [agent]"
            }
            Self::NoServer(_) => "install it, or correct its command in the harness",
        }
        .into()
    }
}

impl Trace {
    /// Lines that are no steps are passed over.
    pub fn read(text: &str) -> Self {
        let lines = text.lines().filter(|line| line.starts_with(STEP));
        Self(lines.filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    pub fn text(&self) -> String {
        let line = |step| serde_json::to_string(step).unwrap_or_default() + "\n";
        let lines: Vec<_> = self.0.iter().map(line).collect();
        let (total, mut before) = (lines.iter().map(String::len).sum::<usize>(), 0);
        let kept = lines.iter().zip(&self.0).filter(|(line, step)| {
            before += line.len();
            let is_long = matches!(step, Step::Call { .. } | Step::Said { .. });
            !is_long || before <= MAX_TRACE / 2 || total - before <= MAX_TRACE / 2
        });
        kept.map(|(line, _)| line.as_str()).collect()
    }

    /// The skills that fired.
    pub fn skills(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Skill { name } => Some(name.as_str()),
            _ => None,
        })
    }

    /// A trace's text with the steps' inputs, results and words in place of the steps.
    pub(crate) fn plain(text: &str) -> String {
        let unpacked = |line: &str| match Self::read(line).0.pop() {
            // An input is itself JSON, and so is the output of some hosts' tools.
            Some(Step::Call { input, result, .. }) => {
                format!("{input}\n{result}").replace("\\n", "\n")
            }
            Some(Step::Denied { input: text, .. } | Step::Said { text }) => text,
            Some(_) => String::new(),
            None => line.to_owned(),
        };
        Vec::from_iter(text.lines().map(unpacked)).join("\n")
    }

    pub fn handicap(&self) -> Option<Handicap> {
        self.0.iter().find_map(|step| match step {
            Step::Denied { tool, input } => {
                Some(Handicap::Denied { tool: tool.clone(), input: clip(input, 200) })
            }
            Step::NoServer { name } => Some(Handicap::NoServer(name.clone())),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_loses_its_middle_but_no_skill_or_denial() {
        let said = |n: usize| Step::Said { text: format!("{n} {}", "x".repeat(2000)) };
        let mut steps: Vec<_> = (0..500).map(said).collect();
        steps.insert(250, Step::Denied { tool: "Bash".into(), input: "make".into() });
        let text = Trace(steps).text();
        let read = Trace::read(&format!("a line of the agent's own\n{text}"));
        assert!(text.len() < MAX_TRACE + 4000 && read.handicap().is_some());
        assert_eq!([read.0.first(), read.0.last()], [Some(&said(0)), Some(&said(499))]);
    }
}
