//! Running one strategy, and scoring what each team had installed on its held-out tasks.

use crate::workload::Team;
use node::Variant;
use std::{collections::BTreeMap, sync::Arc, time::Duration};

use node::{
    Worker,
    stats::{self, Interval},
    tasks::Case,
    work::Rollout,
};
use protocol::{Digest, Harness, Hasher, Summary};
use serde::Serialize;

use crate::{
    Error, Network, Scenario, Strategy, Transport, Workload, World, loopback,
    network::{Snapshot, Trace},
};

#[derive(Clone, Debug, Serialize)]
pub struct TeamScore {
    pub held_out: f64,
    pub tasks: usize,
    pub rollouts: u64,
    /// For a team whose work has drifted: its score on the held-out tasks of its earlier work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<f64>,
    /// The size of the learnable files of its resolved harness.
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
    /// The paired change from the starting harness, over the honest teams' held-out tasks.
    pub gain: Interval,
    /// For each edit of a `coins` scenario, whether each team ends up using it.
    pub uses: BTreeMap<String, BTreeMap<String, bool>>,
    pub hash: Digest,
    pub summaries: Vec<Arc<Summary>>,
    pub estimates: Vec<Arc<protocol::Estimates>>,
    /// The bytes that the aggregator, and then each node, sent and received. Only counted in memory.
    pub traffic: Vec<u64>,
    /// For each node.
    pub efforts: Vec<crate::Effort>,
    /// Whether every node ends on the aggregator's version.
    pub converged: bool,
    pub base: Arc<Harness>,
    /// Every entry that some team ends with.
    pub entries: Vec<protocol::Entry>,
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
    let spent =
        |member: &crate::Participant| member.rollout_time * scenario.budget.unwrap_or(0) as u32;
    let longest = network.participants.iter().map(spent).sum::<Duration>();
    let patience = network.settings.deadline.max(longest) * 4 * scenario.rounds as u32;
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

/// Each task's score. One that fails scores nothing, unless all do.
fn scores(scorer: &Worker, variant: &Variant, cases: &[Arc<Case>]) -> Result<Vec<f64>, Error> {
    let rollout = |case: &Arc<Case>| Rollout {
        case: case.clone(),
        harness: variant.for_task(&case.task),
        repeat: 0,
    };
    let marks = scorer
        .roll_out(&Vec::from_iter(cases.iter().map(rollout)), u64::MAX)
        .map_err(|fault| Error::Failed(fault.to_string()))?;
    let marks: Vec<_> = marks.into_iter().filter_map(|(_, mark)| mark).collect();
    match marks.iter().map(|mark| mark.error.as_deref()).collect::<Option<Vec<_>>>().as_deref() {
        Some([error, ..]) => Err(Error::Failed(format!("no held-out task could be run: {error}"))),
        _ => Ok(marks.iter().map(|mark| mark.score).collect()),
    }
}

fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len().max(1) as f64
}

/// One team's figures for every round.
struct Course {
    rounds: Vec<TeamScore>,
    /// What each of its last held-out tasks gained over the starting harness.
    gains: Vec<f64>,
    harness: Harness,
    /// What each of those tasks was run with.
    used: Vec<Arc<protocol::Resolved>>,
}

fn course(
    scenario: &Scenario,
    workload: &Workload,
    team: &Team,
    snapshots: &[Snapshot],
) -> Result<Course, Error> {
    let (scorer, base) = (workload.scorer(&team.conduct.name), Arc::new(workload.base.clone()));
    let start = Variant::new(base, Vec::new(), Arc::default());
    let mut course = Course {
        rounds: Vec::new(),
        gains: Vec::new(),
        harness: Harness::default(),
        used: Vec::new(),
    };
    for round in 0..=scenario.rounds {
        let snapshot = snapshots.iter().rfind(|snapshot| snapshot.round <= round);
        let later = snapshot.map(|snapshot| start.with(snapshot.entries.clone()));
        let variant = later.as_ref().unwrap_or(&start);
        let phase = team.phases.iter().rposition(|(from, _)| *from <= round).unwrap_or(0);
        let cases = &team.phases[phase].1.held_out;
        let score = |variant: &Variant| match workload
            .truth(&team.conduct.name, &variant.resolve(&team.tags).harness)
        {
            Some(chances) => Ok(chances),
            None => scores(&scorer, variant, cases),
        };
        let (now, earlier) = (score(variant)?, &team.phases[0].1.held_out);
        course.harness = variant.resolve(&team.tags).harness.clone();
        course.rounds.push(TeamScore {
            held_out: mean(&now),
            tasks: now.len(),
            rollouts: snapshot.map_or(0, |snapshot| snapshot.rollouts),
            earlier: (phase > 0)
                .then(|| scores(&scorer, variant, earlier).map(|all| mean(&all)))
                .transpose()?,
            bytes: protocol::Manifest::of(&course.harness)
                .unwrap_or_default()
                .learnable_size(&course.harness),
        });
        if round == scenario.rounds {
            course.used = cases.iter().map(|case| variant.for_task(&case.task)).collect();
            course.gains =
                now.iter().zip(score(&start)?).map(|(after, before)| after - before).collect();
        }
    }
    Ok(course)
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
        (Strategy::LocalOnly, _) if scenario.budget.is_some() => {
            crate::alone::run(network, scenario.rounds)?
        }
        (_, Transport::Memory) => in_memory(scenario, network, on_round)?,
        (_, Transport::Libp2p) => loopback::run(network, on_round)?,
    };
    let is_central = strategy == Strategy::Centralized;
    let of_team = |(at, team)| {
        course(
            scenario,
            workload,
            team,
            trace.snapshots.get(if is_central { 0 } else { at }).map_or(&[], Vec::as_slice),
        )
    };
    // On two cores, unless the teams take turns at one model.
    let teams: Vec<_> = workload.teams.iter().enumerate().collect();
    let (first, second) =
        teams.split_at(if scenario.has_model() { teams.len() } else { teams.len() / 2 });
    let of_some = |some: &[_]| some.iter().copied().map(of_team).collect::<Result<Vec<_>, _>>();
    let courses: Vec<_> = std::thread::scope(|scope| {
        let second = scope.spawn(|| of_some(second));
        let first = of_some(first)?;
        Ok::<_, Error>(
            first
                .into_iter()
                .chain(second.join().map_err(|_| Error::Failed("scoring crashed".into()))??)
                .collect(),
        )
    })?;
    let named = || workload.teams().map(str::to_owned).zip(&courses);
    let honest = || {
        workload
            .teams
            .iter()
            .zip(&courses)
            .filter(|(team, _)| team.conduct.misbehaviour.is_none())
            .map(|(_, course)| course)
    };
    let harnesses: BTreeMap<_, _> =
        named().map(|(name, course)| (name, course.harness.clone())).collect();
    let users = |edit: &str| {
        named()
            .map(|(name, course)| {
                (
                    name,
                    course
                        .used
                        .iter()
                        .any(|harness| crate::workload::coins::uses(&harness.harness, edit)),
                )
            })
            .collect()
    };
    let uses =
        scenario.coins.edits.iter().map(|edit| (edit.name.clone(), users(&edit.name))).collect();
    let gain = stats::paired(&Vec::from_iter(
        honest().flat_map(|course| &course.gains).map(|gain| (*gain, 1)),
    ));
    let mut rounds = Vec::new();
    for round in 0..=scenario.rounds {
        let latest = |node: usize| {
            trace.snapshots.get(node)?.iter().rfind(|snapshot| snapshot.round <= round)
        };
        let scored = |course: &Course| {
            let scored = course.rounds[round as usize].clone();
            TeamScore { rollouts: if is_central { 0 } else { scored.rollouts }, ..scored }
        };
        let teams = named().map(|(name, course)| (name, scored(course))).collect();
        let honest: Vec<_> = honest().map(|course| scored(course).held_out).collect();
        let snapshots: Vec<&Snapshot> = (0..trace.snapshots.len()).filter_map(latest).collect();
        rounds.push(Round {
            round,
            held_out: mean(&honest),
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
    let held = trace
        .snapshots
        .iter()
        .filter_map(|snapshots| snapshots.last())
        .flat_map(|snapshot| &snapshot.entries);
    let mut entries = Vec::from_iter(
        BTreeMap::from_iter(held.map(|entry| (entry.id(), entry))).into_values().cloned(),
    );
    protocol::Entry::sort(&mut entries);
    let converged = trace
        .snapshots
        .iter()
        .all(|snapshots| snapshots.last().is_some_and(|last| last.hash == trace.hash));
    let last = &rounds[rounds.len() - 1];
    // A mean over teams is as precise as one sample of this size.
    let sample = (last.teams.len() as f64).powi(2)
        / last.teams.values().map(|team| 1.0 / team.tasks as f64).sum::<f64>();
    let interval = stats::proportion(last.held_out, sample as usize);
    Ok(Outcome {
        rounds,
        interval,
        gain,
        uses,
        entries,
        converged,
        traffic: trace.traffic,
        efforts: trace.efforts,
        base: Arc::new(workload.base.clone()),
        hash,
        summaries: trace.summaries.into_values().collect(),
        estimates: trace.estimates,
        harnesses,
    })
}
