//! Keeping in touch: joining, hearing from the other members, and repeating what went unanswered.

use std::time::Duration;

use protocol::{Arrival, Effect, Event, Join, Message, Verified, Via, Withdrawn};

use super::{Link, MAX_OUTBOX, Serving, WITHDRAWN};
use crate::machine::{Done, Out};

const CONTACT_GRAIN: Duration = Duration::from_secs(60);
const PEERS_DIALLED: usize = 4;

impl Serving<'_> {
    pub fn take_event(&mut self, event: Event<Done>, out: &mut Out) {
        let (now, aggregator, link) = (self.installed.now, self.link.aggregator(), &mut *self.link);
        let (starting, roster) =
            (link.silent_since.is_none(), link.replica.roster().map(Verified::digest));
        link.silent_since.get_or_insert(now);
        match event {
            Event::Tick if link.replica.tick(now, out) => self.repeat_unanswered(false, out),
            Event::Connected(peer) => {
                link.replica.connected(now, peer, out);
                if peer == aggregator {
                    link.answered = None;
                    self.repeat_unanswered(true, out);
                }
            }
            Event::Disconnected(peer) => link.replica.disconnected(peer),
            Event::Received { from, via, frame } => {
                let arrival = link.replica.receive(now, from, via, &frame, out);
                if from == aggregator && arrival.is_some() {
                    link.silent_since = Some(now);
                    let date = self.installed.date();
                    if link
                        .member
                        .contact
                        .is_none_or(|last| date < last || date.since(last) >= CONTACT_GRAIN)
                    {
                        (link.member.contact, link.changed) = (Some(date), true);
                    }
                }
                if let Some(Arrival::Message(record)) = arrival {
                    link.receive(via, record, out);
                }
            }
            Event::Tick | Event::Done(..) => {}
        }
        if starting || self.link.replica.roster().map(Verified::digest) != roster {
            self.link.name_peers(out);
        }
    }

    /// Sends again whatever the aggregator has not acted on.
    fn repeat_unanswered(&mut self, just_connected: bool, out: &mut Out) {
        let (away, aggregator, link) =
            (self.is_aggregator_away(), self.link.aggregator(), &mut *self.link);
        let listed =
            link.replica.roster().and_then(|roster| roster.members.get(&link.replica.me()));
        // A revoked node is not sent the roster that drops it. It finds out by asking.
        if just_connected
            || away
            || listed.is_none_or(|listed| listed.address != self.settings.address)
        {
            let join = Join { secret: link.member.secret, address: self.settings.address.clone() };
            link.join = Some(link.tell_aggregator(Message::Join(join), out).digest());
        }
        // An offer is of little use to the aggregator without the profile.
        if just_connected || !link.outbox.is_empty() || link.replica.version().is_none() {
            link.profile = None;
        }
        let report = link.answering.as_ref().and_then(|answering| answering.report(&link.replica));
        let sums =
            link.waves.report.as_ref().filter(|_| link.waves.is_open(link.replica.last_round()));
        let unanswered = link.outbox.values().next().into_iter().chain(sums).chain(report);
        for record in unanswered.cloned().collect::<Vec<_>>() {
            link.replica.send(aggregator, &record, out);
        }
        if away {
            // Not the aggregator, which may just be back: it takes offers in order, one at a time.
            let peers = link.replica.neighbours().map(|(peer, _)| peer);
            for peer in Vec::from_iter(peers.filter(|peer| *peer != aggregator)) {
                link.outbox.values().for_each(|offer| link.replica.send(peer, offer, out));
            }
        }
    }
}

impl Link {
    fn name_peers(&mut self, out: &mut Out) {
        let (aggregator, me) = (self.aggregator(), self.replica.me());
        let (mut members, mut dial) =
            (vec![aggregator], vec![(aggregator, self.member.address.clone())]);
        if let Some(roster) = self.replica.roster() {
            members.extend(roster.members.keys().filter(|id| **id != me));
            // The next few that listen, around the ring of keys: every node gets some, none gets all.
            let ring = roster.members.range(me..).chain(roster.members.range(..me));
            let others = ring.filter(|(id, _)| **id != me);
            let listening = others.filter_map(|(id, member)| Some((*id, member.address.clone()?)));
            dial.extend(listening.take(PEERS_DIALLED));
            self.overheard.retain(|peer, _| roster.has(*peer));
        }
        out.then.push(Effect::Peers { members, dial });
    }

    fn receive(&mut self, via: Via, record: Verified<Message>, out: &mut Out) {
        match &*record {
            Message::Refusal(join, why)
                if record.signer() == self.aggregator() && Some(*join) == self.join =>
            {
                self.refusal = Some(format!(
                    "the aggregator refused this node: {why}; ask its operator for a new invite"
                ));
            }
            Message::Receipt(digest) => {
                if let Some(first) =
                    self.outbox.first_entry().filter(|first| first.get().digest() == *digest)
                {
                    out.delete(format!("outbox/{:020}", first.remove_entry().0));
                    if let Some(next) = self.outbox.values().next() {
                        self.replica.send(record.signer(), next, out);
                    }
                }
            }
            Message::Withdrawn(new) => {
                let rank = |list: &Withdrawn| (list.version, list.adaptations.len());
                let is_newer = |held: &Verified<Message>| {
                    held.signer() != record.signer()
                        || matches!(&**held, Message::Withdrawn(held) if rank(held) < rank(new))
                };
                if self.withdrawn.as_ref().is_none_or(is_newer) {
                    out.put(WITHDRAWN, record.bytes().clone());
                    self.withdrawn = Some(record.clone());
                }
            }
            Message::Offer(offer) => {
                out.then.extend((via == Via::Gossip).then_some(Effect::Relay));
                if !offer.bundles.is_empty() && record.signer() != self.replica.me() {
                    let offers = self.overheard.entry(record.signer()).or_default();
                    offers.entry(offer.sequence).or_insert((record.clone(), false));
                    if offers.len() > MAX_OUTBOX {
                        offers.pop_first();
                    }
                }
            }
            _ => {}
        }
    }
}
