//! The guard against pure noise: nothing is adopted unless some tasks predict others.
//!
//! No task is ever compared with itself or its family. Edits that move single tasks and average to
//! nothing would pass such a test, since the same tasks are run again and again.

use std::collections::{BTreeMap, BTreeSet};

use protocol::Counts;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::{Fit, Pair, RULES};

/// Tasks are predicted in at most this many parts, each from the others.
const FOLDS: usize = 24;

/// When a node asks the guard. Each further look is another chance for noise, so early ones ask more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Early,
    Last,
}

/// The tasks, dealt into parts.
pub fn folds(tasks: impl IntoIterator<Item = u64>) -> Vec<BTreeSet<u64>> {
    let tasks = BTreeSet::from_iter(tasks);
    let fold = |first| tasks.iter().copied().skip(first).step_by(FOLDS).collect();
    (0..tasks.len().min(FOLDS)).map(fold).collect()
}

/// For a node, which has the pairs themselves: whether estimates made without a task predict its
/// pairs. `fit_without` gives the estimates from all tasks but some.
pub fn is_predictive(
    pairs: &[Pair],
    look: Look,
    fit_without: impl Fn(&BTreeSet<u64>) -> Fit,
) -> bool {
    let (mut sum, mut squares) = (0.0, 0.0);
    for fold in folds(pairs.iter().map(|pair| pair.task)) {
        let fit = fit_without(&fold);
        let hit = |pair: &Pair| {
            let effects = pair
                .signs
                .iter()
                .map(|(at, sign)| f64::from(*sign) * fit.belief(*at, Some(0)).mean);
            pair.difference * effects.sum::<f64>()
        };
        for task in fold {
            let hits: f64 = pairs.iter().filter(|pair| pair.task == task).map(hit).sum();
            (sum, squares) = (sum + hits, squares + hits * hits);
        }
    }
    sum > squares.sqrt()
        * if look == Look::Last { RULES.prediction } else { RULES.early_prediction }
}

/// For a node at its last look: whether the best of its `factors` does better than the best of so many
/// would by luck. One good edit among many idle ones shows here first, since predictions heed them all.
pub fn has_one_that_stands_out(pairs: &[Pair], factors: usize) -> bool {
    let mut by_task: BTreeMap<(usize, u64), f64> = BTreeMap::new();
    for pair in pairs {
        for (at, sign) in &pair.signs {
            *by_task.entry((*at, pair.task)).or_default() += f64::from(*sign) * pair.difference;
        }
    }
    let chance = |at: usize| {
        let gains = || by_task.range((at, 0)..=(at, u64::MAX)).map(|(_, gain)| gain);
        let spread = gains().map(|gain| gain * gain).sum::<f64>().sqrt();
        Normal::standard().sf(gains().sum::<f64>() / spread.max(f64::MIN_POSITIVE))
    };
    (0..factors).any(|at| chance(at) * (factors as f64) < RULES.lucky_best)
}

/// For a steady agent's exact comparisons, one for each edit: whether all together, or the best one,
/// gain more than edits that average to nothing would. With few factors, prediction is less sharp.
pub fn stands_out(comparisons: &[Counts]) -> bool {
    let chance = |counts: &Counts| Normal::standard().sf(counts.z());
    let best = comparisons.iter().map(chance).fold(1.0, f64::min) * comparisons.len() as f64;
    (2.0 * best).min(chance(&comparisons.iter().copied().sum())) < RULES.lucky_comparison
}

impl Fit {
    /// For the aggregator, which has only sums: whether tasks agree on which factors matter, or some
    /// kind clearly helps.
    pub fn is_confirmed(&self) -> bool {
        self.chance_of_agreement < RULES.false_alarm
            || self.kinds.values().any(|kind| kind.lead() > RULES.clear)
    }
}
