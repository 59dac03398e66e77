//! The agent and the evolver of each simulated team.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use harness::input::{Fixable, Mistake};
use node::{
    Agent, Evolver, Worker,
    agent::Router,
    config::{AgentKind, EvolverKind, JudgeKind, Setup, SetupError, ToolConfig},
    judge::Judge,
    model::SpendingCap,
    tasks::Case,
    work::Shell,
};

use crate::scenario::{Conduct, Scenario, WorkloadKind};

/// Teams take turns at one model server, so each may have to wait long.
pub(super) const TIMEOUT: Duration = Duration::from_secs(900);
const JUDGE_TIMEOUT: Duration = Duration::from_secs(60);

type ForTeam<T> = Arc<dyn Fn(&str) -> Arc<T> + Send + Sync>;

/// What gives a team's worker its agent and its evolver. One that keeps something is made anew.
pub(super) struct Pair {
    pub agent: ForTeam<dyn Agent>,
    pub evolver: ForTeam<dyn Evolver>,
}

impl Pair {
    pub fn of(agent: Arc<dyn Agent>, evolver: Arc<dyn Evolver>) -> Self {
        Self {
            agent: Arc::new(move |_| agent.clone()),
            evolver: Arc::new(move |_| evolver.clone()),
        }
    }
}

pub(super) struct Tools {
    pub judge: Arc<dyn Judge>,
    pub usual: Pair,
    /// For the teams that the scenario describes.
    pub own: BTreeMap<String, Pair>,
    pub shares_examples: bool,
    pub jobs: Option<u16>,
}

pub(super) fn blame(scenario: &Scenario) -> impl Fn(SetupError) -> Mistake {
    |error| scenario.mistake(&error.key(), &error, error.fix())
}

/// A team's tables, or with the default conduct the scenario's, with the workload's defaults.
pub(super) fn config(scenario: &Scenario, conduct: &Conduct) -> Result<ToolConfig, Mistake> {
    let folder = scenario.folder();
    let (usual_agent, usual_evolver) = match scenario.workload {
        WorkloadKind::Routing => (AgentKind::Router, EvolverKind::Keywords),
        WorkloadKind::Lean => (AgentKind::Prover, EvolverKind::Lemmas),
        _ => (AgentKind::Llm, EvolverKind::Toolbox),
    };
    let answers: Vec<_> = scenario
        .sources
        .iter()
        .map(|source| source.tasks.clone())
        .filter(|file| folder.join(file).is_file())
        .collect();
    let sandbox = scenario.sandbox.as_ref().map(|sandbox| sandbox.make(&folder, &answers));
    let shell = Shell::new(folder, sandbox.transpose().map_err(blame(scenario))?);
    let model =
        conduct.model.as_ref().map_or(scenario.model.clone(), |own| own.over(&scenario.model));
    let mut setup = Setup::new(shell, model);
    setup.replies.clone_from(&scenario.replies);
    setup.cap = Arc::new(SpendingCap::new(scenario.cap.0, scenario.cap.1));
    setup.lean = scenario.lean.0.get_or_init(|| setup.lean.clone()).clone();

    // Unlike in a project, a command wins over a kind.
    let mut agent = conduct.agent.as_ref().unwrap_or(&scenario.agent).clone();
    agent.kind = agent.command.is_none().then_some(agent.kind.unwrap_or(usual_agent));
    agent.timeout.get_or_insert(TIMEOUT);
    let mut evolver = conduct.evolver.as_ref().unwrap_or(&scenario.evolver).clone();
    evolver.kind = evolver
        .command
        .is_none()
        .then_some(evolver.kind.or(scenario.evolver.kind).unwrap_or(usual_evolver));
    evolver.timeout.get_or_insert(TIMEOUT);
    let mut judge = scenario.judge.clone();
    if scenario.workload == WorkloadKind::Lean {
        (judge.kind, judge.command) = (Some(JudgeKind::Lean), None);
    } else if judge.command.is_some() {
        (judge.kind, judge.timeout) = (None, judge.timeout.or(Some(JUDGE_TIMEOUT)));
    }
    Ok(ToolConfig { agent, judge, evolver, setup })
}

fn pair(scenario: &Scenario, conduct: &Conduct) -> Result<Pair, Mistake> {
    let config = config(scenario, conduct)?;
    let agent = config.make_agent().map_err(blame(scenario))?;
    let evolver =
        config.make_evolver().and_then(|evolver| evolver.ok_or(SetupError::NoCommand("evolver")));
    let mut pair = Pair::of(agent, evolver.map_err(blame(scenario))?);
    if config.agent.kind == Some(AgentKind::Router) {
        // A router keeps the indexes of its last few harnesses, which differ from team to team.
        pair.agent = Arc::new(|_| Arc::new(Router::default()));
    }
    Ok(pair)
}

impl Tools {
    pub fn of(scenario: &Scenario, judge: Arc<dyn Judge>) -> Result<Self, Mistake> {
        let own = scenario
            .conduct
            .iter()
            .map(|conduct| Ok((conduct.name.clone(), pair(scenario, conduct)?)));
        Ok(Self {
            judge,
            usual: pair(scenario, &Conduct::default())?,
            own: own.collect::<Result<_, Mistake>>()?,
            shares_examples: scenario.share.examples,
            jobs: scenario.jobs,
        })
    }

    pub fn worker(&self, team: &str, cases: Vec<Arc<Case>>) -> Worker {
        let Pair { agent, evolver } = self.own.get(team).unwrap_or(&self.usual);
        let mut worker = Worker::new(agent(team), self.judge.clone(), evolver(team), cases);
        worker.scanner.shares_examples = self.shares_examples;
        worker.jobs = self.jobs.map_or(1, usize::from);
        worker
    }
}
