//! Running one strategy, and scoring what each team had installed on its held-out tasks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use node::{
    Worker,
    stats::{self, Interval},
    tasks::Case,
    work::Rollout,
};
use protocol::{Digest, Harness, Hasher, Resolved, Summary, resolve};
use serde::Serialize;

use crate::{
    Error, Network, Scenario, Strategy, Transport, Workload, World, loopback,
    network::{Snapshot, Trace},
    scenario::Conduct,
};

#[derive(Clone, Debug, Serialize)]
pub struct TeamScore {
    pub held_out: f64,
    pub tasks: usize,
    pub rollouts: u64,
    /// For a team whose work has drifted: its score on the held-out tasks of its earlier work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<f64>,
    /// The size of its resolved harness.
    pub bytes: usize,
}

/// The state of a network at the end of a round. Round 0 is the start.
#[derive(Clone, Debug, Serialize)]
pub struct Round {
    pub round: u64,
    /// The mean over the honest teams.
    pub held_out: f64,
    pub rollouts: u64,
    /// On the driver's clock, which is virtual in memory.
    #[serde(skip)]
    pub elapsed: Duration,
    pub teams: BTreeMap<String, TeamScore>,
}

pub struct Outcome {
    pub rounds: Vec<Round>,
    /// The 95% interval of the final score, from the number of held-out tasks.
    pub interval: Interval,
    pub hash: Digest,
    pub summaries: Vec<Arc<Summary>>,
    /// What each team ends with.
    pub harnesses: BTreeMap<String, Harness>,
}

impl Outcome {
    pub fn last(&self) -> &Round {
        self.rounds.last().expect("round 0 is always there")
    }
}

fn in_memory(
    scenario: &Scenario,
    network: Network,
    on_round: &dyn Fn(u64),
) -> Result<Trace, Error> {
    let patience = network.settings.deadline * 4 * scenario.rounds as u32;
    let mut world = World::new(network, scenario.faults, scenario.seed)?;
    let mut rounds = 0;
    while !world.is_over() {
        world.step()?;
        if world.trace.summaries.len() > rounds {
            rounds = world.trace.summaries.len();
            on_round(rounds as u64);
        }
        if world.elapsed() > patience {
            return Err(Error::Failed(format!(
                "the network got no further than round {rounds}; are its faults too harsh?"
            )));
        }
    }
    Ok(world.trace)
}

fn score(scorer: &Worker, harness: &Arc<Resolved>, cases: &[Arc<Case>]) -> Result<f64, Error> {
    let rollouts: Vec<_> = cases
        .iter()
        .map(|case| Rollout { case: case.clone(), harness: harness.clone(), repeat: 0 })
        .collect();
    let marks =
        scorer.roll_out(&rollouts, u64::MAX).map_err(|fault| Error::Failed(fault.to_string()))?;
    Ok(marks.iter().filter_map(|(_, mark)| mark.as_ref()).map(|mark| mark.score).sum::<f64>()
        / cases.len() as f64)
}

/// `on_round` is called with the number of each round that ends.
pub fn run(
    scenario: &Scenario,
    workload: &Workload,
    strategy: Strategy,
    on_round: &(dyn Fn(u64) + Sync),
) -> Result<Outcome, Error> {
    let network = Network::of(scenario, workload, strategy);
    let trace = match (strategy, scenario.transport) {
        (Strategy::Static, _) => Trace {
            hash: protocol::Version::first(workload.base.digest()).hash(),
            ..Trace::default()
        },
        (_, Transport::Memory) => in_memory(scenario, network, on_round)?,
        (_, Transport::Libp2p) => loopback::run(network, on_round)?,
    };
    let (mut rounds, mut harnesses) = (Vec::new(), BTreeMap::new());
    for round in 0..=scenario.rounds {
        let scorer = (workload.worker)(&Conduct::default(), Vec::new());
        let latest = |node: usize| {
            trace.snapshots.get(node)?.iter().rfind(|snapshot| snapshot.round <= round)
        };
        let (mut teams, mut honest) = (BTreeMap::new(), Vec::new());
        for (at, team) in workload.teams.iter().enumerate() {
            let snapshot = latest(if strategy == Strategy::Centralized { 0 } else { at });
            let harness = Arc::new(resolve(
                &workload.base,
                snapshot.map_or(&[], |snapshot| &snapshot.entries),
                &team.tags,
            ));
            let phase = team.phases.iter().rposition(|(from, _)| *from <= round).unwrap_or(0);
            let cases = &team.phases[phase].1.held_out;
            let scored = TeamScore {
                held_out: score(&scorer, &harness, cases)?,
                tasks: cases.len(),
                rollouts: snapshot
                    .filter(|_| strategy != Strategy::Centralized)
                    .map_or(0, |snapshot| snapshot.rollouts),
                earlier: (phase > 0)
                    .then(|| score(&scorer, &harness, &team.phases[0].1.held_out))
                    .transpose()?,
                bytes: harness.harness.size(),
            };
            honest.extend(team.conduct.misbehaviour.is_none().then_some(scored.held_out));
            teams.insert(team.conduct.name.clone(), scored);
            harnesses.insert(team.conduct.name.clone(), harness.harness.clone());
        }
        let snapshots: Vec<&Snapshot> = (0..trace.snapshots.len()).filter_map(latest).collect();
        rounds.push(Round {
            round,
            held_out: honest.iter().sum::<f64>() / honest.len().max(1) as f64,
            rollouts: snapshots.iter().map(|snapshot| snapshot.rollouts).sum(),
            elapsed: snapshots.iter().map(|snapshot| snapshot.elapsed).max().unwrap_or_default(),
            teams,
        });
    }
    // Where nothing is shared, the version never changes, and the result is in the overlays.
    let hash = match strategy.share() {
        node::Share::Never => harnesses
            .values()
            .fold(Hasher::new("teams"), |hasher, harness| hasher.digest(harness.digest()))
            .finish(),
        _ => trace.hash,
    };
    let last = &rounds[rounds.len() - 1];
    // A mean over teams is as precise as one sample of this size.
    let sample = (last.teams.len() as f64).powi(2)
        / last.teams.values().map(|team| 1.0 / team.tasks as f64).sum::<f64>();
    let interval = stats::proportion(last.held_out, sample as usize);
    Ok(Outcome {
        rounds,
        interval,
        hash,
        summaries: trace.summaries.into_values().collect(),
        harnesses,
    })
}
