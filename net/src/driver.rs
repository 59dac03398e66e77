//! The loop that feeds a machine its events and carries out its effects.

use std::{
    sync::mpsc as std_mpsc,
    time::{Duration, SystemTime},
};

use protocol::{Digest, Effect, Effects, Event, Identity, Machine, Time};
use tokio::{runtime::Runtime, sync::mpsc};

use crate::{Address, Error, Store, peer::Peer};

/// How long a process that is done waits for its last frames to be taken.
const FLUSH: Duration = Duration::from_secs(2);
/// The clock is read at least this often, in case it jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64))
}

/// Runs on the machine. What it returns is called once its writes are on disk.
type Order<M> =
    Box<dyn FnOnce(&mut M, &Store, &mut Effects<<M as Machine>::Job>) -> Box<dyn FnOnce()> + Send>;

enum Input<M: Machine> {
    Done(Digest, M::Done),
    Order(Order<M>),
    WorkerCrashed,
    Stop,
}

/// Reaches a running driver from another thread.
pub struct Handle<M: Machine>(mpsc::UnboundedSender<Input<M>>);

impl<M: Machine> Clone for Handle<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Machine> Handle<M> {
    pub fn stop(&self) {
        let _ = self.0.send(Input::Stop);
    }

    /// Runs `order` between two events, and waits until what it wrote is durable. `None` means
    /// that the driver has stopped.
    pub fn call<T: Send + 'static>(
        &self,
        order: impl FnOnce(&mut M, &Store, &mut Effects<M::Job>) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = std_mpsc::channel();
        let order: Order<M> = Box::new(move |machine, store, out| {
            let result = order(machine, store, out);
            Box::new(move || drop(reply.send(result)))
        });
        self.0.send(Input::Order(order)).ok()?;
        answer.recv().ok()
    }
}

pub struct Driver<M: Machine> {
    peer: Option<Peer>,
    runtime: Runtime,
    handle: Handle<M>,
    inputs: mpsc::UnboundedReceiver<Input<M>>,
}

impl<M: Machine<Job: Send, Done: Send>> Driver<M> {
    /// With no identity there is no network, and no socket is opened.
    pub fn new(identity: Option<&Identity>) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Setup(error.to_string()))?;
        let peer = runtime.block_on(async { identity.map(Peer::new).transpose() })?;
        let (sender, inputs) = mpsc::unbounded_channel();
        Ok(Self { peer, runtime, handle: Handle(sender), inputs })
    }

    pub fn handle(&self) -> Handle<M> {
        self.handle.clone()
    }

    /// Returns the address with the port that it got.
    pub fn listen(&mut self, address: &Address) -> Result<Address, Error> {
        let peer = self.peer.as_mut().ok_or(Error::Setup("this process has no network".into()))?;
        self.runtime.block_on(peer.listen(address))
    }

    /// Runs until the machine is finished or a handle stops it.
    ///
    /// `work` does jobs on a thread of its own, and `interrupt` must make it return soon. `watch`
    /// sees the machine after every event, once that event's writes are durable.
    pub fn run(
        self,
        machine: &mut M,
        store: &mut Store,
        mut work: impl FnMut(M::Job) -> M::Done + Send,
        interrupt: impl FnOnce(),
        watch: impl FnMut(&M),
    ) -> Result<(), Error> {
        let Self { peer, runtime, handle: Handle(results), inputs } = self;
        let (jobs, queue) = std_mpsc::channel();
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                for (id, job) in queue {
                    let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(job)));
                    let _ = results
                        .send(done.map_or(Input::WorkerCrashed, |done| Input::Done(id, done)));
                }
            });
            let outcome =
                runtime.block_on(Running { machine, store, peer, jobs }.run(inputs, watch));
            interrupt();
            outcome
        });
        // A name lookup that hangs must not keep the process from ending.
        runtime.shutdown_background();
        outcome
    }
}

struct Running<'a, M: Machine> {
    machine: &'a mut M,
    store: &'a mut Store,
    peer: Option<Peer>,
    jobs: std_mpsc::Sender<(Digest, M::Job)>,
}

async fn next_from<D>(peer: &mut Option<Peer>) -> Option<Event<D>> {
    match peer {
        Some(peer) => peer.next().await,
        None => std::future::pending().await,
    }
}

impl<M: Machine> Running<'_, M> {
    async fn run(
        mut self,
        mut inputs: mpsc::UnboundedReceiver<Input<M>>,
        mut watch: impl FnMut(&M),
    ) -> Result<(), Error> {
        let mut event = Some(Event::Tick);
        loop {
            if let Some(event) = event {
                let effects = self.machine.handle(now(), event);
                self.carry_out(effects)?;
                watch(self.machine);
            }
            if self.machine.is_finished() {
                break;
            }
            let wait = self
                .machine
                .wake_at()
                .map_or(LONGEST_SLEEP, |at| at.since(now()).min(LONGEST_SLEEP));
            event = tokio::select! {
                () = tokio::time::sleep(wait) => Some(Event::Tick),
                event = next_from(&mut self.peer) => event.or(wait.is_zero().then_some(Event::Tick)),
                input = inputs.recv() => match input {
                    Some(Input::Done(id, done)) => Some(Event::Done(id, done)),
                    Some(Input::Order(order)) => {
                        let mut effects = Effects::default();
                        let reply = order(self.machine, self.store, &mut effects);
                        self.carry_out(effects)?;
                        reply();
                        Some(Event::Tick)
                    }
                    Some(Input::WorkerCrashed) => return Err(Error::Worker),
                    Some(Input::Stop) | None => break,
                },
            };
        }
        if let Some(peer) = &mut self.peer {
            let flush = async {
                while !peer.is_flushed() {
                    peer.next::<()>().await;
                }
            };
            let _ = tokio::time::timeout(FLUSH, flush).await;
        }
        Ok(())
    }

    fn carry_out(&mut self, effects: Effects<M::Job>) -> Result<(), Error> {
        self.store.commit(&effects.writes)?;
        for effect in effects.then {
            match (effect, &mut self.peer) {
                (Effect::Run(id, job), _) => {
                    self.jobs.send((id, job)).map_err(|_| Error::Worker)?
                }
                (Effect::Send(to, frame), Some(peer)) => peer.send(to, frame),
                (Effect::Gossip(frame), Some(peer)) => peer.gossip(frame),
                (Effect::Relay, Some(peer)) => peer.judge(true),
                (Effect::Peers { members, dial }, Some(peer)) => peer.set_peers(members, dial),
                (_, None) => {}
            }
        }
        self.peer.iter_mut().for_each(|peer| peer.judge(false));
        Ok(())
    }
}
