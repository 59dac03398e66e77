//! From pairs of rollouts to sums, which is all that an estimate needs and all that leaves a node.

use std::collections::BTreeMap;

use protocol::{Counts, Sums};
use serde::{Deserialize, Serialize};

/// One task, run with two harnesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// The same for a task's repeats, and for the members of its family.
    pub task: u64,
    /// The factors that only one of the two had: 1 for the first, -1 for the second. A fraction
    /// means that part of a factor.
    pub signs: Vec<(usize, f32)>,
    /// The first one's score less the second's.
    pub difference: f64,
}

/// Where the overlap of two factors is in `Sums::overlaps`.
pub(crate) fn cell(a: usize, b: usize) -> usize {
    a.max(b) * (a.max(b) + 1) / 2 + a.min(b)
}

pub fn sums<'a>(factors: usize, pairs: impl IntoIterator<Item = &'a Pair>) -> Sums {
    let mut sums = Sums { overlaps: vec![0.0; cell(factors, 0)], ..Sums::default() };
    let mut tasks: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for pair in pairs.into_iter().filter(|pair| !pair.signs.is_empty()) {
        let difference = pair.difference.clamp(-Sums::MAX_DIFFERENCE, Sums::MAX_DIFFERENCE);
        let scores = tasks.entry(pair.task).or_insert_with(|| vec![0.0; factors]);
        for (at, &(a, x)) in pair.signs.iter().enumerate() {
            scores[a] += f64::from(x) * difference;
            pair.signs[..=at].iter().for_each(|&(b, y)| sums.overlaps[cell(a, b)] += x * y);
        }
        sums.pairs += 1;
        sums.moved += u32::from(difference != 0.0);
        sums.squares += difference * difference;
    }
    let over_tasks = |power| {
        let of = |at: usize| tasks.values().map(|scores| scores[at].powi(power)).sum();
        (0..factors).map(of).collect()
    };
    Sums { tasks: tasks.len() as u32, scores: over_tasks(1), task_squares: over_tasks(2), ..sums }
}

/// The sums of a plain comparison of each task with these `signs`. Counts do not say how far each
/// task moved, so all are taken to have moved equally far.
pub fn sums_of_counts(signs: &[f32], counts: Counts) -> Sums {
    let (pairs, moved) =
        (counts.tasks.saturating_sub(counts.errored), counts.fixed.saturating_add(counts.broke));
    let score = counts.score as f64 / Counts::ONE as f64;
    let step = if counts.net() == 0 { 1.0 } else { (score / counts.net() as f64).abs().min(1.0) };
    let squares = (f64::from(moved) * step * step).max(score * score / f64::from(moved.max(1)));
    let overlaps = (0..signs.len()).flat_map(|a| (0..=a).map(move |b| signs[a] * signs[b]));
    Sums {
        tasks: pairs,
        pairs,
        moved,
        squares,
        scores: signs.iter().map(|x| f64::from(*x) * score).collect(),
        task_squares: signs.iter().map(|x| f64::from(x * x) * squares).collect(),
        overlaps: overlaps.map(|overlap| overlap * pairs as f32).collect(),
    }
}

/// The sums of all the pairs. Parts that are about another number of factors are left out.
pub fn add<'a>(factors: usize, parts: impl IntoIterator<Item = &'a Sums>) -> Sums {
    let mut all = sums(factors, []);
    for part in parts.into_iter().filter(|part| part.scores.len() == factors) {
        all.tasks = all.tasks.saturating_add(part.tasks);
        all.pairs = all.pairs.saturating_add(part.pairs);
        all.moved = all.moved.saturating_add(part.moved);
        all.squares += part.squares;
        all.scores.iter_mut().zip(&part.scores).for_each(|(sum, more)| *sum += more);
        all.task_squares.iter_mut().zip(&part.task_squares).for_each(|(sum, more)| *sum += more);
        all.overlaps.iter_mut().zip(&part.overlaps).for_each(|(sum, more)| *sum += more);
    }
    all
}
