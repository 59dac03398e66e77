//! What members say to each other in a joint trial. These messages are wire format 2.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{AdaptationId, Digest, Kind, Picks, Scope, Tags, Trial};

/// Entries that a trial switches on and off together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Factor {
    pub kind: Kind,
    /// Positions in the candidate.
    pub entries: Picks,
    /// Each entry stays on for its own authors.
    pub spares_authors: bool,
}

/// What one team does with each factor, by position. A factor in neither set is on in every rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub varied: Picks,
    pub off: Picks,
}

/// Asks teams to run hidden tasks twice: with a random half of the factors, and with the other half.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wave {
    /// Names the candidate and its factors, which are the same in all waves of a round.
    pub trial: Digest,
    /// Counted from 1.
    pub number: u8,
    /// The waves that a team should divide its remaining budget among, this one included.
    pub left: u8,
    /// It has no questions.
    pub candidate: Trial,
    pub factors: Vec<Factor>,
    /// Factors that change the same text, and so cannot be in one harness.
    pub rivals: Vec<(u8, u8)>,
    pub teams: BTreeMap<String, Assignment>,
}

impl Wave {
    pub const MAX_FACTORS: usize = 64;
    pub const MAX_SLICES: usize = 8;
}

/// All that an estimate needs to know of some pairs of rollouts.
///
/// In a pair, `d` is the first rollout's score less the second's. A factor's sign `x` is 1 if only
/// the first had it, -1 if only the second had it, and otherwise 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    /// Distinct tasks. A family counts as one.
    pub tasks: u32,
    pub pairs: u32,
    /// The pairs in which `d` is not 0.
    pub moved: u32,
    /// The sum of `d * d`.
    pub squares: f64,
    /// For each factor, the sum of `x * d`.
    pub scores: Vec<f64>,
    /// For each factor, each task's own sum of `x * d`, squared and summed over tasks.
    pub task_squares: Vec<f64>,
    /// For each two factors, the sum of `x * x`: the lower triangle of that matrix, row by row.
    pub overlaps: Vec<f32>,
}

impl Sums {
    /// No trial has more pairs, and no pair a larger difference, even with the price of tokens in it.
    const MAX_PAIRS: u32 = 1 << 20;
    pub const MAX_DIFFERENCE: f64 = 1000.0;

    fn is_well_formed(&self) -> bool {
        let (factors, pairs) = (self.scores.len(), f64::from(self.pairs));
        let most = pairs * Self::MAX_DIFFERENCE;
        let is_square = |value: &f64| (0.0..=most * most).contains(value);
        factors <= Wave::MAX_FACTORS
            && self.task_squares.len() == factors
            && self.overlaps.len() == factors * (factors + 1) / 2
            && self.tasks.max(self.moved) <= self.pairs
            && self.pairs <= Self::MAX_PAIRS
            && self.scores.iter().all(|score| score.abs() <= most)
            && self.task_squares.iter().chain([&self.squares]).all(is_square)
            && self.overlaps.iter().all(|overlap| f64::from(overlap.abs()) <= pairs)
    }
}

/// A node's sums over all its pairs in a trial so far. A later report replaces an earlier one, so
/// a wave that is partial or late still counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaveReport {
    pub trial: Digest,
    /// The last wave that the node has finished.
    pub finished: u8,
    pub noisy: bool,
    /// No task is in two slices. No tags means all that are in no other slice.
    pub slices: Vec<(Tags, Sums)>,
}

impl WaveReport {
    pub(crate) fn is_well_formed(&self) -> bool {
        let fits =
            |(tags, sums): &(Tags, Sums)| sums.is_well_formed() && Scope::of_tags(tags).is_ok();
        self.slices.len() <= Wave::MAX_SLICES && self.slices.iter().all(fits)
    }
}

/// What the aggregator needs to know of a node to plan a round. A node that never sends one is of
/// a release without joint trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub noisy: bool,
    /// The team takes the best guess, confirmed or not.
    pub takes_likely: bool,
    /// The pairs that its budget buys in one round's waves.
    pub pairs: u32,
    /// How long it may need to make its offer, and to answer one wave.
    pub offer_time: Duration,
    pub wave_time: Duration,
}

/// What an adaptation adds to the mean score, with its 95% interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
    /// The pairs of rollouts that tested it.
    pub pairs: u32,
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [mean, low, high] = [self.mean, self.low, self.high].map(|score| score * 100.0);
        write!(f, "{mean:+.1} points (95%: {low:+.1} to {high:+.1})")
    }
}

/// The estimates for adaptations that were tried as one factor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimated {
    pub adaptations: Vec<AdaptationId>,
    pub overall: Estimate,
    pub teams: BTreeMap<String, Estimate>,
}

/// What a round's trial measured. It travels with the round's summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimates {
    pub round: u64,
    pub factors: Vec<Estimated>,
}
