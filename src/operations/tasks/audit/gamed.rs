//! Whether a gain comes from answers that took no work.

use std::collections::{BTreeMap, BTreeSet};

use node::{Node, Worker, evolver::Episode, work::Rollout};

use super::probes::Probes;
use crate::{
    error::Result,
    project::{Project, StandIn},
};

/// Each of this many answers is judged against this many other tasks.
const ANSWERS: usize = 30;
const OTHERS: usize = 12;

/// Whether half or more of the `fixed` held-out tasks were passed by an answer that is empty, that
/// nearly all tasks got, or that also passes most tasks with another expected answer.
pub fn is_gamed(project: &Project, node: &Node, worker: &Worker, fixed: &[String]) -> Result<bool> {
    if fixed.is_empty() {
        return Ok(false);
    }
    let mut probes = Probes::new(project, worker);
    // The worker's own has been stopped with the run.
    probes.stand_ins.shell = project.tools().setup.shell;
    probes.stand_ins.judge = probes.plain.clone().unwrap_or(probes.stand_ins.judge);
    let cases = node.tasks().held_out.iter().filter(|case| probes.is_judged_by_answer(&case.task));
    let episode = |case: &std::sync::Arc<node::tasks::Case>| {
        worker.episode(&Rollout {
            case: case.clone(),
            harness: node.current().for_task(&case.task),
            repeat: 0,
        })
    };
    let episodes: Vec<_> = cases.clone().filter_map(episode).collect();
    let by_answer: BTreeMap<_, _> = cases
        .filter(|case| probes.is_free(&case.task))
        .map(|case| (case.task.expected.to_string(), case.clone()))
        .collect();
    let is_constant = |own: &Episode| {
        let same: Vec<_> =
            episodes.iter().filter(|other| other.output.trim() == own.output.trim()).collect();
        same.len() * 10 >= episodes.len() * 9
            && BTreeSet::from_iter(same.iter().map(|one| one.expected.to_string())).len() > 1
    };
    let (fixed, mut suspect) = (BTreeSet::from_iter(fixed), 0);
    for own in episodes.iter().filter(|episode| fixed.contains(&episode.id)).take(ANSWERS) {
        let others: Vec<_> = by_answer
            .values()
            .filter(|other| other.task.expected != own.expected)
            .take(OTHERS)
            .cloned()
            .collect();
        let judged = probes.stand_ins.run(StandIn::Says(&|_| own.output.clone()), &others)?;
        let passed = judged.iter().flatten().filter(|judgement| judgement.score >= 1.0).count();
        suspect += usize::from(
            own.output.trim().is_empty() || is_constant(own) || passed * 2 > others.len(),
        );
    }
    Ok(suspect * 2 >= fixed.len().min(ANSWERS))
}
