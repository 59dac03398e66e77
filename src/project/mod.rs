//! A team's project: its configuration, its tasks and its state folder.

mod config;
pub mod deployment;
mod sharing;
mod tools;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use config::Config;
use harness::input::{MAX_SETTINGS, Mistake, Source, explain};
use node::{
    Budget, Goal, Worker,
    judge::Judge,
    model::Purse,
    tasks::{self, Case, Split, Splits, Tasks},
    work::Rollout,
};
use protocol::{Harness, TEAM, Tags};
pub use tools::Equipment;

use crate::{
    failure::{Failure, Result, cannot},
    output::note,
    state::{Home, Role},
};

pub const CONFIG: &str = "evolvenet.toml";

pub struct Project {
    pub folder: PathBuf,
    pub config: Config,
    pub source: Source,
    pub home: Home,
    purse: Arc<Purse>,
}

/// The task file, read and vetted.
pub struct Cases {
    pub all: Vec<Arc<Case>>,
    wishes: Vec<Option<Split>>,
    pub notes: Vec<String>,
}

impl Project {
    pub fn open(folder: &Path) -> Result<Self> {
        let file = folder.join(CONFIG);
        if !file.exists() {
            return Err(Mistake::new(
                &file,
                "there is no project here",
                "run `evolvenet init`, or name the project's folder with -C",
            )
            .into());
        }
        let source = Source::read(&file, MAX_SETTINGS)?;
        let config = Config::parse(&source)?;
        let folder = folder.canonicalize().map_err(cannot("find", folder))?;
        let purse = Arc::new(Purse::new(config.budget.tokens, config.budget.money));
        Ok(Self { home: Home::new(&folder, Role::Node), folder, config, source, purse })
    }

    pub fn mistake(&self, key: &str, problem: impl ToString, fix: impl ToString) -> Failure {
        self.source.mistake_in(key, problem, fix).into()
    }

    pub fn harness_folder(&self) -> PathBuf {
        self.source.beside(&self.config.harness)
    }

    pub fn read_harness(&self) -> Result<Harness> {
        let folder = self.harness_folder();
        let Ok(real) = folder.canonicalize() else {
            return Err(self.mistake(
                "harness",
                format!("there is no folder {}", folder.display()),
                "name the folder that holds the harness",
            ));
        };
        // The agent and the evolver are handed all of it, and other members the changes to it.
        if self
            .source
            .beside(&self.config.tasks)
            .canonicalize()
            .is_ok_and(|tasks| tasks.starts_with(&real))
        {
            return Err(self.mistake(
                "harness",
                "the task file is inside the harness, where the agent and the evolver would read \
                 the answers",
                "give the harness a folder of its own",
            ));
        }
        Ok(harness::folder::read_base(&folder)?)
    }

    /// The node's tags. In a network, `team` is the roster's.
    pub fn tags(&self, team: Option<&str>) -> Tags {
        let mut tags = self.config.tags.clone();
        tags.extend(team.map(|team| (TEAM.to_owned(), team.to_owned())));
        tags
    }

    pub fn read_cases(&self, tags: &Tags, judge: &dyn Judge) -> Result<Cases> {
        let file = self.source.beside(&self.config.tasks);
        if !file.exists() {
            return Err(self.mistake(
                "tasks",
                format!("there is no file {}", file.display()),
                "name the file that holds the tasks",
            ));
        }
        let loaded = tasks::load(&Source::read(&file, tasks::MAX_FILE)?, &self.config.fields)?;
        let mut cases = Cases { all: Vec::new(), wishes: Vec::new(), notes: loaded.notes };
        for row in loaded.rows {
            if let Err(problem) = judge.vet(&row.task) {
                let (problem, fix) = explain(&format!("task {}: {problem}", row.task.id));
                let fix = if problem.ends_with("is missing") {
                    "add it, or name another field as `expected` under [fields]".into()
                } else {
                    fix
                };
                return Err(Mistake::new(&file, problem, fix).at(row.line).into());
            }
            cases.wishes.push(row.split);
            cases.all.push(Case::new(row.task, tags));
        }
        Ok(cases)
    }

    /// Deals the tasks to their splits. With `keep`, the deal stands from now on.
    pub fn split(
        &self,
        cases: &Cases,
        worker: &Worker,
        current: &node::Variant,
        keep: bool,
    ) -> Result<Tasks> {
        let file = self.home.folder.join("splits.json");
        let known: Splits = match fs::read(&file) {
            Ok(json) => serde_json::from_slice(&json).map_err(|error| {
                Failure::running(format!(
                    "{} is damaged ({error}); restore it from a backup",
                    file.display()
                ))
            })?,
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
            self.home
                .write("splits.json", &serde_json::to_vec(&splits).map_err(Failure::running)?)?;
        }
        Ok(tasks)
    }

    /// Settings for a node that runs nothing. [`Project::equip`] adds what depends on the agent.
    pub fn settings(&self, goal: Goal, team: Option<&str>) -> node::Settings {
        let Config { budget, gate, share, evolver, agent, .. } = &self.config;
        let usual = node::Settings::default();
        node::Settings {
            goal,
            tags: self.tags(team),
            deterministic: agent.deterministic,
            budget: Budget {
                rollouts: budget.rollouts.unwrap_or(usual.budget.rollouts),
                time: budget.time,
                proposals: budget.proposals,
                per_day: budget.rollouts_per_day,
                per_month: budget.rollouts_per_month,
            },
            batch: evolver.batch,
            jobs: agent.jobs.unwrap_or(1),
            adopt: gate.adopt,
            objective: self.config.objective,
            no_regressions: gate.no_regressions,
            max_errors: gate.max_errors.unwrap_or(usual.max_errors),
            trust_evolver: evolver.allow_executable,
            share: share.mode,
            shared_tags: share.tags.clone(),
            patience: self.config.node.patience.unwrap_or(usual.patience),
            ..usual
        }
    }
}

impl Cases {
    pub fn tell(&self) {
        self.notes.iter().for_each(|text| note(format!("note: {text}")));
    }
}
