//! The `gepa` evolver, after the method of that name: reflective mutation from a Pareto front.
//!
//! A candidate is on the front if it is the best on some visible task and no other beats it on
//! all. A mutation must first beat its parent on a minibatch. Lineages that changed different files
//! are merged. The best candidate is proposed, and the rest of the front is kept for the next batch.

use harness::diff;
use protocol::{Adaptation, Edit, Harness, Hasher, Kind, apply};
use serde::{Deserialize, Serialize};

use super::{Brief, Episode, Evolver, Proposal, prompt_only::rewrite};
use crate::{model::Model, work::Fault};

const MUTATIONS: usize = 3;
const MINIBATCH: usize = 3;
/// Each candidate that is kept costs a batch of rollouts next time.
const KEPT: usize = 2;

pub struct Gepa(pub Model);

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    step: usize,
    front: Vec<Vec<Edit>>,
}

/// A harness, with its episode for each task of the batch.
struct Candidate {
    harness: Harness,
    episodes: Vec<Episode>,
}

fn total(episodes: &[Episode]) -> f64 {
    episodes.iter().map(|episode| episode.score).sum()
}

fn ids(episodes: &[Episode]) -> Vec<&str> {
    episodes.iter().map(|episode| episode.id.as_str()).collect()
}

/// The positions on the front, each once for every task that it is the best on.
fn front(pool: &[Candidate]) -> Vec<usize> {
    let score = |at: usize, task: usize| pool[at].episodes[task].score;
    let (all, tasks) = (0..pool.len(), 0..pool[0].episodes.len());
    let covers = |a, b| tasks.clone().all(|task| score(a, task) >= score(b, task));
    let undominated =
        all.clone().filter(|&at| !all.clone().any(|other| covers(other, at) && !covers(at, other)));
    let wins = |at: usize| {
        tasks
            .clone()
            .filter(|&task| all.clone().all(|other| score(at, task) >= score(other, task)))
            .count()
    };
    undominated.flat_map(|at| std::iter::repeat_n(at, wins(at))).collect()
}

/// The changes of both, if they are to different files.
fn merge(root: &Harness, a: &Harness, b: &Harness) -> Option<Harness> {
    let (ours, theirs) = (diff::changed_paths(root, a), diff::changed_paths(root, b));
    let taken = b.files().filter(|(path, _)| theirs.contains(path));
    (!ours.is_empty() && !theirs.is_empty() && ours.is_disjoint(&theirs))
        .then(|| a.files().chain(taken).map(|(path, file)| (path.clone(), file.clone())).collect())
}

/// Scores a harness on the whole batch and adds it, unless it is there already.
fn admit(pool: &mut Vec<Candidate>, harness: Harness, brief: &Brief) -> Result<(), Fault> {
    if pool.iter().all(|known| known.harness != harness)
        && let Some(episodes) = (brief.try_out)(&harness, &ids(&pool[0].episodes))?
    {
        pool.push(Candidate { harness, episodes });
    }
    Ok(())
}

impl Gepa {
    /// A child of `parent` that beats it on a minibatch of its failures.
    fn mutate(
        &self,
        parent: &Candidate,
        step: usize,
        brief: &Brief,
    ) -> Result<Option<Harness>, Fault> {
        let missed: Vec<_> = parent.episodes.iter().filter(|episode| episode.score < 1.0).collect();
        if missed.is_empty() {
            return Ok(None);
        }
        let failures = missed
            .iter()
            .cycle()
            .skip(step * MINIBATCH % missed.len())
            .take(MINIBATCH.min(missed.len()));
        let minibatch = Brief {
            failures: failures.map(|miss| (*miss).clone()).collect(),
            successes: Vec::new(),
            harness: &parent.harness,
            ..*brief
        };
        let components = minibatch.components()?;
        let child = rewrite(&self.0, &minibatch, components[step % components.len()])?;
        let screen = (brief.try_out)(&child, &ids(&minibatch.failures))?;
        Ok(screen.filter(|episodes| total(episodes) > total(&minibatch.failures)).map(|_| child))
    }
}

impl Evolver for Gepa {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let (root, memory) = (brief.harness, Memory::deserialize(brief.state).unwrap_or_default());
        let mut pool = vec![Candidate {
            harness: root.clone(),
            episodes: [&brief.failures[..], &brief.successes].concat(),
        }];
        for edits in memory.front {
            admit(
                &mut pool,
                apply(root, [&Adaptation::new(Kind::Rule, edits, Default::default())]).harness,
                brief,
            )?;
        }

        let mut faults = Vec::new();
        for step in memory.step..memory.step + MUTATIONS {
            let (front, lot) =
                (front(&pool), Hasher::new("gepa").number(step as u64).finish().number() as usize);
            match self.mutate(
                &pool[front.get(lot % front.len().max(1)).copied().unwrap_or(0)],
                step,
                brief,
            ) {
                Ok(child) => child.map_or(Ok(()), |child| admit(&mut pool, child, brief))?,
                Err(Fault::Failed(problem)) => faults.push(problem),
                Err(fault) => return Err(fault),
            }
        }
        if faults.len() == MUTATIONS {
            return Err(Fault::Failed(faults.remove(0)));
        }

        let ranked = |pool: &[Candidate]| {
            let mut front = front(pool);
            front.dedup();
            front.sort_by(|&a, &b| total(&pool[b].episodes).total_cmp(&total(&pool[a].episodes)));
            front
        };
        let best = ranked(&pool);
        let mut pairs = best.iter().flat_map(|a| best.iter().map(move |b| (*a, *b)));
        if let Some(merged) =
            pairs.find_map(|(a, b)| merge(root, &pool[a].harness, &pool[b].harness))
        {
            admit(&mut pool, merged, brief)?;
        }

        let mut changes = ranked(&pool).into_iter().map(|at| diff::edits(root, &pool[at].harness));
        let edits = changes
            .next()
            .unwrap_or_default()
            .into_iter()
            .map(|edit| (diff::kind_of(edit.path()), edit))
            .collect();
        let memory = Memory {
            step: memory.step + MUTATIONS,
            front: changes.filter(|edits| !edits.is_empty()).take(KEPT).collect(),
        };
        Ok(Proposal {
            edits,
            why: format!("the best of {} candidates on visible tasks", pool.len()),
            state: serde_json::to_value(memory).ok(),
            ..Proposal::default()
        })
    }
}
