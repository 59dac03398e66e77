//! A node in a network: joining, keeping in touch, and deciding what to do next.

use std::{collections::BTreeMap, time::Duration};

use protocol::{
    Arrival, Digest, Effect, Event, Identity, Join, MemberId, Message, Replica, StoreError, Stored,
    Time, Verified, Via,
};

use super::{Goal, Membership, Node, Out, answer::Answering, lab::Halt};
use crate::Done;

/// With this many offers unacknowledged, the node makes no more.
pub(super) const MAX_OUTBOX: usize = 8;
/// `--once` waits this long for another trial before it exits.
const LINGER: Duration = Duration::from_secs(4);
const CONTACT_GRAIN: Duration = Duration::from_secs(60);

pub(super) struct Link {
    pub replica: Replica,
    /// Offers without a receipt, by sequence. Only the first is sent to the aggregator.
    pub outbox: BTreeMap<u64, Verified<Message>>,
    /// Each peer's latest offers, with whether they were tried here.
    pub overheard: BTreeMap<MemberId, BTreeMap<u64, (Verified<Message>, bool)>>,
    pub answering: Option<Answering>,
    join: Option<Digest>,
    /// What the aggregator was last told of this node, and in which round.
    profile: Option<(u64, protocol::Profile)>,
    /// Since when the aggregator has been silent.
    silent_since: Option<Time>,
    /// When the node last evolved without the aggregator.
    pub evolved_alone: Option<Time>,
    idle_since: Option<Time>,
    /// The round and meter limit under which a check last failed. It is not tried again under those.
    pub check_failed: Option<(u64, u64)>,
}

impl Link {
    pub fn load(
        identity: Identity,
        member: &Membership,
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
        let (overheard, answering, join, silent_since, evolved_alone, idle_since, check_failed) =
            Default::default();
        let replica = Replica::load(identity, member.network, stored)?;
        Ok(Self {
            replica,
            outbox,
            overheard,
            answering,
            join,
            profile: None,
            silent_since,
            evolved_alone,
            idle_since,
            check_failed,
        })
    }
}

impl Node {
    /// The aggregator's key: the roster's, or before there is one, the invite's.
    pub fn aggregator(&self) -> Option<MemberId> {
        let named = self.replica()?.roster().map(|roster| roster.aggregator());
        named.or(self.membership().map(|member| member.aggregator))
    }

    pub(super) fn is_aggregator_away(&self) -> bool {
        let silent_since = self.link.as_ref().and_then(|link| link.silent_since);
        silent_since.is_some_and(|since| self.now.since(since) >= self.settings.patience)
    }

    pub(super) fn take_network_event(&mut self, event: Event<Done>, out: &mut Out) {
        let (now, aggregator) = (self.now, self.aggregator());
        let Some(link) =
            self.link.as_mut().filter(|_| matches!(self.settings.goal, Goal::Serve { .. }))
        else {
            return;
        };
        let (starting, roster) =
            (link.silent_since.is_none(), link.replica.roster().map(Verified::digest));
        link.silent_since.get_or_insert(now);
        match event {
            Event::Tick if link.replica.tick(now, out) => self.repeat_unanswered(false, out),
            Event::Connected(peer) => {
                link.replica.connected(now, peer, out);
                if Some(peer) == aggregator {
                    self.repeat_unanswered(true, out);
                }
            }
            Event::Disconnected(peer) => link.replica.disconnected(peer),
            Event::Received { from, via, frame } => {
                let arrival = link.replica.receive(now, from, via, &frame, out);
                if Some(from) == aggregator && arrival.is_some() {
                    link.silent_since = Some(now);
                    self.note_contact();
                }
                if let Some(Arrival::Message(record)) = arrival {
                    self.receive(via, record, out);
                }
            }
            Event::Tick | Event::Done(..) => {}
        }
        if starting
            || self.replica().and_then(|replica| replica.roster().map(Verified::digest)) != roster
        {
            self.name_peers(out);
        }
    }

    fn note_contact(&mut self) {
        if let Some(member) = &mut self.state.membership
            && member.contact.is_none_or(|contact| self.now.since(contact) >= CONTACT_GRAIN)
        {
            (member.contact, self.changed) = (Some(self.now), true);
        }
    }

    fn name_peers(&mut self, out: &mut Out) {
        let (Some(aggregator), Some(member), Some(link)) =
            (self.aggregator(), &self.state.membership, &mut self.link)
        else {
            return;
        };
        let (mut members, mut dial) =
            (vec![aggregator], vec![(aggregator, member.address.clone())]);
        if let Some(roster) = link.replica.roster() {
            let me = link.replica.me();
            members.extend(roster.members.keys().filter(|id| **id != me));
            // The next few that listen, around the ring of keys: every node gets some, none gets all.
            let ring = roster
                .members
                .range(me..)
                .chain(roster.members.range(..me))
                .filter(|(id, _)| **id != me);
            dial.extend(
                ring.filter_map(|(id, member)| Some((*id, member.address.clone()?))).take(4),
            );
            link.overheard.retain(|peer, _| roster.has(*peer));
        }
        out.then.push(Effect::Peers { members, dial });
    }

    /// Tells the aggregator what this node can do in a round, unless it knows.
    pub(super) fn send_profile(&mut self, out: &mut Out) {
        let (profile, aggregator) = (self.profile(), self.aggregator());
        let Some((link, aggregator)) = self.link.as_mut().zip(aggregator) else { return };
        let round = link.replica.call().map_or(0, |call| call.round);
        if link.profile.replace((round, profile)) != Some((round, profile)) {
            let profile = link.replica.sign(Message::Profile(profile));
            link.replica.send(aggregator, &profile, out);
        }
    }

    /// Sends again whatever the aggregator has not acted on.
    fn repeat_unanswered(&mut self, just_connected: bool, out: &mut Out) {
        let away = self.is_aggregator_away();
        // An offer is of little use to the aggregator without it.
        let has_offers = self.link.as_ref().is_some_and(|link| !link.outbox.is_empty());
        let (Some(aggregator), Some(member), Some(link)) =
            (self.aggregator(), &self.state.membership, &mut self.link)
        else {
            return;
        };
        let listed =
            link.replica.roster().and_then(|roster| roster.members.get(&link.replica.me()));
        // A revoked node is not sent the roster that drops it. It finds out by asking.
        if just_connected
            || away
            || listed.is_none_or(|listed| listed.address != self.settings.address)
        {
            let join = link.replica.sign(Message::Join(Join {
                secret: member.secret,
                address: self.settings.address.clone(),
            }));
            link.join = Some(join.digest());
            link.replica.send(aggregator, &join, out);
        }
        if just_connected || has_offers || link.replica.version().is_none() {
            link.profile = None;
        }
        let report = link.answering.as_ref().and_then(|answering| answering.report(&link.replica));
        let sums =
            self.waves.report.as_ref().filter(|_| self.waves.is_open(link.replica.last_round()));
        let unanswered = link.outbox.values().next().into_iter().chain(sums).chain(report);
        for record in unanswered.cloned().collect::<Vec<_>>() {
            link.replica.send(aggregator, &record, out);
        }
        if away {
            // Not the aggregator, which may just be back: it takes offers in order, one at a time.
            let peers = link.replica.neighbours().map(|(peer, _)| peer);
            let peers: Vec<_> = peers.filter(|peer| *peer != aggregator).collect();
            for (peer, offer) in
                peers.iter().flat_map(|peer| link.outbox.values().map(move |offer| (peer, offer)))
            {
                link.replica.send(*peer, offer, out);
            }
        }
    }

    fn receive(&mut self, via: Via, record: Verified<Message>, out: &mut Out) {
        let aggregator = self.aggregator();
        let Some(link) = &mut self.link else { return };
        match &*record {
            Message::Refusal(join, why)
                if Some(record.signer()) == aggregator && Some(*join) == link.join =>
            {
                self.failure = Some(format!(
                    "the aggregator refused this node: {why}; ask its operator for a new invite"
                ));
            }
            Message::Receipt(digest) => {
                if let Some(first) =
                    link.outbox.first_entry().filter(|first| first.get().digest() == *digest)
                {
                    out.delete(format!("outbox/{:020}", first.remove_entry().0));
                    if let Some(next) = link.outbox.values().next() {
                        link.replica.send(record.signer(), next, out);
                    }
                }
            }
            Message::Offer(offer) => {
                out.then.extend((via == Via::Gossip).then_some(Effect::Relay));
                if !offer.bundles.is_empty() && record.signer() != link.replica.me() {
                    let offers = link.overheard.entry(record.signer()).or_default();
                    offers.entry(offer.sequence).or_insert((record.clone(), false));
                    if offers.len() > MAX_OUTBOX {
                        offers.pop_first();
                    }
                }
            }
            _ => {}
        }
    }

    /// Does what is most urgent: install, then answer a trial, then evolve.
    pub(super) fn serve(&mut self, out: &mut Out) -> Result<(), Halt> {
        let Some(link) = &mut self.link else { return Ok(()) };
        if link.replica.base().is_none()
            || link.replica.roster().is_none_or(|roster| !roster.has(link.replica.me()))
        {
            return Ok(());
        }
        let idle_since = link.idle_since.take();
        let round = link.replica.call().map_or(0, |call| call.round).max(link.replica.last_round());
        if self.state.spending.round.0 < round {
            (self.state.spending.round, self.changed) = ((round, self.lab.meter), true);
        }
        let first_meter = self.state.spending.round.1;
        self.lab.time = None;
        self.lab.limit = self.capped(first_meter.saturating_add(self.settings.budget.rollouts));
        self.send_profile(out);
        self.install(out)?;
        self.answer_wave(out)?;
        self.answer(out)?;
        if self.follows_network() && !self.has_served() {
            match self.retry_stale(out) {
                Err(Halt::Failed(problem)) => {
                    self.state.is_stale = false;
                    self.troubled(problem);
                }
                tried => tried?,
            }
            self.borrow(out)?;
            self.lab.limit =
                self.capped(first_meter.saturating_add(self.settings.plan(&self.tasks).evolving));
            self.evolve_for_round(out)?;
        }
        if let Some(link) = &mut self.link {
            link.idle_since = idle_since.filter(|_| out.writes.is_empty()).or(Some(self.now));
        }
        Ok(())
    }

    pub(super) fn has_served(&self) -> bool {
        let (Goal::Serve { rounds, once }, Some(link), Some(member)) =
            (self.settings.goal, &self.link, self.membership())
        else {
            return false;
        };
        let aggregator_has_spoken = link
            .replica
            .neighbours()
            .any(|(peer, hello)| Some(peer) == self.aggregator() && hello.is_some());
        let nothing_pending =
            link.outbox.is_empty() && aggregator_has_spoken && !link.replica.is_behind();
        rounds.is_some_and(|last| member.settled >= last)
            || once
                && nothing_pending
                && link.idle_since.is_some_and(|since| self.now.since(since) >= LINGER)
    }
}
