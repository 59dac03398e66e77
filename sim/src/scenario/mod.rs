//! Scenario files.

mod validate;
pub(crate) mod worlds;

use node::{
    config::{AgentConfig, EvolverConfig, EvolverKind, JudgeConfig, SandboxConfig},
    lean::Lean,
    model::Endpoint,
};
use protocol::{Harness, TEAM, Tags};
use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use harness::input::{MAX_SETTINGS, Mistake, Source, duration};
use node::tasks::MAX_FILE;
use serde::{Deserialize, Serialize};

use crate::{Faults, Strategy, datasets, embedded};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Memory,
    Libp2p,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WorkloadKind {
    Routing,
    ToolChoice,
    Sql,
    DataScience,
    Programming,
    Repair,
    ToolCalling,
    Bird,
    Livecodebench,
    SweBench,
    Custom,
    Coins,
    Costly,
    Lean,
}

/// What a run can leave out, to show what it adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Without {
    Narrowing,
    Retirement,
    Pooling,
    Capabilities,
    Misbehaving,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sharing {
    pub examples: bool,
    pub tags: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskSource {
    pub name: String,
    #[serde(default)]
    pub tasks: PathBuf,
    pub teams: usize,
}

/// How many tasks each team draws.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Draw {
    /// New ones, each round.
    pub visible: usize,
    pub hidden: usize,
    pub held_out: usize,
    /// The share from the team's own domains.
    pub home: f64,
}

impl Default for Draw {
    fn default() -> Self {
        Self { visible: 100, hidden: 100, held_out: 300, home: 0.7 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Misbehaviour {
    WrongLabels,
    Lies,
}

/// How one team differs from the others.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Conduct {
    pub name: String,
    /// The first round that it takes part in, and the first that it is gone for.
    pub joins: u64,
    pub leaves: Option<u64>,
    /// From this round on, its work is in other domains.
    pub drifts: Option<u64>,
    pub evolves: Option<bool>,
    pub evolver: Option<EvolverConfig>,
    pub agent: Option<AgentConfig>,
    pub model: Option<Endpoint>,
    pub draw: Option<Draw>,
    pub misbehaviour: Option<Misbehaviour>,
    #[serde(deserialize_with = "duration::optional")]
    pub rollout_time: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub(crate) workload: WorkloadKind,
    #[serde(default)]
    pub about: String,
    #[serde(default = "one")]
    pub seed: u64,
    #[serde(default = "five")]
    pub rounds: u64,
    #[serde(default = "all_strategies")]
    pub strategies: Vec<Strategy>,
    #[serde(default)]
    pub transport: Transport,
    /// For each team in each round.
    pub(crate) proposals: Option<u64>,
    /// Each team's rollouts in each round. With it, teams plan as real ones do.
    pub(crate) budget: Option<u64>,
    #[serde(default)]
    pub(crate) adopt: node::Adopt,
    pub(crate) harness: Option<PathBuf>,
    #[serde(default)]
    pub without: Vec<Without>,
    #[serde(default)]
    pub(crate) coins: worlds::Coins,
    #[serde(default)]
    pub(crate) costly: worlds::Costly,
    #[serde(default)]
    pub(crate) agent: AgentConfig,
    #[serde(default)]
    pub(crate) judge: JudgeConfig,
    pub(crate) sandbox: Option<SandboxConfig>,
    #[serde(default)]
    pub model: Endpoint,
    #[serde(default)]
    pub(crate) share: Sharing,
    /// The rounds that tasks are drawn for, if more than those are run.
    #[serde(skip)]
    drawn_for: Option<u64>,
    /// Where a model's replies at temperature 0 are kept, so that strategies share them.
    #[serde(skip)]
    pub replies: Option<PathBuf>,
    /// How many of a team's rollouts run at once, if more than one.
    #[serde(skip)]
    pub jobs: Option<u16>,
    /// The most tokens, and money, that the model may take for one seed.
    #[serde(skip)]
    pub(crate) cap: (Option<u64>, Option<f64>),
    /// The size budget of the harness.
    pub(crate) max_bytes: Option<usize>,
    /// The virtual time that a rollout takes.
    #[serde(default, deserialize_with = "duration::optional")]
    pub(crate) rollout_time: Option<Duration>,
    #[serde(default)]
    pub(crate) evolver: EvolverConfig,
    #[serde(default)]
    pub(crate) draw: Draw,
    #[serde(default)]
    pub(crate) faults: Faults,
    #[serde(default, rename = "source")]
    pub(crate) sources: Vec<TaskSource>,
    #[serde(default, rename = "team")]
    pub(crate) conduct: Vec<Conduct>,
    /// The one Lean of all its teams, strategies and seeds, so that each call is made once.
    #[serde(skip)]
    pub(crate) lean: SharedLean,
    #[serde(skip)]
    origin: Option<(Source, bool)>,
}

#[derive(Clone, Default)]
pub(crate) struct SharedLean(pub Arc<OnceLock<Arc<Lean>>>);

impl fmt::Debug for SharedLean {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lean")
    }
}

fn one() -> u64 {
    1
}

fn five() -> u64 {
    5
}

fn all_strategies() -> Vec<Strategy> {
    Strategy::ALL.into()
}

impl Scenario {
    pub fn open(path: &Path) -> Result<Self, Mistake> {
        if !path.exists() {
            let fix = format!(
                "check the path, or name a built-in scenario: {}",
                embedded::names().join(", ")
            );
            return Err(Mistake::new(path, "there is no such file", fix));
        }
        Self::parse(Source::read(path, MAX_SETTINGS)?, false)
    }

    pub fn built_in(name: &str) -> Result<Self, Mistake> {
        let source = embedded::file(&format!("{name}.toml"));
        source.map_or_else(|| Self::open(Path::new(name)), |source| Self::parse(source, true))
    }

    fn parse(source: Source, is_built_in: bool) -> Result<Self, Mistake> {
        let mut scenario: Self = source.toml()?;
        scenario.origin = Some((source, is_built_in));
        scenario.validate()?;
        Ok(scenario)
    }

    /// Has every team's `keywords` evolver mute words, whatever the file says.
    pub fn mute(&mut self) {
        self.evolver.mute = true;
    }

    pub(crate) fn mistake(&self, key: &str, problem: impl ToString, fix: impl ToString) -> Mistake {
        let (source, _) = self.origin.as_ref().expect("only `parse` makes a scenario");
        source.mistake_in(key, problem, fix)
    }

    /// Replaces the kind of every team's evolver.
    pub fn evolve_with(&mut self, kind: EvolverKind) {
        (self.evolver.kind, self.evolver.command) = (Some(kind), None);
        self.conduct.iter_mut().for_each(|conduct| conduct.evolver = None);
    }

    /// Runs another number of rounds on the same tasks. Visible ones then come round again.
    pub fn run_for(&mut self, rounds: u64) -> Result<(), Mistake> {
        self.drawn_for = Some(std::mem::replace(&mut self.rounds, rounds));
        self.validate()
    }

    /// Whether its teams call a model. Those take turns at one server.
    pub fn has_model(&self) -> bool {
        self.model.url.is_some()
    }

    /// How many batches of visible tasks a team needs.
    pub(crate) fn batches(&self) -> usize {
        (self.drawn_for.unwrap_or(self.rounds) * self.proposals.unwrap_or(1)) as usize
    }

    /// The folder that its commands run in.
    pub(crate) fn folder(&self) -> PathBuf {
        self.origin
            .as_ref()
            .and_then(|(source, _)| source.beside(Path::new(".")).canonicalize().ok())
            .unwrap_or(".".into())
    }

    /// Each team's source, and its number there.
    pub(crate) fn team_numbers(&self) -> impl Iterator<Item = (usize, usize)> {
        let sources = self.sources.iter().enumerate();
        sources.flat_map(|(at, source)| (0..source.teams).map(move |number| (at, number)))
    }

    /// One team of a source, counted from 0.
    pub(crate) fn team(&self, source: usize, number: usize) -> (Conduct, Tags, Draw) {
        let source = &self.sources[source].name;
        let name = format!("{source}-{}", number + 1);
        let tags = Tags::from([(TEAM.into(), name.clone()), ("source".into(), source.clone())]);
        let conduct = self.conduct.iter().find(|conduct| conduct.name == name).cloned();
        let conduct = conduct.unwrap_or(Conduct { name, ..Conduct::default() });
        let draw = conduct.draw.unwrap_or(self.draw);
        (conduct, tags, draw)
    }

    pub(crate) fn read_harness(&self) -> Result<Harness, Mistake> {
        match (&self.harness, &self.origin) {
            (Some(folder), Some((source, false))) => {
                harness::folder::read_base(&source.beside(folder))
            }
            (Some(folder), _) => Ok(embedded::harness(&folder.to_string_lossy())),
            (None, _) => Err(self.mistake(
                "workload",
                "this workload needs a starting harness",
                "name its folder as `harness`",
            )),
        }
    }

    pub(crate) fn team_names(&self) -> impl Iterator<Item = String> {
        self.sources
            .iter()
            .flat_map(|source| (1..=source.teams).map(|number| format!("{}-{number}", source.name)))
    }

    /// The task file of a source.
    pub(crate) fn read_tasks(&self, at: usize) -> Result<Source, Mistake> {
        let is_built_in = matches!(self.origin, Some((_, true)));
        let own = embedded::file(&self.sources[at].tasks.to_string_lossy()).filter(|_| is_built_in);
        own.map_or_else(|| Source::read(&self.find_tasks(at)?, MAX_FILE), Ok)
    }

    /// Where a source's file or folder is: beside the scenario, else in the data folder.
    pub(crate) fn find_tasks(&self, at: usize) -> Result<PathBuf, Mistake> {
        let (path, data) = (&self.sources[at].tasks, datasets::folder());
        let file = self.origin.as_ref().filter(|(_, is_built_in)| !is_built_in);
        let find = |path: &Path| {
            let beside = file.map(|(source, _)| source.beside(path));
            beside.into_iter().chain([data.join(path)]).find(|file| file.exists())
        };
        find(path).ok_or_else(|| {
            if path.is_absolute() && file.is_none() {
                return Mistake::new(path, "there is no such file or folder", "check the path");
            }
            let all = self.sources.iter().map(|source| source.tasks.as_path());
            let missing = Vec::from_iter(all.filter(|path| find(path).is_none()));
            let place = if file.is_some() { "neither beside this file nor" } else { "not" };
            self.mistake(
                &format!("source.{at}.tasks"),
                format!("{} is {place} in {}", path.display(), data.display()),
                datasets::how_to_get(&missing),
            )
        })
    }
}
