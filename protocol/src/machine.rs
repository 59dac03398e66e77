//! The contract between a state machine and its driver, real or simulated.

use std::{collections::BTreeMap, ops::Add, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Digest, MemberId};

/// Milliseconds since 1970 on a member's own clock. No message carries one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// A member's clock, with every step backwards taken out. Deadlines and pauses go by it, so that
/// setting a clock right cannot prolong them.
#[derive(Clone, Copy, Debug, Default)]
pub struct SteadyClock {
    last: Time,
    /// How far the member's clock has been set back, in milliseconds.
    lead: u64,
}

impl SteadyClock {
    /// The steady time at which the member's clock says `now`.
    pub fn read(&mut self, now: Time) -> Time {
        self.lead = self.lead.max(self.last.0.saturating_sub(now.0));
        self.last = Time(now.0.saturating_add(self.lead));
        self.last
    }

    /// What the member's clock says at a steady time.
    pub fn date(&self, steady: Time) -> Time {
        Time(steady.0.saturating_sub(self.lead))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Direct,
    Gossip,
}

pub enum Event<Done> {
    /// Sent once at the start, and whenever [`Machine::wake_at`] has come.
    Tick,
    Connected(MemberId),
    Disconnected(MemberId),
    /// `from` is the neighbour that the transport authenticated, not always the signer.
    Received {
        from: MemberId,
        via: Via,
        frame: Bytes,
    },
    /// The job with this id has ended.
    Done(Digest, Done),
}

pub enum Effect<Job> {
    /// Best effort: a frame may be lost, late or repeated.
    Send(MemberId, Bytes),
    Gossip(Bytes),
    /// The gossip just received was verified, and may be passed on.
    Relay,
    /// These keys may take part in gossip, and these addresses should be kept connected.
    Peers {
        members: Vec<MemberId>,
        dial: Vec<(MemberId, String)>,
    },
    /// Runs a job. Its id is a digest of its content, so it is the same after a restart.
    Run(Digest, Job),
}

/// What a machine wants done. The driver makes all of `writes` durable, as one, before any of `then`.
pub struct Effects<Job> {
    /// `None` deletes a key.
    pub writes: BTreeMap<String, Option<Bytes>>,
    pub then: Vec<Effect<Job>>,
}

impl<Job> Default for Effects<Job> {
    fn default() -> Self {
        Self { writes: BTreeMap::new(), then: Vec::new() }
    }
}

impl<Job> Effects<Job> {
    pub fn put(&mut self, key: impl Into<String>, bytes: Bytes) {
        self.writes.insert(key.into(), Some(bytes));
    }

    /// Stores a machine's own state. JSON lets a later release add fields.
    pub fn save(&mut self, key: impl Into<String>, value: &impl Serialize) {
        let json = serde_json::to_vec(value).expect("stored state has only strings as map keys");
        self.put(key, json.into());
    }

    pub fn delete(&mut self, key: impl Into<String>) {
        self.writes.insert(key.into(), None);
    }
}

/// A node or an aggregator. It touches no socket, clock or disk.
pub trait Machine {
    type Job;
    type Done;

    fn handle(&mut self, now: Time, event: Event<Self::Done>) -> Effects<Self::Job>;

    /// When it next needs a [`Event::Tick`].
    fn wake_at(&self) -> Option<Time>;

    /// Whether it has done what it was started for.
    fn is_finished(&self) -> bool;
}

#[derive(Debug, thiserror::Error)]
#[error("the store is damaged at `{key}`: {problem}")]
pub struct StoreError {
    pub key: String,
    pub problem: String,
}

impl StoreError {
    pub fn at(key: &str, problem: impl ToString) -> Self {
        Self { key: key.to_owned(), problem: problem.to_string() }
    }
}

/// All that a machine has written, from which it starts again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored(pub BTreeMap<String, Bytes>);

impl Stored {
    pub fn apply(&mut self, writes: BTreeMap<String, Option<Bytes>>) {
        for (key, value) in writes {
            match value {
                Some(value) => self.0.insert(key, value),
                None => self.0.remove(&key),
            };
        }
    }

    /// Reads what [`Effects::save`] wrote.
    pub fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        let parse = |json: &Bytes| serde_json::from_slice(json).map_err(|e| StoreError::at(key, e));
        self.0.get(key).map(parse).transpose()
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a Bytes)> {
        self.0.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix))
    }
}
