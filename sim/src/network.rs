//! The members of a simulated network, ready for either driver, and what is recorded of their run.

use crate::Without;
use aggregator::Part;
use std::{collections::BTreeMap, sync::Arc, time::Duration};

use aggregator::Aggregator;
use node::{Budget, Goal, Membership, Node, Worker, tasks::Tasks};
use protocol::{
    DecodedRecords, Digest, Effects, Entry, Harness, Hasher, Identity, Member, StoreError, Stored,
    Summary, TEAM, Tags,
};

use crate::{Scenario, Strategy, Workload, scenario::Conduct, workload::Team};

/// Enough that no scenario is cut short: what a strategy spends is a result, not a setting.
const UNLIMITED: u64 = 1 << 40;

pub struct Participant {
    pub identity: Identity,
    pub settings: node::Settings,
    /// Its tasks from each of these rounds on.
    pub phases: Vec<(u64, Tasks)>,
    pub worker: Worker,
    /// The first round that it takes part in, and the first that it is gone for.
    pub joins: u64,
    pub leaves: Option<u64>,
    pub rollout_time: Duration,
}

pub struct Network {
    pub identity: Identity,
    pub base: Harness,
    pub settings: aggregator::Settings,
    pub participants: Vec<Participant>,
}

/// What a node had installed at the end of a round.
pub(crate) struct Snapshot {
    pub round: u64,
    pub hash: Digest,
    pub entries: Vec<Entry>,
    pub rollouts: u64,
    /// The time since the start, on the driver's clock.
    pub elapsed: Duration,
}

/// What one team's run took besides rollouts. It is counted in memory only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub proposals: u64,
    /// The batches of rollouts that it ran one after another.
    pub waves: u64,
    /// Whether an `evolve` ended with the verdict `gain`.
    pub said_gain: bool,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub hash: Digest,
    pub summaries: BTreeMap<u64, Arc<Summary>>,
    pub estimates: Vec<Arc<protocol::Estimates>>,
    /// The bytes of the frames that each member sent and received, in memory. The aggregator is first.
    pub traffic: Vec<u64>,
    /// For each participant.
    pub snapshots: Vec<Vec<Snapshot>>,
    pub efforts: Vec<Effort>,
}

impl Trace {
    pub fn watch_aggregator(&mut self, aggregator: &Aggregator) {
        if let Some(summary) = aggregator.replica().summaries().next_back()
            && self.summaries.insert(summary.round, summary.shared()).is_none()
        {
            self.hash = aggregator.version().hash();
            let latest = aggregator.replica().estimates().next_back();
            self.estimates
                .extend(latest.filter(|one| one.round == summary.round).map(|one| one.shared()));
        }
    }
}

/// Takes a snapshot if the node has installed another round's result.
pub(crate) fn watch_node(node: &Node, snapshots: &mut Vec<Snapshot>, elapsed: Duration) {
    let round = node.membership().map_or(0, |member| member.settled);
    if round > snapshots.last().map_or(0, |last| last.round) {
        snapshots.push(Snapshot {
            round,
            hash: node.history().version().hash(),
            entries: node.entries().to_vec(),
            rollouts: node.meter(),
            elapsed,
        });
    }
}

fn identity(seed: u64, name: &str) -> Identity {
    Identity::from_secret(Hasher::new("simulated key").number(seed).bytes(name).finish().0)
}

impl Participant {
    /// A member that takes part in every round, with one proposal in each.
    pub fn new(seed: u64, tags: Tags, tasks: Tasks, worker: Worker) -> Self {
        let identity = identity(seed, tags.get(TEAM).map_or("", String::as_str));
        let settings = node::Settings {
            goal: Goal::Serve { rounds: None, once: false },
            tags,
            deterministic: worker.agent.is_deterministic(),
            budget: Budget { rollouts: UNLIMITED, proposals: Some(1), ..Budget::default() },
            ..node::Settings::default()
        };
        Self {
            identity,
            settings,
            phases: vec![(1, tasks)],
            worker,
            joins: 0,
            leaves: None,
            rollout_time: Duration::from_millis(1),
        }
    }

    pub fn team(&self) -> &str {
        self.settings.tags.get(TEAM).map_or("", String::as_str)
    }

    pub(crate) fn phase(&self, round: u64) -> usize {
        self.phases.iter().rposition(|(from, _)| *from <= round).unwrap_or(0)
    }

    pub(crate) fn start(
        &self,
        phase: usize,
        stored: &Stored,
        decoded: &DecodedRecords,
    ) -> Result<Node, StoreError> {
        let tasks = self.phases[phase].1.clone();
        let mut node = Node::load(
            self.identity.clone(),
            self.settings.clone(),
            tasks,
            stored,
            self.worker.log.meter(),
        )?;
        node.share_records(decoded);
        Ok(node)
    }
}

/// One team that has every team's tasks, and takes each team's batch in turn.
fn pooled(teams: &[Team], scenario: &Scenario) -> Team {
    let batch = teams.iter().map(|team| team.batch).min().unwrap_or(1);
    let mut tasks = Tasks::default();
    for turn in 0..scenario.batches() {
        let round = turn as u64 / scenario.proposals.unwrap_or(1) + 1;
        for team in teams {
            let (_, own) =
                team.phases.iter().rfind(|(from, _)| *from <= round).unwrap_or(&team.phases[0]);
            tasks
                .visible
                .extend(own.visible.iter().cycle().skip(turn * team.batch).take(batch).cloned());
        }
    }
    tasks.hidden.extend(
        teams.iter().flat_map(|team| &team.phases).flat_map(|(_, own)| own.hidden.iter().cloned()),
    );
    let conduct = Conduct { name: "central".into(), ..Conduct::default() };
    Team {
        tags: [(TEAM.into(), conduct.name.clone())].into(),
        conduct,
        phases: vec![(1, tasks)],
        batch,
    }
}

impl Network {
    pub fn new(seed: u64, base: Harness, participants: Vec<Participant>) -> Self {
        let identity = identity(seed, "the aggregator");
        Self { identity, base, settings: aggregator::Settings::default(), participants }
    }

    pub(crate) fn of(scenario: &Scenario, workload: &Workload, strategy: Strategy) -> Self {
        let central =
            (strategy == Strategy::Centralized).then(|| [pooled(&workload.teams, scenario)]);
        // One node stands for all teams, and has what they have together.
        let stands_for = central.as_ref().map_or(1, |_| workload.teams.len() as u64);
        let proposals = scenario.proposals.or(scenario.budget.is_none().then_some(1));
        let participant = |team: &Team| {
            let Team { conduct, tags, phases, batch } = team;
            let worker = workload.worker(
                conduct,
                phases.iter().flat_map(|(_, tasks)| tasks.all().cloned()).collect(),
            );
            let mut participant =
                Participant::new(scenario.seed, tags.clone(), Tasks::default(), worker);
            (participant.phases, participant.joins, participant.leaves) =
                (phases.clone(), conduct.joins, conduct.leaves);
            participant.rollout_time =
                conduct.rollout_time.or(scenario.rollout_time).unwrap_or(participant.rollout_time);
            let settings = &mut participant.settings;
            settings.goal = Goal::Serve { rounds: Some(scenario.rounds), once: false };
            let proposals = if conduct.evolves == Some(false) { Some(0) } else { proposals };
            settings.budget.proposals = proposals.map(|each| (each * stands_for) as u32);
            settings.budget.rollouts = scenario.budget.map_or(UNLIMITED, |each| each * stands_for);
            settings.batch = scenario.budget.is_none().then_some(*batch);
            (settings.share, settings.adopt) = (strategy.share(), scenario.adopt);
            settings.timeout = participant.rollout_time;
            settings.shared_tags.clone_from(&scenario.share.tags);
            settings.self_check =
                strategy == Strategy::Scoped && !scenario.without.contains(&Without::Narrowing);
            settings.pools = matches!(strategy, Strategy::Scoped | Strategy::GlobalOnly)
                && !scenario.without.contains(&Without::Pooling);
            participant
        };
        let participants: Vec<_> = central
            .as_ref()
            .map_or(&workload.teams[..], |central| central)
            .iter()
            .map(participant)
            .collect();
        let staying = participants
            .iter()
            .filter(|member| member.joins <= 1 && member.leaves.is_none())
            .count();
        // Long enough for the slowest member to run all of its tasks a hundred times.
        let work = |member: &Participant| {
            member.rollout_time * 100 * member.phases[0].1.all().count() as u32
        };
        let usual = aggregator::Settings::default().deadline;
        let deadline = match scenario.budget {
            Some(_) => usual,
            None => participants.iter().map(work).max().unwrap_or_default().max(usual / 3),
        };
        let mut network = Self::new(scenario.seed, workload.base.clone(), participants);
        network.settings = aggregator::Settings {
            policy: strategy.policy(),
            without: [
                (Without::Narrowing, Part::Narrowing),
                (Without::Retirement, Part::Retirement),
            ]
            .into_iter()
            .filter_map(|(name, part)| scenario.without.contains(&name).then_some(part))
            .collect(),
            quorum: Some(staying / 2 + 1),
            deadline,
            follows_plans: scenario.budget.is_some(),
            rounds: Some(scenario.rounds),
            ..network.settings
        };
        network
    }

    /// The aggregator's first store. Every participant is enrolled, at the address given for it.
    pub(crate) fn found(&self) -> Stored {
        let member = |p: &Participant| {
            (
                p.identity.id(),
                Member { team: p.team().to_owned(), address: p.settings.address.clone() },
            )
        };
        Aggregator::found(
            &self.identity,
            self.base.clone(),
            self.participants.iter().map(member).collect(),
        )
    }

    /// A participant's first store.
    pub(crate) fn enrol(
        &self,
        participant: &Participant,
        aggregator: &str,
    ) -> Result<Stored, StoreError> {
        let (id, team) = (self.identity.id(), participant.team().to_owned());
        let (mut stored, mut out) = (Stored::default(), Effects::<()>::default());
        Membership::new(id.network(), id, aggregator.to_owned(), team, Digest::default())
            .join(&stored, &mut out)?;
        stored.apply(out.writes);
        Ok(stored)
    }
}
