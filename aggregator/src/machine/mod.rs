//! The aggregator's state machine: events in, effects out.
//!
//! This file takes in members' messages, and keeps the roster. `round.rs` runs a round,
//! `release.rs` holds its result for approval, and `operator.rs` carries out the operator's other orders.

mod archive;
mod merges;
mod operator;
mod release;
mod round;
mod size;
mod state;
mod stranded;
mod withdrawn;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use protocol::{
    Arrival, Digest, Effect, Effects, Event, Harness, Identity, Join, Machine, Member, MemberId,
    Message, NetworkId, Replica, Roster, SteadyClock, StoreError, Stored, Time, Verified, Version,
    Via,
};

use archive::Archive;
pub use merges::Versions;
pub use operator::{OrderError, Overview};
use round::{Release, Round};
pub use state::Amendment;
use state::State;
use stranded::Stranded;

use crate::Settings;

/// How long a member's word that it holds something newer keeps the aggregator from signing.
const CATCH_UP: Duration = Duration::from_secs(60);

type Out = Effects<Infallible>;

pub struct Aggregator {
    identity: Identity,
    settings: Settings,
    replica: Replica,
    state: State,
    archive: Archive,
    round: Option<Round>,
    /// The last release that was vetoed, until another version or release takes its place.
    vetoed: Option<Release>,
    /// The teams that the open round asks, if it does not ask all.
    panel: BTreeSet<String>,
    /// When the last round closed, and how many rounds in a row brought nothing.
    rest: (Time, u32),
    started: Option<Time>,
    /// When each member that is not connected was last seen.
    left: BTreeMap<MemberId, Time>,
    /// The members that have said what they hold, since this start.
    heard: BTreeSet<MemberId>,
    /// When each member first said that it holds something newer. Only a store that was restored
    /// before this start can be behind, so no member is believed for longer than once.
    claims: BTreeMap<MemberId, Time>,
    stranded: Stranded,
    clock: SteadyClock,
    /// The members that hold the result of the last round.
    served: BTreeSet<MemberId>,
    finished: bool,
}

impl Aggregator {
    /// The first store of a new network.
    pub fn found(
        identity: &Identity,
        base: Harness,
        members: BTreeMap<MemberId, Member>,
    ) -> Stored {
        let (mut stored, mut out) = (Stored::default(), Out::default());
        let network = identity.id().network();
        let mut replica =
            Replica::load(identity.clone(), network, &stored).expect("an empty store is whole");
        out.save("network", &network);
        let roster = Roster { members, ..Roster::founded_by(identity.id()) };
        replica.publish(Message::Roster(Arc::new(roster)), &mut out);
        replica.publish(Message::Version(Arc::new(Version::first(base.digest()))), &mut out);
        replica.publish(Message::Base(Arc::new(base)), &mut out);
        Archive::default().keep(&replica, &mut out);
        stored.apply(out.writes);
        stored
    }

    pub fn load(
        identity: Identity,
        settings: Settings,
        stored: &Stored,
    ) -> Result<Self, StoreError> {
        let network: NetworkId =
            stored.load("network")?.ok_or(StoreError::at("network", "it is missing"))?;
        let replica = Replica::load(identity.clone(), network, stored)?;
        if replica.roster().is_none() || replica.version().is_none() {
            return Err(StoreError::at("record", "the roster or the version is missing"));
        }
        let (round, vetoed) = Release::load(stored)?;
        Ok(Self {
            identity,
            settings,
            replica,
            state: State::load(stored, network)?,
            archive: Archive::load(stored, network)?,
            round,
            vetoed,
            panel: BTreeSet::new(),
            rest: (Time::default(), 0),
            started: None,
            left: BTreeMap::new(),
            heard: BTreeSet::new(),
            claims: BTreeMap::new(),
            stranded: Stranded::default(),
            clock: SteadyClock::default(),
            served: BTreeSet::new(),
            finished: false,
        })
    }

    pub fn replica(&self) -> &Replica {
        &self.replica
    }

    /// Writes on the review board.
    pub fn remark(
        &mut self,
        about: protocol::AdaptationId,
        remark: &protocol::Remark,
        out: &mut Out,
    ) -> bool {
        self.replica.remark(about, remark, out)
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.replica.roster().expect("`load` checked that there is a roster").shared()
    }

    pub fn version(&self) -> Arc<Version> {
        self.replica.version().expect("`load` checked that there is a version").shared()
    }

    /// The latest round that a member answered with an offer, empty or not, and when it last sent one.
    pub fn last_offer(&self, member: MemberId) -> Option<(u64, Option<Time>)> {
        self.state.last_offers.get(&member).map(|last| (last.round, last.time))
    }

    /// Whether this key is the one that the roster names. An old backup may hold a retired one.
    pub fn holds_current_key(&self) -> bool {
        self.roster().aggregator() == self.identity.id()
    }

    /// Teams with an open invite, that have not joined.
    fn invited(&self, now: Time) -> BTreeSet<&str> {
        let open =
            self.state.invites.values().filter(|invite| invite.expires > self.clock.date(now));
        let mut teams: BTreeSet<_> = open.map(|invite| invite.team.as_str()).collect();
        for member in self.roster().members.values() {
            teams.remove(member.team.as_str());
        }
        teams
    }

    fn quorum(&self, now: Time) -> usize {
        let majority = || (self.roster().members.len() + self.invited(now).len()) / 2 + 1;
        self.settings.quorum.unwrap_or_else(majority)
    }

    fn is_starting(&self, now: Time) -> bool {
        self.started.is_none_or(|started| now.since(started) < self.settings.grace)
    }

    /// Whether a member is connected, or was so lately that it may be on its way back.
    fn is_expected(&self, now: Time, member: MemberId) -> bool {
        self.replica.is_connected(member)
            || self
                .left
                .get(&member)
                .map_or(self.is_starting(now), |left| now.since(*left) < self.settings.grace)
    }

    fn may_be_behind(&self, now: Time) -> bool {
        let is_believed = |since: &Time| now.since(*since) <= CATCH_UP;
        let mut ahead = self.replica.ahead().filter(|member| !self.is_stranded(*member));
        ahead.any(|member| self.claims.get(&member).is_none_or(is_believed))
    }

    /// Whether it is safe to sign. This store may be a backup, and a member may hold a later version.
    fn is_caught_up(&self, now: Time) -> bool {
        let roster = self.roster();
        let silent = |member: &MemberId| !self.heard.contains(member);
        let enough = roster.members.keys().filter(|m| !silent(m)).count()
            >= self.quorum(now).min(roster.members.len());
        enough
            && !(self.is_starting(now) && roster.members.keys().any(silent))
            && !self.may_be_behind(now)
            && self.replica.base().is_some()
            && self.holds_current_key()
    }

    fn may_sign(&self, now: Time) -> bool {
        self.started.is_some() && self.is_caught_up(now) && self.replica.fork().is_none()
    }

    fn publish_roster(&mut self, change: impl FnOnce(&mut Roster), out: &mut Out) {
        let before = self.roster();
        let mut roster = Roster { serial: before.serial + 1, ..(*before).clone() };
        change(&mut roster);
        self.replica.publish(Message::Roster(Arc::new(roster)), out);
        for &gone in
            before.members.keys().filter(|member| !self.roster().has(**member)).collect::<Vec<_>>()
        {
            self.state.forget(gone, out);
            self.left.remove(&gone);
            self.heard.remove(&gone);
            // What a revoked member offered or reported must not reach a version.
            self.abandon_round(out);
        }
        self.name_peers(out);
    }

    fn name_peers(&self, out: &mut Out) {
        let members = self.roster().members.keys().copied().collect();
        out.then.push(Effect::Peers { members, dial: Vec::new() });
    }

    fn join(&mut self, now: Time, record: &Verified<Message>, join: &Join, out: &mut Out) {
        let (id, roster) = (record.signer(), self.roster());
        // A restored roster may be out of date: changing it, or refusing by it, has to wait.
        let unsure = self.may_be_behind(now);
        let invite = self.state.invites.get(&Digest::of(&join.secret.0));
        let team = match (roster.members.get(&id), invite) {
            (Some(member), _) if member.address == join.address || !self.is_caught_up(now) => None,
            (Some(member), _) => Some(member.team.clone()),
            _ if unsure => None,
            (None, Some(invite))
                if invite.expires > self.clock.date(now)
                    && roster.members.len() < Roster::MAX_MEMBERS =>
            {
                Some(invite.team.clone())
            }
            _ => {
                let why =
                    "the invite has expired or was used by another key, or this node was revoked";
                let refusal = self.replica.sign(Message::Refusal(record.digest(), why.into()));
                return self.replica.send(id, &refusal, out);
            }
        };
        if let Some(team) = team {
            tracing::info!(%team, member = id.short(), "a team joined the network");
            self.state.invites.remove(&Digest::of(&join.secret.0));
            self.state.save(out);
            self.rest.1 = 0;
            let enrol = |roster: &mut Roster| {
                // A team has one node, so a new invite for it replaces a lost key.
                roster.members.retain(|_, member| member.team != team);
                roster
                    .members
                    .insert(id, Member { team: team.clone(), address: join.address.clone() });
            };
            self.publish_roster(enrol, out);
        }
        self.replica.introduce(id, out);
    }

    fn receive(
        &mut self,
        now: Time,
        from: MemberId,
        via: Via,
        record: &Verified<Message>,
        out: &mut Out,
    ) {
        match &**record {
            Message::Join(join) => self.join(now, record, join, out),
            Message::Offer(_) if via == Via::Gossip => out.then.push(Effect::Relay),
            // Only from its author, who sends one at a time: that keeps the sequence in order.
            Message::Offer(_) if from == record.signer() => {
                let is_decided =
                    |offer| self.replica.summaries().any(|summary| summary.offers.contains(&offer));
                if self.state.take_offer(self.clock.date(now), record, is_decided, out) {
                    let receipt = self.replica.sign(Message::Receipt(record.digest()));
                    self.replica.send(from, &receipt, out);
                }
            }
            Message::Report(_) | Message::WaveReport(_) => {
                let roster = self.roster();
                if let Some((round, team)) = self.round.as_mut().zip(roster.team(from)) {
                    round.take_report(team, record);
                }
            }
            Message::Profile(profile) => {
                if self.state.profiles.insert(from, *profile) != Some(*profile) {
                    self.state.save(out);
                }
                self.send_withdrawn(&[from], out);
            }
            Message::Withdrawn(theirs) => self.recall_withdrawn(theirs, out),
            Message::Version(_) | Message::Summary(_) => self.note_stranded(from, record, out),
            Message::Hello(hello) => {
                self.heard.insert(from);
                let version = self.version();
                if hello.summaries.last() == Some(&self.replica.last_round())
                    && hello.version.is_some_and(|(number, _)| number == version.number)
                    && hello.base == Some(version.base)
                {
                    self.served.insert(from);
                }
            }
            _ => {}
        }
    }

    /// A member held a later record than this store: the open round began on stale ground.
    fn caught_up(&mut self, out: &mut Out) {
        tracing::warn!(
            version = self.version().number,
            "caught up from a member, which held a later record than this store"
        );
        self.abandon_round(out);
        let decided: Vec<_> =
            self.replica.summaries().flat_map(|summary| summary.offers.clone()).collect();
        self.state.discharge(&decided, out);
        self.archive.keep(&self.replica, out);
        self.name_peers(out);
    }
}

impl Machine for Aggregator {
    type Job = Infallible;
    type Done = Infallible;

    fn handle(&mut self, now: Time, event: Event<Infallible>) -> Out {
        let (now, mut out) = (self.clock.read(now), Out::default());
        if self.started.is_none() {
            self.started = Some(now);
            // A time that is yet to come was read from a wrong clock.
            self.state.last_opened = self.state.last_opened.map(|opened| opened.min(now));
            self.name_peers(&mut out);
        }
        match event {
            Event::Tick => drop(self.replica.tick(now, &mut out)),
            Event::Connected(peer) => self.replica.connected(now, peer, &mut out),
            Event::Disconnected(peer) => {
                self.replica.disconnected(peer);
                self.left.extend(self.roster().has(peer).then_some((peer, now)));
            }
            Event::Received { from, via, frame } => match self
                .replica
                .receive(now, from, via, &frame, &mut out)
            {
                Some(Arrival::News) => {
                    // It has proved its word, and a large record may take a while.
                    self.claims.remove(&from);
                    self.caught_up(&mut out)
                }
                Some(Arrival::Message(record)) => self.receive(now, from, via, &record, &mut out),
                None => return out,
            },
            Event::Done(_, never) => match never {},
        }
        for member in self.replica.ahead() {
            self.claims.entry(member).or_insert(now);
        }
        let may_sign = self.may_sign(now);
        if may_sign {
            self.sign_orders(now, &mut out);
        }
        self.advance(now, may_sign, &mut out);
        let waits_for =
            |member: &MemberId| !self.served.contains(member) && self.is_expected(now, *member);
        let lingered =
            now.since(self.rest.0.max(self.started.unwrap_or(now))) > 6 * self.settings.grace;
        self.finished =
            self.has_run_its_rounds() && (lingered || !self.roster().members.keys().any(waits_for));
        out
    }

    fn wake_at(&self) -> Option<Time> {
        let hello = self.replica.wake_at();
        let deadline = self.round.as_ref().and_then(Round::deadline);
        Some(self.clock.date(deadline.map_or(hello, |deadline| deadline.min(hello))))
    }

    fn is_finished(&self) -> bool {
        self.finished
    }
}
