//! What has become of each commit so far, so that mining resumes, and which commits are related.

use std::{collections::BTreeMap, sync::LazyLock};

use protocol::Digest;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::change::{Change, is_definition};

pub const FILE: &str = "mined.json";
/// A family counts as one observation, so a busy function must not gather all commits.
const LARGEST_FAMILY: usize = 6;

static ISSUE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"#\d+\b").expect("valid regex"));

/// Why a commit gave no task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Skip {
    OnlyCodeOrTests,
    TooLarge,
    CodeAmongTests,
    NoTestCommand,
    CannotRun,
    FailsAfter,
    PassesBefore,
    HangsBefore,
    Flaky,
    Removed,
}

impl Skip {
    pub fn reason(self) -> &'static str {
        match self {
            Self::OnlyCodeOrTests => "it does not change both code and tests",
            Self::TooLarge => "it changes over 20 files or 600 lines of code",
            Self::CodeAmongTests => {
                "it changes code that is named like a test, and would be restored with the tests"
            }
            Self::NoTestCommand => "no command was found for its tests; give one with --test",
            Self::CannotRun => "its setup fails, or its tests do not end",
            Self::FailsAfter => "its tests fail after the change",
            Self::PassesBefore => "its tests pass before the change",
            Self::HangsBefore => "its tests do not end before the change",
            Self::Flaky => "its tests gave another result the second time",
            Self::Removed => "its task was removed from the task file",
        }
    }

    /// Whether this machine may be the cause, and not the commit.
    pub fn may_be_local(self) -> bool {
        matches!(self, Self::CannotRun | Self::FailsAfter)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// By the digest of a commit and of the owner's commands.
    pub skipped: BTreeMap<Digest, Skip>,
    /// The family of each commit that has given a task.
    pub families: BTreeMap<String, String>,
    /// The family of the last commit that had each tie.
    ties: BTreeMap<Digest, String>,
}

/// What ties a commit to others: its tests, the functions that it edits, its issues and its subject.
pub fn ties(change: &Change, tests: &[String]) -> Vec<Digest> {
    // Tests of one name in different files have nothing to do with each other.
    let mut all = Vec::new();
    for path in &change.tests {
        let text = change.text(path);
        all.extend(
            tests.iter().filter(|name| text.contains(*name)).map(|name| format!("{path} {name}")),
        );
    }
    for path in &change.code {
        let (text, hunks) = (change.text(path), change.hunks(path));
        let lines: Vec<_> = text.lines().collect();
        for hunk in hunks {
            let changed =
                lines.iter().skip(hunk.lines.start.saturating_sub(1)).take(hunk.lines.len());
            let defined: Vec<_> = changed
                .filter(|line| is_definition(line) && !line.starts_with([' ', '\t']))
                .copied()
                .collect();
            let around = Some(hunk.heading.as_str())
                .filter(|line| defined.is_empty() && is_definition(line));
            all.extend(defined.into_iter().chain(around).map(|line| {
                format!(
                    "{path} {}",
                    line.trim_start_matches("func (").split(['(', '{', ':']).next().unwrap_or(line)
                )
            }));
        }
    }
    let subject = change.commit.message.lines().next().unwrap_or_default();
    all.extend(ISSUE.find_iter(&change.commit.message).map(|issue| issue.as_str().to_owned()));
    all.push(subject.trim_start_matches("Revert ").trim_matches('"').to_lowercase());
    all.iter().map(|tie| Digest::of(tie.as_bytes())).collect()
}

impl Record {
    /// Enters a commit that has given a task, and returns its family. `own` names a new one.
    pub fn enter(&mut self, commit: &str, own: &str, ties: &[Digest]) -> String {
        let has_room = |family: &&String| {
            self.families.values().filter(|it| it == family).count() < LARGEST_FAMILY
        };
        let related = ties.iter().filter_map(|tie| self.ties.get(tie)).find(has_room);
        let family = self.families.get(commit).or(related).map_or(own, String::as_str).to_owned();
        self.ties.extend(ties.iter().map(|tie| (*tie, family.clone())));
        self.families.insert(commit.into(), family.clone());
        family
    }
}
