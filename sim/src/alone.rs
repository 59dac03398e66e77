//! Teams that are in no network: each runs `evolve` by itself, once for each round.

use std::time::Duration;

use node::{Goal, Verdict, work::Work};
use protocol::{Effect, Effects, Event, Machine, Stored, Time};

use crate::{
    Error, Network, Participant,
    network::{Effort, Snapshot, Trace},
};

impl Effort {
    /// Does a job, and counts what it took.
    pub(crate) fn work(&mut self, participant: &mut Participant, job: node::Job) -> node::Done {
        self.proposals += match &job.work {
            Work::ProposeEach(all) => all.len() as u64,
            _ => 0,
        };
        participant.worker.rollout_time = Some(participant.rollout_time);
        let before = participant.worker.log.meter();
        let mut done = participant.worker.work(job);
        self.waves += u64::from(done.meter > before);
        done.took = participant.rollout_time * (done.meter - before) as u32;
        done
    }
}

pub(crate) fn run(mut network: Network, rounds: u64) -> Result<Trace, Error> {
    let mut trace = Trace::default();
    for participant in &mut network.participants {
        participant.settings.goal = Goal::Evolve;
        let (mut disk, mut effort, mut snapshots) =
            (Stored::default(), Effort::default(), Vec::new());
        let mut elapsed = Duration::ZERO;
        for round in 1..=rounds {
            let (mut node, mut out) = (
                participant.start(participant.phase(round), &disk, &Default::default())?,
                Effects::default(),
            );
            node.order(Time(0), &mut out, |node, out| node.start_from(network.base.clone(), out));
            disk.apply(out.writes);
            let mut event = Some(Event::Tick);
            while let Some(mut out) = event.take().map(|event| node.handle(Time(0), event)) {
                disk.apply(out.writes);
                if let Some(Effect::Run(id, job)) = out.then.pop() {
                    let done = effort.work(participant, job);
                    elapsed += done.took;
                    event = Some(Event::Done(id, done));
                }
            }
            if let Some(problem) = node.failure() {
                return Err(Error::Failed(format!("{}: {problem}", participant.team())));
            }
            effort.said_gain |= node.conclusion().is_some_and(|end| end.verdict == Verdict::Gain);
            let (hash, entries) = (node.history().version().hash(), node.entries().to_vec());
            snapshots.push(Snapshot { round, hash, entries, rollouts: node.meter(), elapsed });
        }
        trace.snapshots.push(snapshots);
        trace.efforts.push(effort);
    }
    Ok(trace)
}
