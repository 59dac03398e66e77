//! How a budget is shared out, before any of it is spent.

use serde::Serialize;
use trial::RULES;

use super::{Goal, Settings, Share, Tasks};

/// A wave of fewer pairs is not worth waiting for.
pub(super) const FEWEST_PAIRS: usize = 6;
/// Most noisy agents show it on this many tasks, and are spared the rest of the measurement.
pub(super) const FIRST_PROBES: usize = 6;
/// Proposals cost money too, so a budget of rollouts comes with one proposal for this many.
const ROLLOUTS_PER_PROPOSAL: u64 = 7;

/// What a budget buys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Plan {
    /// Visible tasks that are run for a proposal. A noisy agent's proposals share one such batch.
    pub batch: usize,
    /// Hidden tasks on which two harnesses are compared.
    pub hidden: usize,
    /// Held-out tasks, each kept two rollouts for the verdict.
    pub held_out: usize,
    /// Hidden tasks that are run twice, to measure noise.
    pub repeated: usize,
    /// What is left for evolving, once the verdict or the network's trial is provided for.
    pub evolving: u64,
    /// For a noisy agent: the waves of this node's own trial, and the pairs of rollouts in each.
    pub waves: u32,
    pub pairs: usize,
    /// The proposals that are on trial at a time.
    pub open: usize,
    /// The evolver is not asked more often than this.
    pub most_proposals: u32,
}

impl Plan {
    /// The batches of rollouts that wait for each other: the waves, the first look at the visible
    /// tasks, the comparison and the verdict.
    pub fn steps(&self) -> u32 {
        self.waves + 3
    }

    /// How many proposals the budget buys at the least, with nothing cached.
    pub fn proposals(&self, noisy: bool) -> u64 {
        let one_by_one = self.evolving.saturating_sub((self.hidden + self.repeated) as u64)
            / (self.batch + self.hidden).max(1) as u64;
        let together = if self.pairs < FEWEST_PAIRS { 0 } else { self.open as u64 };
        if noisy { together } else { one_by_one }.min(self.most_proposals.into())
    }
}

impl Settings {
    /// Whether the network is asked to try what this node's tasks cannot decide.
    pub(super) fn offers_undecided(&self) -> bool {
        matches!(self.goal, Goal::Serve { .. }) && self.pools && self.share == Share::Auto
    }

    /// The rollouts of the comparison that ends a noisy agent's own trial.
    pub(super) fn cost_of_comparing(&self, tasks: usize) -> usize {
        // `no_regressions` needs the very harness that is chosen, and runs broken tasks again.
        tasks * if self.no_regressions { 4 } else { 2 }
    }

    pub fn plan(&self, tasks: &Tasks) -> Plan {
        let budget = self.budget.rollouts;
        let part = |divisor: u64| usize::try_from(budget / divisor).unwrap_or(usize::MAX).max(1);
        let serving = matches!(self.goal, Goal::Serve { .. });
        let hidden = tasks.hidden.len().min(part(if serving { 10 } else { 7 }));
        let held_out = if serving { 0 } else { tasks.held_out.len().min(part(6)) };
        let batch =
            self.batch.unwrap_or(part(20).clamp(part(6).min(8), 100)).min(tasks.visible.len());
        let reserved = match (serving, self.pools || self.share != Share::Never) {
            // Held-out tasks are run before and after, with a little to spare for retries.
            (false, _) => (2 * held_out + held_out / 8) as u64,
            // For the network's trial, or to check a version whose trial this node has missed.
            (true, true) => budget / 5 * 2,
            (true, false) => 0,
        };
        let evolving = budget.saturating_sub(reserved);

        // In a network, the rest of the waves and the comparison are everybody's.
        let pools = self.offers_undecided();
        let for_waves =
            evolving.saturating_sub((batch + FIRST_PROBES + self.cost_of_comparing(hidden)) as u64);
        let all_pairs = usize::try_from(for_waves / 2).unwrap_or(usize::MAX);
        let waves = (all_pairs / (2 * FEWEST_PAIRS)).clamp(1, RULES.waves_alone as usize);
        let open = (all_pairs / RULES.pairs_per_factor).clamp(1, RULES.factors_alone);
        let pairs = (all_pairs / waves).min(hidden.max(RULES.pairs_per_factor * open));
        let open = if pools { (all_pairs / 3).clamp(1, RULES.factors_alone) } else { open };
        Plan {
            batch,
            hidden,
            held_out,
            repeated: hidden.min(24).min(part(12)),
            evolving,
            waves: if pools { RULES.waves_before_offer.min(waves as u32) } else { waves as u32 },
            pairs,
            open,
            most_proposals: self
                .budget
                .proposals
                .unwrap_or(part(ROLLOUTS_PER_PROPOSAL).clamp(4, 1000) as u32),
        }
    }
}
