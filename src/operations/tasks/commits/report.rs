//! What mining a repository has given.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use harness::git::Commit;
use serde::Serialize;
use serde_json::{Value, json};

use super::{record::Skip, request::Request, verify::Rejection};
use crate::text::{Report, count, count_with};

/// With fewer, the hidden and the held-out tasks can show only very large gains.
const ENOUGH: usize = 30;
const LINES_SHOWN: usize = 12;

#[derive(Clone, Default, Serialize)]
pub struct Mined {
    pub file: PathBuf,
    pub commits: usize,
    pub candidates: usize,
    pub added: usize,
    /// Tasks that were in the file already.
    pub known: usize,
    pub written_by_model: usize,
    pub terse: usize,
    pub skipped: BTreeMap<Skip, usize>,
    pub untried: usize,
    pub gave_up: bool,
    /// The first commit whose tests could not be made to pass, and what they printed.
    pub first_failure: Option<(String, String)>,
    pub seconds: u64,
    #[serde(skip)]
    pub writer: Option<String>,
}

impl Mined {
    pub fn new(file: &Path, commits: usize, candidates: usize, writer: Option<String>) -> Self {
        Self { file: file.into(), commits, candidates, writer, ..Self::default() }
    }

    pub fn tasks(&self) -> usize {
        self.added + self.known
    }

    pub fn failures(&self) -> usize {
        self.skipped
            .iter()
            .filter(|(skip, _)| skip.may_be_local())
            .map(|(_, commits)| commits)
            .sum()
    }

    pub(super) fn add(&mut self, request: &Request) {
        self.added += 1;
        self.written_by_model += usize::from(request.is_by_model);
        self.terse += usize::from(request.is_terse);
    }

    pub(super) fn skip(&mut self, commit: &Commit, (skip, words): Rejection) {
        *self.skipped.entry(skip).or_default() += 1;
        if skip.may_be_local() && !words.is_empty() {
            self.first_failure.get_or_insert((commit.id.clone(), words));
        }
    }
}

impl Report for Mined {
    fn text(&self) -> String {
        let mut text = format!(
            "Added {} to {} in {} s",
            if self.added == 0 { "no task".into() } else { count(self.added, "task") },
            self.file.display(),
            self.seconds
        );
        text += &if self.known > 0 {
            format!(", beside {} from earlier runs.\n", self.known)
        } else {
            ".\n".into()
        };
        if self.added > 0 {
            text +=
                "The tests of each failed twice before its commit, and passed twice after it.\n";
        }
        if let Some(writer) = self.writer.as_ref().filter(|_| self.written_by_model > 0) {
            text += &format!(
                "Of their requests, {writer} wrote {}; any other is the commit's message.\n",
                self.written_by_model
            );
        }
        if self.terse > 0 {
            text += &format!(
                "{} marked `terse`: the request is a commit message that may say too little to work from.\nTo have a task made anew, as with a model or another --test, delete its line and use --again.\n",
                count_with(self.terse, "task", ["is", "are"])
            );
        }
        if !self.skipped.is_empty() {
            text += "\nCommits that gave no task:\n";
            text.extend(
                self.skipped
                    .iter()
                    .map(|(skip, commits)| format!("{commits:6}  {}\n", skip.reason())),
            );
        }
        if let Some((commit, words)) =
            self.first_failure.as_ref().filter(|_| self.failures() > self.tasks())
        {
            let lines: Vec<_> = words.lines().collect();
            text += &format!("\nFor example, {}:\n", &commit[..super::SHORT_ID]);
            let end = &lines[lines.len().saturating_sub(LINES_SHOWN).max(1)..];
            text.extend(lines[..1].iter().chain(end).map(|line| format!("  {line}\n")));
            text += "If those are not the right commands, give yours with --test and --setup.\n";
        }
        let next = match self.tasks() {
            _ if self.gave_up => "It stopped early, because the tests passed on none of these commits.".into(),
            0 => format!("Of {}, none gave a task. `evolvenet tasks mine --transcripts` is another source.", count(self.commits, "commit")),
            _ if self.untried > 0 => {
                format!("A higher --limit would try {} more. Next: `evolvenet check`, then `evolvenet evolve`.", self.untried)
            }
            1..ENOUGH => "So few tasks can confirm only a very large gain. Next: `evolvenet check`, then `evolvenet evolve`.".into(),
            _ => "Next: `evolvenet check`, then `evolvenet evolve`.".into(),
        };
        format!("{text}\n{next}")
    }

    fn json(&self) -> Value {
        let mut json = json!(self);
        json["tasks"] = self.tasks().into();
        json
    }
}
