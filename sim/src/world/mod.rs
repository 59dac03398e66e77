//! The `memory` driver: every member on one virtual clock, with seeded faults.
//!
//! Member 0 is the aggregator, and member `n` is participant `n - 1`. The same seed replays exactly.

mod links;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use aggregator::Aggregator;
use bytes::Bytes;
use node::{Done, Job, Node};
use protocol::{Digest, Effect, Effects, Event, Machine, MemberId, Stored, Time, Via};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    Error, Faults, Network,
    network::{Trace, watch_node},
};

/// Virtual time starts on a real date, so that daily budgets and skewed clocks make sense.
const EPOCH: u64 = 1_800_000_000_000;
const LATENCY: u64 = 5;
const SECOND: u64 = 1000;

enum Happening {
    Start,
    Tick,
    Frame {
        from: usize,
        via: Via,
        frame: Bytes,
    },
    /// Carries the life of the process that asked for it.
    Done(u64, Digest, Done),
    /// Links are made and broken, and partitions come and go.
    Weather,
}

enum Process {
    Aggregator(Box<Aggregator>),
    Node(Box<Node>),
}

#[derive(Default)]
struct Member {
    process: Option<Process>,
    disk: Stored,
    life: u64,
    phase: usize,
    /// It has finished, or left the network.
    gone: bool,
    skew: i64,
    side: bool,
    wake: Option<u64>,
    members: BTreeSet<usize>,
    dials: BTreeSet<usize>,
    neighbours: BTreeSet<usize>,
    gossiped: VecDeque<Bytes>,
}

/// What one member just did, for whoever checks invariants.
pub struct Observation {
    pub member: usize,
    pub sent: Vec<Bytes>,
}

pub struct World {
    pub network: Network,
    pub faults: Faults,
    ids: Vec<MemberId>,
    positions: std::collections::HashMap<MemberId, usize>,
    members: Vec<Member>,
    links: BTreeSet<(usize, usize)>,
    agenda: BTreeMap<(u64, u64), (usize, Happening)>,
    sequence: u64,
    clock: u64,
    healed_at: u64,
    random: ChaCha8Rng,
    decoded: protocol::DecodedRecords,
    observations: Vec<Observation>,
    pub(crate) trace: Trace,
}

impl World {
    pub fn new(mut network: Network, faults: Faults, seed: u64) -> Result<Self, Error> {
        for participant in &mut network.participants {
            participant.settings.address = Some(participant.team().to_owned());
        }
        let mut disks = vec![network.found()];
        for participant in &network.participants {
            disks.push(network.enrol(participant, "aggregator")?);
        }
        let ids: Vec<_> = [&network.identity]
            .into_iter()
            .chain(network.participants.iter().map(|p| &p.identity))
            .map(|i| i.id())
            .collect();
        let trace = Trace {
            snapshots: network.participants.iter().map(|_| Vec::new()).collect(),
            efforts: vec![Default::default(); network.participants.len()],
            traffic: vec![0; disks.len()],
            ..Trace::default()
        };
        let mut world = Self {
            network,
            faults,
            decoded: Default::default(),
            positions: ids.iter().copied().zip(0..).collect(),
            ids,
            members: disks.into_iter().map(|disk| Member { disk, ..Member::default() }).collect(),
            links: BTreeSet::new(),
            agenda: BTreeMap::new(),
            sequence: 0,
            clock: 0,
            healed_at: 0,
            random: ChaCha8Rng::seed_from_u64(seed),
            observations: Vec::new(),
            trace,
        };
        (0..world.members.len()).for_each(|member| world.plan(0, member, Happening::Start));
        world.plan(LATENCY, 0, Happening::Weather);
        Ok(world)
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.clock)
    }

    pub fn disk(&self, member: usize) -> &Stored {
        &self.members[member].disk
    }

    pub fn aggregator(&self) -> Option<&Aggregator> {
        if let Some(Process::Aggregator(aggregator)) = &self.members[0].process {
            Some(aggregator)
        } else {
            None
        }
    }

    pub fn node(&self, member: usize) -> Option<&Node> {
        if let Some(Process::Node(node)) = &self.members[member].process {
            Some(node)
        } else {
            None
        }
    }

    /// Whether every node has finished or left.
    pub fn is_over(&self) -> bool {
        self.members[1..].iter().all(|member| member.gone)
    }

    /// Delivers a frame as if `from` had sent it.
    pub fn inject(&mut self, from: usize, to: usize, frame: Bytes) {
        self.plan(0, to, Happening::Frame { from, via: Via::Direct, frame });
    }

    /// Kills a member's process and starts it again after `downtime`, from `disk` if one is given.
    pub fn crash(&mut self, member: usize, downtime: Duration, disk: Option<Stored>) {
        let crashed = &mut self.members[member];
        (crashed.process, crashed.wake, crashed.life) = (None, None, crashed.life + 1);
        crashed.disk = disk.unwrap_or_else(|| std::mem::take(&mut crashed.disk));
        self.plan(downtime.as_millis() as u64 + LATENCY, member, Happening::Start);
    }

    /// Sets a member's clock forward or back, until its process starts again.
    pub fn move_clock(&mut self, member: usize, millis: i64) {
        self.members[member].skew += millis;
    }

    /// Gives the aggregator an operator's order, if it is up.
    pub fn operate<T>(
        &mut self,
        order: impl FnOnce(&mut Aggregator, Time, &mut Effects<std::convert::Infallible>) -> T,
    ) -> Option<T> {
        let (now, mut out) = (self.time(0), Effects::default());
        let Some(Process::Aggregator(aggregator)) = &mut self.members[0].process else {
            return None;
        };
        let result = order(aggregator, now, &mut out);
        self.carry_out(0, out, |never| match never {}, None);
        Some(result)
    }

    /// Gives a node its owner's order, if it is up.
    pub fn command<T>(
        &mut self,
        member: usize,
        order: impl FnOnce(&mut Node, &mut Effects<Job>) -> T,
    ) -> Option<T> {
        let (now, mut out) = (self.time(member), Effects::default());
        let Some(Process::Node(node)) = &mut self.members[member].process else { return None };
        let result = node.order(now, &mut out, order);
        self.carry_out(member, out, |job| job, None);
        Some(result)
    }

    fn plan(&mut self, delay: u64, member: usize, happening: Happening) {
        self.sequence += 1;
        self.agenda.insert((self.clock + delay, self.sequence), (member, happening));
    }

    fn active_faults(&self) -> Faults {
        if self.faults.until.is_some_and(|until| self.elapsed() >= until) {
            Faults::default()
        } else {
            self.faults
        }
    }

    fn time(&self, member: usize) -> Time {
        Time((EPOCH + self.clock).saturating_add_signed(self.members[member].skew))
    }

    /// Lets the next thing happen.
    pub fn step(&mut self) -> Result<Vec<Observation>, Error> {
        let ((time, _), (member, happening)) =
            self.agenda.pop_first().expect("the weather is always planned");
        self.clock = time;
        match happening {
            Happening::Start => self.start(member)?,
            Happening::Weather => self.weather()?,
            Happening::Tick if self.members[member].wake == Some(time) => {
                self.members[member].wake = None;
                self.deliver(member, Event::Tick)?;
            }
            Happening::Done(life, id, done) if life == self.members[member].life => {
                self.deliver(member, Event::Done(id, done))?
            }
            Happening::Frame { from, via, frame }
                if self.is_linked(from, member) && self.is_news(member, via, &frame) =>
            {
                self.deliver(member, Event::Received { from: self.ids[from], via, frame })?;
            }
            _ => {}
        }
        Ok(std::mem::take(&mut self.observations))
    }

    fn round(&self) -> u64 {
        self.trace.summaries.keys().next_back().map_or(1, |last| last + 1)
    }

    fn start(&mut self, member: usize) -> Result<(), Error> {
        if self.members[member].process.is_some() || self.members[member].gone {
            return Ok(());
        }
        // Its neighbours learn that the old process is gone before the new one dials.
        self.connect_one(member)?;
        let (round, disk) = (self.round(), &self.members[member].disk);
        let (process, phase) = match member.checked_sub(1).map(|at| &self.network.participants[at])
        {
            None => {
                let aggregator = Aggregator::load(
                    self.network.identity.clone(),
                    self.network.settings.clone(),
                    disk,
                )?;
                (Process::Aggregator(Box::new(aggregator)), 0)
            }
            Some(participant) if participant.joins > round => {
                self.plan(SECOND / 10, member, Happening::Start);
                return Ok(());
            }
            Some(participant) => (
                Process::Node(Box::new(participant.start(
                    participant.phase(round),
                    disk,
                    &self.decoded,
                )?)),
                participant.phase(round),
            ),
        };
        let skew = self.active_faults().skew.as_millis() as i64;
        let started = &mut self.members[member];
        (started.process, started.phase, started.skew) =
            (Some(process), phase, self.random.random_range(-skew..=skew));
        self.deliver(member, Event::Tick)?;
        self.connect_one(member)
    }

    fn deliver(&mut self, member: usize, event: Event<Done>) -> Result<(), Error> {
        let now = self.time(member);
        let gossip = if let Event::Received { via: Via::Gossip, frame, .. } = &event {
            Some(frame.clone())
        } else {
            None
        };
        match &mut self.members[member].process {
            None => return Ok(()),
            Some(Process::Node(node)) => {
                let out = node.handle(now, event);
                self.carry_out(member, out, |job| job, gossip);
            }
            Some(Process::Aggregator(aggregator)) => {
                let event = match event {
                    Event::Connected(peer) => Event::Connected(peer),
                    Event::Disconnected(peer) => Event::Disconnected(peer),
                    Event::Received { from, via, frame } => Event::Received { from, via, frame },
                    Event::Tick | Event::Done(..) => Event::Tick,
                };
                let out = aggregator.handle(now, event);
                self.carry_out(member, out, |never| match never {}, gossip);
            }
        }
        self.look_after(member, now)
    }

    /// Records a member's progress, sets its alarm, and stages departures and drift.
    fn look_after(&mut self, member: usize, now: Time) -> Result<(), Error> {
        let elapsed = self.elapsed();
        let wake_at = match &self.members[member].process {
            None => return Ok(()),
            Some(Process::Aggregator(aggregator)) => {
                self.trace.watch_aggregator(aggregator);
                aggregator.wake_at()
            }
            Some(Process::Node(node)) => {
                let participant = &self.network.participants[member - 1];
                if let Some(problem) = node.failure() {
                    return Err(Error::Failed(format!("{}: {problem}", participant.team())));
                }
                watch_node(node, &mut self.trace.snapshots[member - 1], elapsed);
                let round = node.membership().map_or(0, |member| member.settled) + 1;
                let gone =
                    node.is_finished() || participant.leaves.is_some_and(|leaves| round >= leaves);
                if gone || participant.phase(round) > self.members[member].phase {
                    self.members[member].gone = gone;
                    self.crash(member, Duration::ZERO, None);
                    return Ok(());
                }
                node.wake_at()
            }
        };
        let due =
            wake_at.map(|at| self.clock + (at.since(now).as_millis() as u64).clamp(1, 5 * SECOND));
        if let Some(due) =
            due.filter(|due| self.members[member].wake.is_none_or(|planned| *due < planned))
        {
            self.members[member].wake = Some(due);
            self.plan(due - self.clock, member, Happening::Tick);
        }
        Ok(())
    }

    fn carry_out<J>(
        &mut self,
        member: usize,
        out: Effects<J>,
        as_job: impl Fn(J) -> Job,
        gossip: Option<Bytes>,
    ) {
        let Effects { writes, mut then } = out;
        let crashes = !writes.is_empty() && self.random.random_bool(self.active_faults().crash);
        let written = !crashes || self.random.random_bool(0.7);
        if crashes {
            then.truncate(if written { self.random.random_range(0..=then.len()) } else { 0 });
        }
        if written {
            self.members[member].disk.apply(writes);
        }
        let index = |world: &Self, id: &MemberId| world.positions.get(id).copied();
        let mut sent = Vec::new();
        for effect in then {
            let (to, via, frame) = match (effect, &gossip) {
                (Effect::Send(to, frame), _) => {
                    (Vec::from_iter(index(self, &to)), Via::Direct, frame)
                }
                (Effect::Gossip(frame), _) => (self.hearers(member), Via::Gossip, frame),
                (Effect::Relay, Some(frame)) => (self.hearers(member), Via::Gossip, frame.clone()),
                (Effect::Relay, None) => continue,
                (Effect::Peers { members, dial }, _) => {
                    self.members[member].members =
                        members.iter().filter_map(|id| index(self, id)).collect();
                    self.members[member].dials =
                        dial.iter().filter_map(|(id, _)| index(self, id)).collect();
                    continue;
                }
                (Effect::Run(id, job), _) => {
                    self.run(member, id, as_job(job));
                    continue;
                }
            };
            self.is_news(member, via, &frame);
            to.into_iter().for_each(|to| self.transmit(member, to, via, &frame));
            sent.push(frame);
        }
        self.observations.push(Observation { member, sent });
        if crashes {
            let downtime = Duration::from_millis(self.random.random_range(0..20 * SECOND));
            self.crash(member, downtime, None);
        }
    }

    fn run(&mut self, member: usize, id: Digest, job: Job) {
        let participant = &mut self.network.participants[member - 1];
        let done = self.trace.efforts[member - 1].work(participant, job);
        self.plan(
            done.took.as_millis() as u64,
            member,
            Happening::Done(self.members[member].life, id, done),
        );
    }
}
