//! What a node remembers between runs, besides its history and the network's records.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use protocol::{
    AdaptationId, Digest, Effects, Entry, Evidence, MemberId, NetworkId, StoreError, Stored, Task,
    Time, VersionId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shown::Shown;
use crate::evolver::Rejected;

/// A node's place in a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub network: NetworkId,
    /// The key that the invite named. The roster may since have named another.
    pub aggregator: MemberId,
    pub address: String,
    pub team: String,
    pub secret: Digest,
    /// The network's version that is installed, and when that was.
    #[serde(default)]
    pub installed: Option<(VersionId, Time)>,
    /// The last round whose result is installed.
    #[serde(default)]
    pub settled: u64,
    /// When the aggregator was last heard, to the minute.
    #[serde(default)]
    pub contact: Option<Time>,
}

impl Membership {
    pub fn new(
        network: NetworkId,
        aggregator: MemberId,
        address: String,
        team: String,
        secret: Digest,
    ) -> Self {
        Self {
            network,
            aggregator,
            address,
            team,
            secret,
            installed: None,
            settled: 0,
            contact: None,
        }
    }

    /// Makes a store a member's. A second invite to the same network changes only how to reach it.
    pub fn join<J>(mut self, stored: &Stored, out: &mut Effects<J>) -> Result<(), StoreError> {
        let mut state = State::load(stored)?;
        if let Some(old) = state.membership.take() {
            (self.installed, self.settled, self.contact) =
                (old.installed, old.settled, old.contact);
        }
        state.membership = Some(self);
        state.save(out);
        Ok(())
    }

    pub fn of(stored: &Stored) -> Result<Option<Self>, StoreError> {
        Ok(State::load(stored)?.membership)
    }
}

/// Where one of the node's own adaptations stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sharing {
    /// It will be in the next offer, or once the owner approves if the node holds its offers.
    Ready {
        approved: bool,
    },
    /// It stays on this node, for this reason.
    Private(String),
    Offered {
        offer: Digest,
        round: u64,
    },
    /// A peer's, in use here until the aggregator has ruled on that offer.
    Borrowed {
        offer: Digest,
        round: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Local {
    pub entry: Entry,
    pub sharing: Sharing,
}

/// Adaptations that were tried together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    pub locals: Vec<Local>,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftOut {
    Vetoed,
    Harmful(String),
    /// It could not be tried here yet.
    Untested,
}

/// How this node's harness differs from the signed version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overlay {
    pub bundles: Vec<Bundle>,
    pub left_out: BTreeMap<AdaptationId, LeftOut>,
    /// Executable adaptations that the owner has approved.
    pub approved: Arc<BTreeSet<AdaptationId>>,
    /// A new base with executable changes that the owner has approved.
    pub approved_base: Option<Digest>,
    /// No version after this one is installed.
    pub pin: Option<u64>,
}

impl Overlay {
    pub fn locals(&self) -> impl Iterator<Item = &Local> {
        self.bundles.iter().flat_map(|bundle| &bundle.locals)
    }

    pub(super) fn locals_mut(&mut self) -> impl Iterator<Item = &mut Local> {
        self.bundles.iter_mut().flat_map(|bundle| &mut bundle.locals)
    }

    pub(super) fn retain_locals(&mut self, mut keep: impl FnMut(&Local) -> bool) {
        self.bundles.iter_mut().for_each(|bundle| bundle.locals.retain(&mut keep));
        self.bundles.retain(|bundle| !bundle.locals.is_empty());
    }

    /// The entries of version `number`, less those left out, plus the local ones that `keep` picks.
    pub(super) fn lay_over(
        &self,
        mut entries: Vec<Entry>,
        number: u64,
        keep: impl Fn(&Local) -> bool,
    ) -> Vec<Entry> {
        if !self.left_out.is_empty() {
            entries.retain(|entry| !self.left_out.contains_key(&entry.id()));
        }
        let locals = self.locals().filter(|local| keep(local));
        entries.extend(locals.map(|local| Entry { since: number + 1, ..local.entry.clone() }));
        let newest = entries.partition_point(|entry| entry.since <= number);
        Entry::sort(&mut entries[newest..]);
        entries
    }
}

/// How often the agent's score changed when a task was run again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    pub changed: usize,
    pub tasks: usize,
}

/// The first journal record, and the last round, after which results are those of today's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentChange {
    pub record: u64,
    pub round: u64,
}

/// Why no more proposals are made. It is stored as the words that a user reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Ended {
    #[serde(rename = "the time budget is spent")]
    Time,
    #[serde(rename = "the rollout budget is spent")]
    Rollouts,
    #[serde(rename = "your edits were tried")]
    OwnEditsTried,
    #[serde(rename = "the limit on proposals is reached")]
    ProposalLimit,
    #[serde(rename = "there are too few tasks to both learn from and decide on")]
    TooFewTasks,
    #[serde(rename = "the evolver has no more to offer")]
    NoMoreToOffer,
    #[serde(rename = "every hidden task is right")]
    AllRight,
}

/// A proposal that has not been decided on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pending {
    pub locals: Vec<Local>,
    /// The reason as given, which may be more than the adaptations may say.
    pub why: String,
    pub by_owner: bool,
    /// Whether its parts are tried if the whole fails.
    pub divisible: bool,
}

/// One run of the local loop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Evolution {
    /// The round that it is for, if any.
    pub round: Option<u64>,
    pub first_meter: u64,
    pub spent: Duration,
    pub proposals: u32,
    /// Proposals that were turned down or offered for others to try.
    pub judged: u32,
    /// Those of them for which a gain is not ruled out.
    pub unconfirmed: u32,
    /// Comparisons in a row that brought nothing.
    pub misses: u32,
    /// How many batches of visible tasks have been shown.
    pub turn: usize,
    /// The waves of the trial under way, and once they are done, whether no other trial follows.
    pub waves: u32,
    pub is_last_trial: Option<bool>,
    /// The pairs of the wave that is being run. The meter moves meanwhile, and its size must not.
    pub wave_under_way: Option<usize>,
    /// How often the budget has not covered a step.
    pub shortfalls: u8,
    pub is_over: bool,
    /// The evolver's failures in a row, and the last of them.
    pub faults: (u32, String),
    /// Extra visible tasks that the evolver has asked for.
    pub more: usize,
    pub adopted: Vec<AdaptationId>,
    pub ended: Option<Ended>,
}

/// The meter at the start of the current round, day and month, each with that period's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spending {
    pub round: (u64, u64),
    pub day: (String, u64),
    pub month: (String, u64),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    context: [Digest; 3],
    pub membership: Option<Membership>,
    pub overlay: Overlay,
    pub noise: Option<Noise>,
    pub evolution: Option<Evolution>,
    /// Proposals that have yet to go on trial, first to last.
    pub pending: VecDeque<Pending>,
    /// Proposals that the hidden tasks could not decide on. They go out with the next offer.
    pub hopes: Vec<Bundle>,
    /// Those of the last offer. What did not help then may help with the next version.
    pub last_hopes: Vec<Bundle>,
    /// Proposals that wait for the owner, each with why.
    pub waiting: Vec<(Pending, String)>,
    /// Stored apart, because it can be large and changes once a proposal.
    #[serde(skip)]
    pub evolver: Arc<Value>,
    /// The next visible task to show the evolver.
    pub cursor: usize,
    #[serde(default = "Shown::unknown")]
    pub shown: Shown,
    /// Proposals and visible tasks since the evolver last had something new.
    pub barren: (u32, usize),
    /// Each under the digest of its adaptations' ids.
    pub rejected: VecDeque<(Digest, Rejected)>,
    /// What the owner or the network has taken out. Only the owner brings it back.
    pub disowned: BTreeSet<AdaptationId>,
    /// Hidden tasks that an adopted adaptation fixed.
    pub regressions: VecDeque<Task>,
    /// The digests of the inputs of those that an export left behind.
    pub absent_regressions: BTreeSet<Digest>,
    pub agent_change: Option<AgentChange>,
    /// Whether what is in use has yet to be tried with the changed agent.
    pub is_stale: bool,
    /// Harnesses that a trial showed to be harmless here.
    pub tried: VecDeque<Digest>,
    pub offered_round: u64,
    /// The last round that it evolved in without being asked for an offer.
    pub sat_out: u64,
    pub sequence: u64,
    pub spending: Spending,
    pub trouble: Option<String>,
}

impl State {
    pub fn load(stored: &Stored) -> Result<Self, StoreError> {
        let mut state: Self = stored.load("node")?.unwrap_or_default();
        if let Some((evolver, saved)) = stored.load::<(Digest, Value)>("evolver")? {
            state.evolver = Arc::new(if evolver == state.context[1] { saved } else { Value::Null });
        }
        Ok(state)
    }

    /// The digest of the agent and the judge that the node last ran with.
    pub fn agent(&self) -> Option<Digest> {
        Some(self.context[0]).filter(|agent| *agent != Digest::default())
    }

    pub fn save<J>(&self, out: &mut Effects<J>) {
        out.save("node", self);
    }

    pub fn save_evolver<J>(&mut self, saved: Value, out: &mut Effects<J>) {
        out.save("evolver", &(self.context[1], &saved));
        self.evolver = Arc::new(saved);
    }

    /// Forgets what was learnt about another agent, evolver or set of tasks. Returns whether the
    /// agent has changed.
    pub fn meet(&mut self, context: Option<[Digest; 3]>, meter: u64) -> bool {
        // The meter starts again if its file is deleted.
        let Spending { round, day, month } = &mut self.spending;
        for start in [&mut round.1, &mut day.1, &mut month.1]
            .into_iter()
            .chain(self.evolution.as_mut().map(|e| &mut e.first_meter))
        {
            *start = meter.min(*start);
        }
        let Some(context @ [agent, evolver, gate]) = context else { return false };
        if agent != self.context[0] {
            self.noise = None;
        }
        if evolver != self.context[1] {
            (self.evolver, self.barren) = Default::default();
        }
        if gate != self.context[2] {
            self.rejected.iter_mut().for_each(|(key, _)| *key = Digest::default());
            (self.barren, self.tried) = Default::default();
        }
        let has_changed = self.agent().is_some_and(|known| known != agent);
        self.context = context;
        has_changed
    }
}

/// Adds to a queue, and drops its oldest item past `limit`.
pub(super) fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(limit));
}
