//! A project's task file, and the splits that its tasks were dealt to.

use std::{collections::BTreeSet, fs, path::PathBuf, sync::Arc};

use harness::{
    git::History,
    input::{Fixable, Mistake},
};
use node::{
    Worker,
    config::ToolConfig,
    judge::{Judge, Matcher, Matching},
    tasks::{Case, Split, Splits, TaskFiles, Tasks},
    work::Rollout,
};
use protocol::Tags;

use super::Project;
use crate::error::{Error, Result};

#[derive(Debug, thiserror::Error)]
#[error("{file} is damaged ({1}); restore it from a backup", file = .0.display())]
struct DamagedSplits(PathBuf, serde_json::Error);

/// The task file, read and vetted.
#[derive(Default)]
pub struct Cases {
    pub all: Vec<Arc<Case>>,
    wishes: Vec<Option<Split>>,
    pub notes: Vec<String>,
}

impl Project {
    pub(super) fn read_tasks(&self, tools: &ToolConfig, judge: &dyn Judge) -> Result<TaskFiles> {
        let file = self.source.beside(&self.config.tasks);
        if !file.exists() {
            return Err(self.mistake(
                "tasks",
                format!("there is no file {}", file.display()),
                "name the file that holds the tasks, or make one with `evolvenet tasks mine --git REPO`",
            ));
        }
        let harness = self.folder.join(&self.config.harness);
        Ok(tools.read_tasks(&file, &self.config.fields, &harness, judge)?)
    }

    /// The task files that the project's own names. It needs no key or sandbox.
    pub(crate) fn other_task_files(&self) -> Result<Vec<PathBuf>> {
        // This judge asks nothing of a task.
        let files = self.read_tasks(&self.tools(), &Matcher::new(Matching::IsJson))?;
        Ok(files.others.into_iter().map(|(file, _)| file).collect())
    }

    /// The other files that hold tasks, and the repositories that hold their fixes. Where the project's
    /// folder is itself such a repository, that is all that Git tracks but what a command names.
    pub(super) fn answers_in(&self, files: &TaskFiles) -> Vec<PathBuf> {
        let repositories = files
            .loaded
            .rows
            .iter()
            .filter_map(|row| Some(PathBuf::from(&row.task.repository.as_ref()?.repo)));
        let mut all: BTreeSet<_> = repositories.filter(|folder| folder.is_absolute()).collect();
        if all.remove(&self.folder) {
            let words = self
                .config
                .commands()
                .flat_map(|(_, command)| command.split([' ', '"', '\'', '=']));
            let top = |path: &str| {
                path.trim_start_matches("./").split('/').next().unwrap_or_default().to_owned()
            };
            let named: BTreeSet<_> = words.map(top).collect();
            let tracked = History::around(&self.folder)
                .and_then(|history| history.paths("HEAD"))
                .unwrap_or_default();
            all.extend(
                tracked
                    .iter()
                    .map(|path| top(path))
                    .filter(|name| !named.contains(name))
                    .map(|name| self.folder.join(name)),
            );
        }
        all.extend(files.others.iter().filter_map(|(file, _)| file.canonicalize().ok()));
        Vec::from_iter(all)
    }

    pub(super) fn vet(&self, files: TaskFiles, tags: &Tags, judge: &dyn Judge) -> Result<Cases> {
        let mut cases = Cases { all: Vec::new(), wishes: Vec::new(), notes: files.loaded.notes };
        for (at, row) in files.loaded.rows.into_iter().enumerate() {
            if let Err(flaw) = judge.examine(&row.task) {
                let other = files.others.iter().find(|(_, rows)| rows.contains(&at));
                let file =
                    other.map_or(self.source.beside(&self.config.tasks), |(file, _)| file.clone());
                let problem = format!("task {}: {flaw}", row.task.id);
                return Err(Mistake::new(&file, problem, flaw.fix()).at(row.line).into());
            }
            cases.wishes.push(row.split);
            cases.all.push(Case::new(row.task, tags));
        }
        Ok(cases)
    }

    /// Deals the tasks to their splits. With `keep`, the deal stands from now on.
    pub(crate) fn split(
        &self,
        cases: &Cases,
        worker: &Worker,
        current: &node::Variant,
        keep: bool,
    ) -> Result<Tasks> {
        let file = self.home.folder.join("splits.json");
        let known: Splits = match fs::read(&file) {
            Ok(json) => serde_json::from_slice(&json)
                .map_err(|error| Error::failed(DamagedSplits(file.clone(), error)))?,
            Err(_) => Splits::default(),
        };
        let outcome = |case: &Arc<Case>| {
            let rollout =
                Rollout { case: case.clone(), harness: current.for_task(&case.task), repeat: 0 };
            let mode = |(run, judgement): (node::work::Run, node::judge::Judgement)| {
                format!("{:.1} {}", judgement.score, run.answer.output.is_empty())
            };
            worker.cached(&rollout).map(mode).unwrap_or_default()
        };
        let mut splits = known.clone();
        let tasks = splits.deal(&cases.all, &cases.wishes, self.config.seed, outcome);
        if keep && splits != known {
            self.home.write("splits.json", &serde_json::to_vec(&splits).map_err(Error::failed)?)?;
        }
        Ok(tasks)
    }

    pub(crate) fn tell_notes(&self, cases: &Cases) {
        cases.notes.iter().for_each(|text| self.observer.note(&format!("note: {text}")));
    }
}
