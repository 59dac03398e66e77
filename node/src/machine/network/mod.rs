//! A node in a network.
//!
//! [`Link`] is its state: the membership, the copy of the network's records, and what is on its way to
//! the aggregator. Its procedures are the methods of [`Serving`]. Begin at [`Serving::serve`], which
//! does what is most urgent: `install.rs`, then `answer_wave.rs` and `answer.rs`, then `offer.rs`.

mod answer;
mod answer_wave;
mod borrow;
mod contact;
mod install;
mod offer;
mod pause;
mod profile;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use answer::Answering;
use answer_wave::Waves;
use bytes::Bytes;
pub(crate) use offer::outgoing;
use pause::Pause;
pub(crate) use profile::longest_round;
use protocol::{
    Ask, Digest, Effects, Identity, MemberId, Message, Profile, Replica, StoreError, Stored, Time,
    Verified,
};
use serde::{Deserialize, Serialize};

use super::{
    Goal, Membership, Out, Settings, Tasks,
    evolve::{Evolving, LocalLoop},
    installed::Installed,
    measure::{Halt, Measurer},
    staleness::Staleness,
};

/// Its key in the store.
const WITHDRAWN: &str = "withdrawn";
/// With this many offers unacknowledged, the node makes no more.
const MAX_OUTBOX: usize = 8;
/// `--once` waits this long for another trial before it exits.
const LINGER: Duration = Duration::from_secs(4);

/// What the link keeps between runs, besides the membership, the records and its offers.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LinkState {
    /// Harnesses that a trial showed to be harmless here.
    tried: VecDeque<Digest>,
    offered_round: u64,
    sequence: u64,
    /// The latest trouble that the node carried on after.
    pub trouble: Option<String>,
}

impl LinkState {
    /// Takes out all that may quote a task.
    pub fn strip_tasks<J>(&mut self, out: &mut Effects<J>) {
        self.trouble = None;
        out.delete(answer_wave::KEY);
    }

    /// What was harmless on other tasks has to be tried again.
    pub fn forget_tried(&mut self) {
        self.tried.clear();
    }
}

pub(crate) struct Link {
    pub member: Membership,
    pub replica: Replica,
    state: LinkState,
    /// Whether `member` or `state` has changed since it was written.
    pub changed: bool,
    /// Why the aggregator has refused this node.
    pub refusal: Option<String>,
    pub pause: Pause,
    /// Offers without a receipt, by sequence. Only the first is sent to the aggregator.
    outbox: BTreeMap<u64, Verified<Message>>,
    /// Each peer's latest offers, with whether they were tried here.
    overheard: BTreeMap<MemberId, BTreeMap<u64, (Verified<Message>, bool)>>,
    /// The aggregator's list of what its operator has reverted.
    pub withdrawn: Option<Verified<Message>>,
    waves: Waves,
    answering: Option<Answering>,
    join: Option<Digest>,
    /// What the aggregator was last told of this node, and in which round.
    profile: Option<(u64, Profile)>,
    /// The call that was open when the node last made an offer, since the aggregator last connected.
    answered: Option<Digest>,
    /// Since when the aggregator has been silent.
    silent_since: Option<Time>,
    /// When the node last evolved without the aggregator.
    evolved_alone: Option<Time>,
    idle_since: Option<Time>,
    /// The round and meter limit under which a check last failed. It is not tried again under those.
    check_failed: Option<(u64, u64)>,
}

/// The link at work, with the parts of the node that it uses.
pub(crate) struct Serving<'a> {
    pub link: &'a mut Link,
    pub settings: &'a Settings,
    pub tasks: &'a Tasks,
    pub installed: &'a mut Installed,
    pub measurer: &'a mut Measurer,
    pub local: &'a mut LocalLoop,
    pub staleness: &'a mut Staleness,
}

impl Link {
    pub fn load(
        identity: Identity,
        member: Membership,
        state: LinkState,
        stored: &Stored,
    ) -> Result<Self, StoreError> {
        let mut outbox = BTreeMap::new();
        for (key, bytes) in stored.under("outbox/") {
            let record = Verified::verify(bytes.clone(), member.network)
                .map_err(|error| StoreError::at(key, error))?;
            if let Message::Offer(offer) = &*record {
                outbox.insert(offer.sequence, record.clone());
            }
        }
        let verify = |bytes: &Bytes| {
            Verified::verify(bytes.clone(), member.network)
                .map_err(|error| StoreError::at(WITHDRAWN, error))
        };
        Ok(Self {
            withdrawn: stored.0.get(WITHDRAWN).map(verify).transpose()?,
            replica: Replica::load(identity, member.network, stored)?,
            waves: stored.load(answer_wave::KEY)?.unwrap_or_default(),
            member,
            state,
            changed: false,
            refusal: None,
            pause: Pause::default(),
            outbox,
            overheard: BTreeMap::new(),
            answering: None,
            join: None,
            profile: None,
            answered: None,
            silent_since: None,
            evolved_alone: None,
            idle_since: None,
            check_failed: None,
        })
    }

    pub fn state(&self) -> &LinkState {
        &self.state
    }

    /// The aggregator's key: the roster's, or before there is one, the invite's.
    pub fn aggregator(&self) -> MemberId {
        self.replica.roster().map_or(self.member.aggregator, |roster| roster.aggregator())
    }

    pub fn forget_tried(&mut self) {
        self.state.forget_tried();
    }

    fn is_aggregator_away(&self, now: Time, settings: &Settings) -> bool {
        self.silent_since.is_some_and(|since| now.since(since) >= settings.patience)
    }

    /// Whether a round is open that has had this node's offer, or has come to a trial that it is in.
    pub fn is_in_round(&self, now: Time, settings: &Settings) -> bool {
        let open = self.replica.call().filter(|call| call.round > self.replica.last_round());
        let has_part = open.filter(|call| call.asks(settings.team())).is_some_and(|call| {
            self.state.offered_round >= call.round || !matches!(call.ask, Ask::Offers)
        });
        has_part && !self.is_aggregator_away(now, settings)
    }

    /// An order from the owner may let a check pass that has failed.
    pub fn note_order(&mut self) {
        self.check_failed = None;
    }

    /// With another agent, the pairs of the network's trial no longer count.
    pub fn forget_results(&mut self, out: &mut Out) {
        self.waves = Waves::default();
        out.delete(answer_wave::KEY);
    }

    /// Whether the node has done what it was started for.
    pub fn has_served(&self, goal: Goal, now: Time) -> bool {
        let Goal::Serve { rounds, once } = goal else { return false };
        let mut neighbours = self.replica.neighbours();
        let aggregator_has_spoken =
            neighbours.any(|(peer, hello)| peer == self.aggregator() && hello.is_some());
        let nothing_pending = self.outbox.is_empty()
            && aggregator_has_spoken
            && self.replica.ahead().all(|peer| peer != self.aggregator());
        rounds.is_some_and(|last| self.member.settled >= last)
            || once
                && nothing_pending
                && self.idle_since.is_some_and(|since| now.since(since) >= LINGER)
    }

    /// Signs a message, and sends it to the aggregator.
    fn tell_aggregator(&mut self, message: Message, out: &mut Out) -> Verified<Message> {
        let record = self.replica.sign(message);
        self.replica.send(self.aggregator(), &record, out);
        record
    }

    /// Whether a call is for the open round, on the version that this node has heard of.
    fn is_open(&self, call: &protocol::Call) -> bool {
        call.round > self.replica.last_round()
            && self.replica.version().is_some_and(|version| version.number == call.version)
    }

    fn troubled(&mut self, problem: String) {
        tracing::error!("{problem}");
        (self.state.trouble, self.changed) = (Some(problem), true);
    }
}

impl Serving<'_> {
    fn evolving(&mut self) -> Evolving<'_> {
        self.local.at_work(self.settings, self.tasks, self.installed, self.measurer)
    }

    fn is_aggregator_away(&self) -> bool {
        self.link.is_aggregator_away(self.installed.now, self.settings)
    }

    /// Does what is most urgent: install, then answer a trial, then evolve.
    pub fn serve(&mut self, out: &mut Out) -> Result<(), Halt> {
        let (replica, now) = (&self.link.replica, self.installed.now);
        if replica.base().is_none()
            || replica.roster().is_none_or(|roster| !roster.has(replica.me()))
        {
            return Ok(());
        }
        let round = replica.call().map_or(0, |call| call.round).max(replica.last_round());
        let (idle_since, first_meter) =
            (self.link.idle_since.take(), self.measurer.meter_before(round));
        self.measurer.results.time = None;
        self.measurer.allow(
            first_meter.saturating_add(self.settings.budget.rollouts),
            self.installed.date(),
        );
        self.send_profile(out);
        self.install(out)?;
        self.answer_again(out);
        self.answer_wave(out)?;
        self.answer(out)?;
        if self.installed.follows_network && !self.link.has_served(self.settings.goal, now) {
            match self.staleness.retry(self.settings, self.installed, self.measurer, out) {
                Err(Halt::Failed(problem)) => {
                    self.staleness.is_stale = false;
                    self.link.troubled(problem);
                }
                tried => tried?,
            }
            self.borrow(out)?;
            self.measurer.allow(
                first_meter.saturating_add(self.measurer.plan().evolving),
                self.installed.date(),
            );
            self.evolve_for_round(out)?;
        }
        self.link.idle_since = idle_since.filter(|_| out.writes.is_empty()).or(Some(now));
        Ok(())
    }
}
