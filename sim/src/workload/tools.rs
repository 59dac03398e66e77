//! The agent and the evolver of each simulated team.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use harness::input::{Mistake, explain};
use node::{
    Agent, Evolver, Worker,
    agent::{CommandAgent, LlmAgent, Router},
    evolver::{CommandEvolver, EvolverKind},
    judge::Judge,
    model::{Model, Purse},
    tasks::Case,
    work::Shell,
};

use crate::scenario::{AgentKind, Conduct, Scenario, WorkloadKind};

const TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub(super) struct Pair {
    /// `None` stands for a router, of which each worker gets its own.
    pub agent: Option<Arc<dyn Agent>>,
    pub evolver: Arc<dyn Evolver>,
}

pub(super) struct Tools {
    pub judge: Arc<dyn Judge>,
    pub usual: Pair,
    /// For the teams that the scenario describes.
    pub own: BTreeMap<String, Pair>,
    pub shares_examples: bool,
    /// In this world, each worker gets an evolver of its own.
    pub costly: Option<super::costly::Costly>,
}

/// The model of a team, or with the default conduct the scenario's.
pub(super) fn model(
    scenario: &Scenario,
    conduct: &Conduct,
    shell: &Arc<Shell>,
) -> Result<Model, Mistake> {
    let endpoint =
        conduct.model.as_ref().map_or(scenario.model.clone(), |own| own.over(&scenario.model));
    let model = Model::new(endpoint, TIMEOUT, Arc::new(Purse::new(None, None)), shell.clone())
        .map_err(|message| {
            let (problem, fix) = explain(&message);
            scenario.mistake("model", problem, fix)
        })?;
    Ok(match &scenario.replies {
        Some(folder) => model.remembering(folder),
        None => model,
    })
}

fn pair(scenario: &Scenario, conduct: &Conduct, shell: &Arc<Shell>) -> Result<Pair, Mistake> {
    let is_routing = scenario.workload == WorkloadKind::Routing;
    let agent = conduct.agent.as_ref().unwrap_or(&scenario.agent);
    let agent: Option<Arc<dyn Agent>> = match (&agent.command, agent.kind) {
        (Some(command), _) => {
            Some(Arc::new(CommandAgent::new(command.clone(), TIMEOUT, "", shell.clone())))
        }
        (None, Some(AgentKind::Router)) => None,
        (None, None) if is_routing => None,
        (None, _) => Some(Arc::new(LlmAgent::new(model(scenario, conduct, shell)?))),
    };
    let choice = conduct.evolver.as_ref().unwrap_or(&scenario.evolver);
    let kind = choice.kind.or(scenario.evolver.kind).unwrap_or(if is_routing {
        EvolverKind::Keywords
    } else {
        EvolverKind::Toolbox
    });
    let evolver = match &choice.command {
        Some(command) => Arc::new(CommandEvolver {
            command: command.clone(),
            timeout: TIMEOUT,
            shell: shell.clone(),
        }),
        None => {
            kind.built_in(choice.mute, || model(scenario, conduct, shell))?.ok_or_else(|| {
                scenario.mistake(
                    "evolver",
                    "this evolver is a program",
                    "give its command line as `command`",
                )
            })?
        }
    };
    Ok(Pair { agent, evolver })
}

impl Tools {
    pub fn of(scenario: &Scenario, judge: Arc<dyn Judge>) -> Result<Self, Mistake> {
        let shell = Arc::new(Shell::new(scenario.folder(), None));
        let own = scenario
            .conduct
            .iter()
            .map(|conduct| Ok((conduct.name.clone(), pair(scenario, conduct, &shell)?)));
        Ok(Self {
            judge,
            usual: pair(scenario, &Conduct::default(), &shell)?,
            own: own.collect::<Result<_, Mistake>>()?,
            shares_examples: scenario.share.examples,
            costly: None,
        })
    }

    pub fn worker(&self, team: &str, cases: Vec<Arc<Case>>) -> Worker {
        let Pair { agent, evolver } = self.own.get(team).unwrap_or(&self.usual).clone();
        let agent = agent.unwrap_or_else(|| Arc::new(Router::default()));
        let evolver = self.costly.map_or(evolver, |world| world.evolver(team));
        let mut worker = Worker::new(agent, self.judge.clone(), evolver, cases);
        worker.scanner.shares_examples = self.shares_examples;
        worker
    }
}
