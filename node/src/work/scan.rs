//! What the worker knows of the tasks and the traces, and its scan of each proposal for them.

use std::{collections::HashSet, io, path::Path, sync::Arc};

use protocol::{Edit, Harness, Kind, Scope};

use super::{Screened, Trace, evolver::Episode, seen::Seen};
use crate::{
    machine::Case,
    scan::{Public, Scan, harness_marks, identifiers, marks, task_marks},
};

pub struct Scanner {
    pub(super) cases: Vec<Arc<Case>>,
    /// Tasks whose marks are not worked out yet. Most commands never need them.
    unread: Vec<Arc<Case>>,
    tasks: HashSet<u64>,
    traces: Seen,
    /// Whether the owner lets examples leave the node, although they are task text.
    pub shares_examples: bool,
}

impl Scanner {
    pub fn new(cases: Vec<Arc<Case>>) -> Self {
        Self {
            unread: cases.clone(),
            cases,
            tasks: HashSet::new(),
            traces: Seen::default(),
            shares_examples: false,
        }
    }

    /// Keeps what it learns of traces in `file`, and reads what is there.
    pub fn keep_in(&mut self, file: &Path) -> io::Result<()> {
        Seen::kept_in(file).map(|seen| self.traces = seen)
    }

    /// Takes the place of `old`. The evolver may still quote tasks that are gone from the file, so
    /// their marks are kept with those of traces, which outlast a restart.
    pub fn take_over(&mut self, old: &Self) -> io::Result<()> {
        let kept: HashSet<_> = self.cases.iter().map(|case| (case.key, &case.task.id)).collect();
        let gone = old.cases.iter().filter(|case| !kept.contains(&(case.key, &case.task.id)));
        let mut gone = Self::new(gone.cloned().collect());
        gone.read_tasks();
        self.tasks.extend(old.tasks.iter().chain(&gone.tasks));
        self.traces.add(Vec::from_iter(gone.tasks), HashSet::new)
    }

    /// Treats all that an edit adds as a trace, for one that was held back before marks were kept.
    pub fn withhold(&mut self, edit: &Edit) -> io::Result<()> {
        self.withhold_text(&edit.added())
    }

    /// Treats a text as a trace that the evolver has read.
    pub fn withhold_text(&mut self, text: &str) -> io::Result<()> {
        let mut found = Vec::new();
        marks(&Trace::plain(text), &mut found);
        self.traces.add(found, HashSet::new)
    }

    /// Notes what an evolver has been shown. A trace that quotes the harness gives nothing away.
    pub(super) fn remember(&mut self, episodes: &[Episode], harness: &Harness) -> io::Result<()> {
        let quotes = |line: &&str| {
            harness
                .files()
                .any(|(_, file)| file.text().is_some_and(|text| text.contains(line.trim())))
        };
        let mut all = Vec::new();
        for episode in episodes {
            for text in [&episode.output, &Trace::plain(&episode.trace)] {
                let mut found = Vec::new();
                marks(text, &mut found);
                if !found.is_empty() {
                    marks(
                        &text.lines().filter(|line| !quotes(line)).collect::<Vec<_>>().join("\n"),
                        &mut all,
                    );
                }
            }
            all.extend(identifiers(&episode.feedback));
        }
        self.traces.add(all, || harness_marks(harness))
    }

    fn read_tasks(&mut self) {
        for case in std::mem::take(&mut self.unread) {
            task_marks(&case.task, &mut self.tasks);
        }
    }

    pub fn screen(
        &mut self,
        edits: Vec<(Kind, Edit)>,
        why: String,
        scope: Scope,
        public: &Harness,
    ) -> Screened {
        self.read_tasks();
        let scan = Scan {
            public: &Public::new(public),
            tasks: &self.tasks,
            is_of_trace: &|mark| self.traces.contains(mark),
            shares_examples: self.shares_examples,
        };
        let in_scope = scan.of_text(&scope.to_string());
        let why_is_private = scan.of_text(&why).is_some();
        let screen = |(kind, edit): (Kind, Edit)| {
            let found = scan.of_edit(&edit);
            (kind, edit, found.or(in_scope.clone()))
        };
        Screened { edits: edits.into_iter().map(screen).collect(), why, why_is_private, scope }
    }
}

#[cfg(test)]
mod tests;
