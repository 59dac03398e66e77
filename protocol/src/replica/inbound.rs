//! What a replica does with a frame: charge for it, verify it, and see who may say it.

use std::time::Duration;

use bytes::Bytes;

use super::{Arrival, Neighbour, Replica};
use crate::{
    Effect, Effects, Hello, MAX_FRAME, MemberId, Message, Offer, Rejection, Time, Verified, Via,
    codec,
    transfers::{Frame, MAX_WHOLE, Step},
};

/// Dearer, because answering takes more work than asking, or the sender is unknown.
const HELLO_COST: u64 = 40;
const STRANGER_COST: u64 = 200;
/// Long enough for a version to arrive. One of a retired key proves no fork, so the wait must end.
const DOUBT: Duration = Duration::from_secs(10);

impl Replica {
    pub fn receive<J>(
        &mut self,
        now: Time,
        from: MemberId,
        via: Via,
        frame: &Bytes,
        out: &mut Effects<J>,
    ) -> Option<Arrival> {
        let outcome = self.open(now, from, via, frame, out);
        outcome.unwrap_or_else(|why| {
            self.refused += 1;
            tracing::debug!(from = from.short(), %why, "refused a frame");
            None
        })
    }

    fn charge(&mut self, now: Time, from: MemberId, cost: u64) -> Result<(), Rejection> {
        self.neighbours.get_mut(&from).ok_or(Rejection::Unauthorised)?.allowance.spend(now, cost)
    }

    fn open<J>(
        &mut self,
        now: Time,
        from: MemberId,
        via: Via,
        frame: &Bytes,
        out: &mut Effects<J>,
    ) -> Result<Option<Arrival>, Rejection> {
        if frame.len() > MAX_FRAME {
            return Err(Rejection::IllFormed);
        }
        let member = self.is_member(from);
        let weight = 1 + (frame.len() / MAX_WHOLE) as u64;
        self.charge(now, from, if member { weight } else { STRANGER_COST })?;
        let bytes = match codec::decode(frame)? {
            Frame::Record(bytes) => bytes,
            _ if via == Via::Gossip => return Err(Rejection::IllFormed),
            // A stranger may bring a large roster, which proves itself. It is served nothing.
            Frame::Want { .. } if !member => return Err(Rejection::Unauthorised),
            Frame::Have { length, .. } if !member && length as usize > 8 * MAX_FRAME => {
                return Err(Rejection::Unauthorised);
            }
            frame => match self.transfers.receive(now, from, frame) {
                Step::Deliver(bytes) => bytes,
                Step::Nothing => return Ok(None),
                Step::Reply(reply) => {
                    out.then.push(Effect::Send(from, reply.encode()));
                    return Ok(None);
                }
            },
        };
        if self.records.holds(&bytes) {
            return Ok(None);
        }
        self.charge(now, from, (bytes.len() / MAX_FRAME) as u64 * 16)?;
        self.dispatch(
            now,
            from,
            via,
            Verified::verify_among(bytes, self.network, &self.decoded)?,
            out,
        )
    }

    fn dispatch<J>(
        &mut self,
        now: Time,
        from: MemberId,
        via: Via,
        record: Verified<Message>,
        out: &mut Effects<J>,
    ) -> Result<Option<Arrival>, Rejection> {
        let signer = record.signer();
        let first_hand = via == Via::Direct && signer == from;
        let is_node = self.roster().is_some_and(|roster| roster.team(signer).is_some());
        let allowed = match &*record {
            Message::Join(_) | Message::Refusal(..) => first_hand,
            Message::Receipt(_) => first_hand && Some(signer) == self.records.aggregator(),
            Message::Withdrawn(_) => {
                self.is_member(from) && Some(signer) == self.records.aggregator()
            }
            Message::Report(_) | Message::WaveReport(_) | Message::Profile(_) => {
                first_hand && is_node
            }
            Message::Offer(_) => {
                self.is_member(from) && is_node && record.bytes().len() <= Offer::MAX_BYTES
            }
            Message::Board(..) if self.is_member(from) && self.is_member(signer) => {
                self.charge(now, from, HELLO_COST)?;
                if self.posts.take(&record, out) && via == Via::Gossip {
                    out.then.push(Effect::Relay);
                }
                return Ok(None);
            }
            Message::Board(..) => false,
            Message::Hello(hello) if first_hand && self.is_member(from) => {
                self.charge(now, from, HELLO_COST)?;
                self.answer(now, from, hello, out);
                true
            }
            Message::Hello(_) => false,
            // It replaces nothing, but shows the aggregator a number that the new key must pass.
            Message::Version(_) | Message::Summary(_)
                if self.roster().is_some_and(|roster| roster.has_retired(signer)) =>
            {
                self.is_member(from) && Some(self.me()) == self.records.aggregator()
            }
            Message::Roster(_) => return self.take_news(from, via, &record, out),
            _ if self.is_member(from) => return self.take_news(from, via, &record, out),
            _ => false,
        };
        allowed.then_some(Some(Arrival::Message(record))).ok_or(Rejection::Unauthorised)
    }

    fn take_news<J>(
        &mut self,
        from: MemberId,
        via: Via,
        record: &Verified<Message>,
        out: &mut Effects<J>,
    ) -> Result<Option<Arrival>, Rejection> {
        if !self.records.admit(record, self.network, out)? {
            return Ok(None);
        }
        match via {
            Via::Gossip => out.then.push(Effect::Relay),
            Via::Direct if record.bytes().len() > MAX_WHOLE => {
                self.announce(record, Some(from), out)
            }
            Via::Direct => {}
        }
        let lacks_base = matches!(&**record, Message::Version(_)) && self.base().is_none();
        if lacks_base || matches!(&**record, Message::Roster(_)) {
            self.greet(from, out);
        }
        Ok(Some(Arrival::News))
    }

    /// Whether to keep the newest version from a member whose older one is of another history.
    ///
    /// A hello proves nothing, so the member is asked for that version, by a hello with the hash that
    /// is known here for its number. If no fork has come to light after [`DOUBT`], it is served.
    fn doubts<J>(
        &mut self,
        now: Time,
        peer: MemberId,
        theirs: &Hello,
        out: &mut Effects<J>,
    ) -> bool {
        let known = theirs.version.and_then(|version| self.records.instead_of(version));
        let Some(Neighbour { doubted_since, .. }) = self.neighbours.get_mut(&peer) else {
            return false;
        };
        *doubted_since = known.map(|_| doubted_since.map_or(now, |since| since.min(now)));
        let is_open = doubted_since.is_some_and(|since| now.since(since) < DOUBT);
        if is_open && self.fork().is_none() {
            let hello = self.sign(Message::Hello(Hello { version: known, ..self.hello() }));
            self.send(peer, &hello, out);
        }
        is_open || known.is_some() && self.fork().is_some()
    }

    /// Sends what a hello shows to be missing.
    fn answer<J>(&mut self, now: Time, to: MemberId, theirs: &Hello, out: &mut Effects<J>) {
        let is_served = !self.doubts(now, to, theirs, out);
        let posts = self.posts.missing(theirs, |member| self.is_member(member));
        let needs_call = self.needs_call(to);
        let Self { records, transfers, .. } = self;
        let own = records.hello();
        let mut frames = Vec::new();
        if theirs.roster < own.roster {
            frames.extend(records.roster.as_ref().map(|roster| transfers.wrap(roster)));
        }
        if is_served && let Some((_, version)) = &records.version {
            if theirs.version == own.version {
                let base = records
                    .base
                    .as_ref()
                    .filter(|(d, _)| *d == version.base && theirs.base != own.base);
                frames.extend(base.map(|(_, base)| transfers.wrap(base)));
            } else if theirs.version.is_none_or(|(number, _)| number <= version.number) {
                frames.push(transfers.wrap(version));
            }
        }
        if is_served && let Some(fork) = &records.fork {
            frames.push(transfers.wrap(&fork.rival));
            frames.extend(records.version.as_ref().map(|(_, version)| transfers.wrap(version)));
        }
        let full = theirs.summaries.len() >= Self::SUMMARIES_KEPT;
        for (round, summary) in &records.summaries {
            if !(theirs.summaries.contains(round) || full && Some(round) < theirs.summaries.first())
            {
                frames.extend(records.estimates.get(round).map(|record| transfers.wrap(record)));
                frames.push(transfers.wrap(summary));
            }
        }
        if theirs.call < own.call && needs_call {
            frames.extend(records.call.as_ref().map(|call| transfers.wrap(call)));
        }
        frames.extend(posts.iter().map(|post| transfers.wrap(post)));
        out.then.extend(frames.iter().map(|frame| Effect::Send(to, frame.encode())));
        if let Some(neighbour) = self.neighbours.get_mut(&to) {
            neighbour.hello = Some(theirs.clone());
        }
    }
}

#[cfg(test)]
mod tests;
