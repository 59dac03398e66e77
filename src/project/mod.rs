//! A team's project: its configuration, its tasks and its state folder.

mod cases;
mod config;
pub mod deployment;
pub mod drafts;
mod equipment;
pub mod experience;
mod stand_ins;
pub mod task_file;
mod watched;

use std::{
    io::{BufRead, BufReader},
    mem::replace,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use cases::Cases;
use config::Config;
pub use equipment::Equipment;
use equipment::OwnTools;
use harness::input::{MAX_SETTINGS, Mistake, Source};
use node::{Budget, Goal, model::SpendingCap};
use protocol::{Harness, TEAM, Tags};
pub use stand_ins::{Judged, StandIn, StandIns};
pub use watched::Watched;

use crate::{
    error::{Error, Result, cannot},
    observer::Observer,
    state::{ACCOUNT, CONFIG, Home, Role},
};

/// Where a skill keeps its evals and its trigger sets.
pub const EVALS: &str = "evals";
/// The lines of a task file that are searched for the names of such files, each time that the harness is read.
const LINES_THAT_NAME: usize = 5000;

/// A folder with an `evolvenet.toml`: one team's harness, tasks and history.
///
/// It holds no lock between calls, so the `evolvenet` command can be used on the same folder.
pub struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) config: Config,
    pub(crate) source: Source,
    pub(crate) home: Home,
    pub(crate) observer: Arc<dyn Observer>,
    cap: Arc<SpendingCap>,
    own: OwnTools,
}

fn spending_cap(budget: &config::Budget, home: &Home) -> Arc<SpendingCap> {
    let cap = SpendingCap::new(budget.tokens, budget.money);
    cap.with_account(home.folder.join(ACCOUNT), budget.money_per_day, budget.money_per_month).into()
}

impl Project {
    /// Reads the `evolvenet.toml` in `folder`. Nothing is run or written yet.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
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
        let (home, observer) = (Home::new(&folder, Role::Node), Arc::new(()));
        let cap = spending_cap(&config.budget, &home);
        Ok(Self { folder, config, source, home, observer, cap, own: OwnTools::default() })
    }

    /// The project as its `evolvenet.toml` has it now, for the same process. What a process has spent
    /// must go on counting, so the keys that would reset it keep their values, and are returned.
    pub(crate) fn reopened(&self) -> Result<(Self, Vec<&'static str>)> {
        let source = Source::read(&self.source.file, MAX_SETTINGS)?;
        let mut config = Config::parse(&source)?;
        let (old, new, mut fixed) = (&self.config.budget, &mut config.budget, Vec::new());
        fixed.extend(
            (replace(&mut new.tokens, old.tokens) != old.tokens).then_some("budget.tokens"),
        );
        let mut keep = |key, new: &mut Option<f64>, old| {
            fixed.extend((replace(new, old) != old).then_some(key))
        };
        keep("budget.money", &mut new.money, old.money);
        let cap = if old.tokens.is_some() || old.money.is_some() {
            keep("budget.money_per_day", &mut new.money_per_day, old.money_per_day);
            keep("budget.money_per_month", &mut new.money_per_month, old.money_per_month);
            self.cap.clone()
        } else {
            spending_cap(new, &self.home)
        };
        let (folder, home) = (self.folder.clone(), self.home.clone());
        let (observer, own) = (self.observer.clone(), self.own.clone());
        Ok((Self { folder, config, source, home, observer, cap, own }, fixed))
    }

    /// Where a running node deploys each new version.
    pub(crate) fn deploy_folder(&self) -> Option<PathBuf> {
        self.config.node.deploy.as_ref().map(|folder| self.source.beside(folder))
    }

    pub(crate) fn vet_settings(source: &Source) -> Result<()> {
        Ok(Config::parse(source).map(drop)?)
    }

    /// Has `observer` told of progress and decisions.
    pub fn with_observer(self, observer: impl Observer + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    pub(crate) fn mistake(&self, key: &str, problem: impl ToString, fix: impl ToString) -> Error {
        self.source.mistake_in(key, problem, fix).into()
    }

    pub(crate) fn harness_folder(&self) -> PathBuf {
        self.source.beside(&self.config.harness)
    }

    pub(crate) fn read_harness(&self) -> Result<Harness> {
        let folder = self.harness_folder();
        let Ok(real) = folder.canonicalize() else {
            return Err(self.mistake(
                "harness",
                format!("there is no folder {}", folder.display()),
                "name the folder that holds the harness",
            ));
        };
        // The agent and the evolver are handed all of it, and other members the changes to it.
        let tasks = self.source.beside(&self.config.tasks).canonicalize().unwrap_or_default();
        let lines = std::fs::File::open(&tasks)
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        let names = lines.take(LINES_THAT_NAME).filter_map(|line| {
            serde_json::from_str::<String>(line.trim_start_matches('\u{feff}')).ok()
        });
        let named = names.filter_map(|name| {
            tasks.with_file_name(name.trim_start_matches("file://")).parent()?.canonicalize().ok()
        });
        let files: Vec<_> = [tasks.clone()].into_iter().chain(named).collect();
        let is_evals =
            |it: &&Path| it.ends_with(EVALS) && real.join(it).with_file_name("SKILL.md").exists();
        let evals: Vec<_> = files
            .iter()
            .filter_map(|file| file.strip_prefix(&real).ok()?.ancestors().find(is_evals))
            .collect();
        if tasks
            .strip_prefix(&real)
            .is_ok_and(|inside| !evals.iter().any(|folder| inside.starts_with(folder)))
        {
            return Err(self.mistake(
                "harness",
                "the task file is inside the harness, where the agent and the evolver would read \
                 the answers",
                "give the harness a folder of its own",
            ));
        }
        Ok(harness::folder::read_base_without(&folder, &evals)?)
    }

    /// The node's tags. In a network, `team` is the roster's.
    pub(crate) fn tags(&self, team: Option<&str>) -> Tags {
        let mut tags = self.config.tags.clone();
        tags.extend(team.map(|team| (TEAM.to_owned(), team.to_owned())));
        tags
    }

    /// Settings for a node that runs nothing. [`Project::equip`] adds what depends on the agent.
    pub(crate) fn settings(&self, goal: Goal, team: Option<&str>) -> node::Settings {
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
            withholds_examples: !share.examples,
            patience: self.config.node.patience.unwrap_or(usual.patience),
            ..usual
        }
    }
}
