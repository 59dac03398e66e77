//! What a node's owner chooses.

use std::{collections::BTreeSet, time::Duration};

use protocol::{Digest, Hasher, Tags};
use serde::Deserialize;

use super::{Mark, Tasks};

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

/// How sure a trial must be before the harness changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Adopt {
    /// Pure noise seldom changes the harness.
    #[default]
    Confirmed,
    /// The best guess, for a team to which a harmless line costs nothing.
    Likely,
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

    /// A rollout's score, less the price of its tokens and time.
    pub(super) fn worth(&self, mark: &Mark) -> f64 {
        let cost = self.per_1k_tokens * mark.tokens as f64 + self.per_second * mark.millis as f64;
        mark.score - cost / 1000.0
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
    /// How many rollouts or proposals the worker runs at once, and the longest that one may take.
    pub jobs: usize,
    pub timeout: Duration,
    pub adopt: Adopt,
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
    /// Keep examples out of offers, even those that were proposed while they could be shared.
    pub withholds_examples: bool,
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
            jobs: 1,
            timeout: Duration::ZERO,
            adopt: Adopt::default(),
            objective: Objective::default(),
            no_regressions: false,
            max_errors: 0.5,
            trust_evolver: false,
            share: Share::default(),
            shared_tags: BTreeSet::new(),
            withholds_examples: false,
            self_check: true,
            pools: true,
            address: None,
            patience: Duration::from_secs(60),
        }
    }
}

impl Settings {
    pub(super) fn team(&self) -> &str {
        self.tags.get(protocol::TEAM).map_or("local", String::as_str)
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
