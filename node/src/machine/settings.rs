//! What a node's owner chooses, and how a budget is shared out.

use std::{collections::BTreeSet, time::Duration};

use protocol::{Digest, Hasher, Tags};
use serde::{Deserialize, Serialize};

use crate::tasks::Tasks;

/// What the machine is started for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Nothing: it only takes orders.
    #[default]
    Rest,
    /// One run of the local loop, with a verdict.
    Evolve,
    /// Only to try the owner's own edits.
    Propose,
    /// Takes part in a network: until round `rounds` is installed, or `once` until nothing is pending.
    Serve { rounds: Option<u64>, once: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Share {
    #[default]
    Auto,
    /// Each adaptation waits for the owner before it is sent.
    Hold,
    Never,
}

/// What tokens and time are worth, in score.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Objective {
    pub per_1k_tokens: f64,
    pub per_second: f64,
}

impl Objective {
    pub fn has_costs(&self) -> bool {
        *self != Self::default()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Agent runs in one `evolve` or round, retries included.
    pub rollouts: u64,
    /// The time that one `evolve`, or one round's evolving, may take.
    pub time: Option<Duration>,
    pub proposals: Option<u32>,
    pub per_day: Option<u64>,
    pub per_month: Option<u64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { rollouts: 500, time: None, proposals: None, per_day: None, per_month: None }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub goal: Goal,
    pub tags: Tags,
    /// The digest of the agent and the judge.
    pub fingerprint: Digest,
    /// The digest of the evolver. Another one starts with no saved state.
    pub evolver: Digest,
    pub deterministic: bool,
    pub budget: Budget,
    /// Visible tasks for each proposal. The default follows the budget.
    pub batch: Option<usize>,
    pub objective: Objective,
    /// Turn down whatever breaks a hidden task, whatever else it fixes.
    pub no_regressions: bool,
    /// The share of rollouts with the current harness that may fail before a run stops.
    pub max_errors: f64,
    /// Executable changes by this node's own evolver need no approval.
    pub trust_evolver: bool,
    pub share: Share,
    /// The tag keys that may leave the node, besides `team`.
    pub shared_tags: BTreeSet<String>,
    /// Check a version that this node did not try. Only baselines switch it off.
    pub self_check: bool,
    /// Ask the network to try what this team's tasks could not decide on.
    pub pools: bool,
    /// Where other members can dial this node.
    pub address: Option<String>,
    /// How long the aggregator may be away before peers go on without it.
    pub patience: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            goal: Goal::default(),
            tags: Tags::new(),
            fingerprint: Digest::default(),
            evolver: Digest::default(),
            deterministic: false,
            budget: Budget::default(),
            batch: None,
            objective: Objective::default(),
            no_regressions: false,
            max_errors: 0.5,
            trust_evolver: false,
            share: Share::default(),
            shared_tags: BTreeSet::new(),
            self_check: true,
            pools: true,
            address: None,
            patience: Duration::from_secs(60),
        }
    }
}

/// How many tasks of each split a budget is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Plan {
    pub batch: usize,
    pub hidden: usize,
    pub held_out: usize,
    /// Hidden tasks that are run twice, to measure noise.
    pub repeated: usize,
    /// What is left for evolving, once reporting or trials are provided for.
    pub evolving: u64,
}

impl Plan {
    /// How many proposals the budget buys at the least, with nothing cached.
    pub fn proposals(&self, noisy: bool) -> u64 {
        let each = self.batch + self.hidden + if noisy { self.confirmation() } else { 0 };
        self.evolving.saturating_sub((self.hidden + self.repeated) as u64) / each.max(1) as u64
    }

    /// The fewest rollouts that are worth starting a confirmation with.
    pub(super) fn confirmation(&self) -> usize {
        self.hidden
    }
}

impl Settings {
    pub fn plan(&self, tasks: &Tasks) -> Plan {
        let budget = self.budget.rollouts;
        let part = |divisor: u64| usize::try_from(budget / divisor).unwrap_or(usize::MAX).max(1);
        let serving = matches!(self.goal, Goal::Serve { .. });
        let hidden = tasks.hidden.len().min(part(if serving { 10 } else { 7 }));
        let held_out = if serving { 0 } else { tasks.held_out.len().min(part(6)) };
        let batch =
            self.batch.unwrap_or(part(16).clamp(part(6).min(8), 100)).min(tasks.visible.len());
        let repeated = if self.deterministic { 0 } else { hidden.min(24).min(part(12)) };
        // Held-out tasks are run before and after, with a little to spare for retries.
        let reserved = if serving { budget * 2 / 5 } else { (2 * held_out + held_out / 8) as u64 };
        Plan { batch, hidden, held_out, repeated, evolving: budget.saturating_sub(reserved) }
    }

    /// Digests of what remembered results depend on: the agent, the evolver, and the tasks with
    /// the rules of the gate. A node that only takes orders has loaded none of them.
    pub(super) fn context(&self, tasks: &Tasks) -> Option<[Digest; 3]> {
        let rules = (
            self.objective.per_1k_tokens,
            self.objective.per_second,
            self.no_regressions,
            self.budget.rollouts,
        );
        let gate = Hasher::new("context").digest(self.fingerprint).value(&rules);
        let gate = tasks
            .visible
            .iter()
            .chain(&tasks.hidden)
            .fold(gate, |hasher, case| hasher.digest(case.key));
        (self.goal != Goal::Rest).then(|| [self.fingerprint, self.evolver, gate.finish()])
    }
}
