//! `--dry-run`: what a command would cost, from earlier runs where there are any.

use node::{Goal, agent::prompt};
use serde_json::json;

use crate::{
    failure::Result,
    output::{Output, count},
    project::{Equipment, Project},
    requests::node::Installed,
};

const RUNS_READ: usize = 50;
/// Assumed until an agent has run: for one request to a model, and for a coding agent's session.
const REQUEST: Cost = Cost { seconds: 5.0, tokens: 0.0, money: 0.0 };
const SESSION: Cost = Cost { seconds: 120.0, tokens: 100_000.0, money: 0.3 };

#[derive(Clone, Copy, Default)]
struct Cost {
    seconds: f64,
    tokens: f64,
    money: f64,
}

fn of_request(model: &node::model::Model, bytes: usize) -> Cost {
    let usage = model.estimate(bytes);
    Cost { tokens: (usage.0 + usage.1) as f64, money: model.price(usage), ..REQUEST }
}

/// For `eval` with this many repeats, or with none for `evolve`. Nothing is run.
pub fn dry_run(project: &Project, repeats: Option<u64>) -> Result<Output> {
    let installed = Installed::minding_folder(project)?;
    let Equipment { mut settings, worker, cases } =
        project.equip(Goal::Rest, installed.team.as_deref())?;
    settings.goal = Goal::Evolve;
    let plan = settings.plan(&project.split(&cases, &worker, &installed.variant, false)?);
    let (rollouts, proposals) = match repeats {
        Some(repeats) => (cases.all.len() as u64 * repeats, 0),
        None => (
            settings.budget.rollouts,
            plan.proposals(false).min(settings.budget.proposals.map_or(u64::MAX, u64::from)),
        ),
    };

    let runs = worker.log.latest(RUNS_READ);
    let mean =
        |of: fn(&node::work::Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
    let (agent, evolver) = project.paid_tools()?;
    let (rollout, basis) = if runs.is_empty() {
        let bytes = |case: &std::sync::Arc<node::tasks::Case>| {
            let harness = installed.variant.for_task(&case.task);
            prompt(&harness.harness, &case.task.input, &[], usize::MAX)
                .map_or(0, |chat| chat.bytes())
        };
        let sample = &cases.all[..cases.all.len().min(RUNS_READ)];
        let cost = match &agent {
            Some(Some(model)) => {
                of_request(model, sample.iter().map(bytes).sum::<usize>() / sample.len().max(1))
            }
            Some(None) => SESSION,
            None => REQUEST,
        };
        (cost, "assumed; `evolvenet check` measures one".to_owned())
    } else {
        let cost = Cost {
            seconds: mean(|run| run.millis as f64 / 1000.0),
            tokens: mean(|run| run.answer.tokens as f64),
            money: mean(|run| run.answer.money),
        };
        (cost, format!("the mean of the last {}", count(runs.len(), "run")))
    };
    let proposal = evolver.map_or(Cost::default(), |model| {
        model.map_or(SESSION, |model| of_request(&model, usize::MAX))
    });

    let total = |of: fn(&Cost) -> f64, jobs: usize| {
        of(&rollout) * rollouts as f64 / jobs as f64 + of(&proposal) * proposals as f64
    };
    let (hours, tokens, money) = (
        total(|cost| cost.seconds, worker.jobs) / 3600.0,
        total(|cost| cost.tokens, 1),
        total(|cost| cost.money, 1),
    );
    let text = format!(
        "rollouts  up to {rollouts}, each {:.1} s and {:.0} tokens ({basis})\nproposals about {proposals}\n\
         time      about {hours:.2} hours\ntokens    about {tokens:.0}\nmoney     about {money:.2}, without the judge\n\nNothing was run.",
        rollout.seconds, rollout.tokens
    );
    Ok(Output::new(
        json!({"dry_run": true, "rollouts": rollouts, "proposals": proposals, "hours": hours, "tokens": tokens.round(), "money": money, "measured_runs": runs.len()}),
        text,
    ))
}
