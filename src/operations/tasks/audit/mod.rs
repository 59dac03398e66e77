//! `tasks check`: finding tasks that prove nothing. The project's agent is never run.

mod copies;
mod flaw;
mod gamed;
mod probes;

use std::sync::Arc;

pub use flaw::Flaw;
use flaw::Kind;
pub use gamed::is_gamed;
use node::{
    Goal, Worker,
    config::AgentKind,
    tasks::{Case, Extras, Tasks},
};
use probes::{Probes, of_idle, of_references};
use protocol::{Harness, Task};
use serde_json::{Value, json};

use crate::{
    error::Result,
    project::{EVALS, Equipment, Project, StandIn},
    requests::Installed,
    text::{Report, count},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// What `check` does.
    Quick,
    Full,
}

/// How many tasks of each sort are tried.
struct Limits {
    free: usize,
    /// Those that are judged by a command, and by a repository's tests or Harbor.
    by_command: usize,
    by_tests: usize,
    graded: usize,
}

const QUICK: Limits = Limits { free: 2000, by_command: 0, by_tests: 3, graded: 0 };
const FULL: Limits = Limits { free: 100_000, by_command: 1000, by_tests: 1000, graded: 20 };
/// A list of all answers grows with the tasks, and is judged for each.
const FOR_LAZY_ANSWERS: usize = 200;

pub struct Audit {
    tasks: usize,
    tried: usize,
    pub found: Vec<Flaw>,
}

/// Runs Harbor's own agents, of which one does nothing and one applies a task's solution.
fn through_harbor(project: &Project, probes: &Probes, cases: &[Arc<Case>]) -> Result<Vec<Flaw>> {
    let run = |agent: &str, cases: &[Arc<Case>]| {
        let mut tools = project.tools();
        tools.setup.shell = probes.stand_ins.shell.clone();
        (tools.agent.harbor.agent, tools.agent.harbor.model) = (Some(agent.into()), None);
        probes.stand_ins.run_agent(tools.make_agent().map_err(project.blame())?, cases)
    };
    let has_solution = |case: &&Arc<Case>| {
        Extras::of(&case.task).harbor.is_some_and(|(folder, _)| folder.join("solution").exists())
    };
    let solved: Vec<_> = cases.iter().filter(has_solution).cloned().collect();
    let mut flaws = of_idle(cases, &run("nop", cases)?);
    flaws.push(of_references(&solved, &run("oracle", &solved)?));
    Ok(flaws)
}

pub fn flaws(
    project: &Project,
    worker: &Worker,
    tasks: &Tasks,
    harness: &Harness,
    depth: Depth,
) -> Result<Audit> {
    let (probes, limits) =
        (Probes::new(project, worker), if depth == Depth::Quick { QUICK } else { FULL });
    let mut all: Vec<_> = tasks.all().cloned().collect();
    // A fair sample comes first, but for mined tasks, which have been checked once.
    all.sort_by_cached_key(|case| (Extras::of(&case.task).fix_commit.is_some(), case.key));
    let some = |most: usize, holds: &dyn Fn(&Task) -> bool| {
        Vec::from_iter(all.iter().filter(|case| holds(&case.task)).take(most).cloned())
    };
    let has_tests = |task: &Task| task.repository.as_ref().is_some_and(|it| !it.test.is_empty());
    let by_command = |task: &Task| {
        probes.is_judged_by_answer(task) && !probes.is_free(task) && !probes.is_graded(task)
    };
    let graded = some(limits.graded, &|task| probes.is_graded(task));
    if !graded.is_empty() {
        project.observer.note(&format!(
            "note: the judging model is asked about {}, up to six times each",
            count(graded.len(), "task")
        ));
    }
    let mut tried = [
        some(limits.free, &|task| probes.is_free(task)),
        some(limits.by_command, &by_command),
        some(limits.by_tests, &|task| has_tests(task) && !probes.is_graded(task)),
        graded,
    ]
    .concat();
    let mut found = of_idle(&tried, &probes.stand_ins.run(StandIn::Idle, &tried)?);
    let referenced =
        tried.iter().filter(|case| depth == Depth::Full || case.task.repository.is_none());
    found.extend(probes.references(&Vec::from_iter(referenced.cloned()))?);
    let answered =
        tried.iter().filter(|case| probes.is_judged_by_answer(&case.task)).take(FOR_LAZY_ANSWERS);
    found.extend(probes.lazy_answers(&Vec::from_iter(answered.cloned()))?);
    if depth == Depth::Full && project.config.agent.kind == Some(AgentKind::Harbor) {
        tried = some(limits.by_tests, &|_| true);
        found.extend(through_harbor(project, &probes, &tried)?);
    }
    found.extend(copies::copies(tasks, limits.free));
    let ids = |holds: &dyn Fn(Extras) -> bool| {
        some(usize::MAX, &|task| holds(Extras::of(task)))
            .iter()
            .map(|case| case.task.id.clone())
            .collect()
    };
    found.push(Flaw { kind: Kind::Terse, tasks: ids(&|extras| extras.is_terse) });
    if let Some((path, _)) =
        harness.files().find(|(path, _)| path.as_str().ends_with(&format!("{EVALS}/evals.json")))
    {
        found.push(Flaw {
            kind: Kind::AnswersInHarness { file: path.to_string() },
            tasks: ids(&|extras| !extras.expectations.is_empty()),
        });
    }
    found.retain(|flaw| !flaw.tasks.is_empty());
    Ok(Audit { tasks: all.len(), tried: tried.len(), found })
}

pub fn check(project: &Project) -> Result<Audit> {
    let installed = Installed::minding_folder(project)?;
    let Equipment { worker, cases, settings } =
        project.equip(Goal::Rest, installed.team.as_deref())?;
    project.tell_notes(&cases);
    project.stop_with_observer(&worker.shell);
    let tasks = project.split(&cases, &worker, &installed.variant, false)?;
    flaws(project, &worker, &tasks, &installed.variant.resolve(&settings.tags).harness, Depth::Full)
}

impl Report for Audit {
    fn text(&self) -> String {
        let tasks = count(self.tasks, "task");
        let tried =
            if self.tried == self.tasks { tasks } else { format!("{} of {tasks}", self.tried) };
        let mut text = format!(
            "Checked on {tried} that doing nothing fails and that any reference answer passes, and \
             looked for copies.\n"
        );
        text.extend(self.found.iter().map(|flaw| format!("warning: {flaw}\n")));
        text + if self.found.is_empty() {
            "No flaw was found."
        } else {
            "With --json, each warning lists all of its tasks."
        }
    }

    fn json(&self) -> Value {
        json!({"tasks": self.tasks, "tried": self.tried, "warnings": Vec::from_iter(self.found.iter().map(Flaw::json))})
    }
}
