//! `evolvenet.toml`.

pub use node::evolver::EvolverKind;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use harness::input::{Mistake, Source, duration};
use node::{Objective, Share, model::Endpoint, tasks::Fields};
use protocol::{Roster, TEAM, Tags, text_of};
use serde::{Deserialize, Deserializer, de::Error};

const MAX_JOBS: usize = 256;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "harness")]
    pub harness: PathBuf,
    #[serde(default = "tasks")]
    pub tasks: PathBuf,
    #[serde(default)]
    pub seed: u64,
    #[serde(default, deserialize_with = "tags")]
    pub tags: Tags,
    #[serde(default)]
    pub fields: Fields,
    pub agent: Agent,
    #[serde(default)]
    pub judge: Judge,
    #[serde(default)]
    pub evolver: Evolver,
    #[serde(default)]
    pub model: Endpoint,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default)]
    pub objective: Objective,
    #[serde(default)]
    pub gate: Gate,
    pub sandbox: Option<Sandbox>,
    #[serde(default)]
    pub share: Sharing,
    #[serde(default)]
    pub node: Node,
}

fn harness() -> PathBuf {
    "harness".into()
}

fn tasks() -> PathBuf {
    "tasks.jsonl".into()
}

/// A number or a truth value is a tag as well as a string is.
fn tags<'de, D: Deserializer<'de>>(from: D) -> Result<Tags, D::Error> {
    let plain = |(key, value): (String, serde_json::Value)| match value.is_array()
        || value.is_object()
    {
        true => Err(D::Error::custom(format!("the tag `{key}` has several values; give it one"))),
        false => Ok((key, text_of(&value).into_owned())),
    };
    BTreeMap::deserialize(from)?.into_iter().map(plain).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AgentKind {
    Command,
    Router,
    Llm,
    Claude,
    Codex,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub kind: Option<AgentKind>,
    pub command: Option<String>,
    #[serde(deserialize_with = "duration::optional")]
    pub timeout: Option<Duration>,
    pub jobs: Option<usize>,
    pub version: String,
    pub deterministic: bool,
    pub artifacts: Vec<String>,
    pub tools: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JudgeKind {
    Exact,
    Contains,
    ContainsAll,
    Prefix,
    Fuzzy,
    Regex,
    Number,
    Json,
    Sql,
    Python,
    Call,
    Llm,
    Command,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Judge {
    pub kind: Option<JudgeKind>,
    pub command: Option<String>,
    pub ignore_case: bool,
    pub tolerance: Option<f64>,
    pub database: Option<PathBuf>,
    pub rubric: Option<String>,
    pub python: Option<String>,
    pub model: Option<Endpoint>,
    #[serde(deserialize_with = "duration::optional")]
    pub timeout: Option<Duration>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Evolver {
    pub kind: Option<EvolverKind>,
    pub command: Option<String>,
    #[serde(deserialize_with = "duration::optional")]
    pub timeout: Option<Duration>,
    pub batch: Option<usize>,
    pub mute: bool,
    pub model: Option<Endpoint>,
    pub allow_executable: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub rollouts: Option<u64>,
    #[serde(deserialize_with = "duration::optional")]
    pub time: Option<Duration>,
    pub proposals: Option<u32>,
    pub tokens: Option<u64>,
    pub money: Option<f64>,
    pub rollouts_per_day: Option<u64>,
    pub rollouts_per_month: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    pub adopt: node::Adopt,
    pub no_regressions: bool,
    pub max_errors: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxKind {
    Bubblewrap,
    Wrapper,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub kind: Option<SandboxKind>,
    pub wrapper: Option<String>,
    pub env: Vec<String>,
    pub network: bool,
    pub read: Vec<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sharing {
    pub mode: Share,
    pub examples: bool,
    pub tags: BTreeSet<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Node {
    /// Each new version is deployed here.
    pub deploy: Option<PathBuf>,
    #[serde(deserialize_with = "duration::optional")]
    pub patience: Option<Duration>,
}

impl Config {
    pub fn parse(source: &Source) -> Result<Self, Mistake> {
        let config: Self = source.toml()?;
        let require = |holds: bool, key: &str, fix: &str| {
            holds
                .then_some(())
                .ok_or_else(|| source.mistake_in(key, format!("`{key}` is out of range"), fix))
        };
        require(
            config.agent.jobs.is_none_or(|jobs| (1..=MAX_JOBS).contains(&jobs)),
            "agent.jobs",
            &format!("use 1 to {MAX_JOBS}"),
        )?;
        require(
            config.budget.rollouts.is_none_or(|n| (1..=1 << 40).contains(&n)),
            "budget.rollouts",
            "allow at least one rollout",
        )?;
        require(config.evolver.batch != Some(0), "evolver.batch", "use 1 or more")?;
        require(
            config.gate.max_errors.is_none_or(|share| (0.0..=1.0).contains(&share)),
            "gate.max_errors",
            "use a share from 0 to 1",
        )?;
        let prices = [
            ("judge.tolerance", config.judge.tolerance.unwrap_or(0.0)),
            ("objective.per_1k_tokens", config.objective.per_1k_tokens),
            ("objective.per_second", config.objective.per_second),
            ("budget.money", config.budget.money.unwrap_or(0.0)),
            ("model.input_price", config.model.input_price.unwrap_or(0.0)),
            ("model.output_price", config.model.output_price.unwrap_or(0.0)),
        ];
        for (key, value) in prices {
            require(value.is_finite() && value >= 0.0, key, "use zero or more")?;
        }
        let team = config.tags.get(TEAM);
        require(
            team.is_none_or(|team| Roster::is_team_name(&team.replace(' ', "-"))),
            "tags.team",
            "use up to 64 letters, digits, `-`, `_` and `.`",
        )?;
        Ok(config)
    }
}
