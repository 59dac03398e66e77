//! The virtual network: which members are linked, and what becomes of a frame between them.

use std::collections::BTreeSet;

use bytes::Bytes;
use protocol::{Event, Via};
use rand::RngExt;

use super::{Happening, LATENCY, SECOND, World};
use crate::Error;

const GOSSIP_REMEMBERED: usize = 256;

impl World {
    pub(super) fn is_linked(&self, a: usize, b: usize) -> bool {
        self.links.contains(&(a.min(b), a.max(b)))
    }

    /// Gossipsub delivers a message once.
    pub(super) fn is_news(&mut self, member: usize, via: Via, frame: &Bytes) -> bool {
        let seen = &mut self.members[member].gossiped;
        if via == Via::Gossip {
            if seen.contains(frame) {
                return false;
            }
            seen.push_front(frame.clone());
            seen.truncate(GOSSIP_REMEMBERED);
        }
        true
    }

    pub(super) fn weather(&mut self) -> Result<(), Error> {
        let chance = self.active_faults().partition;
        if self.clock >= self.healed_at {
            let split = self.random.random_bool(chance);
            self.members
                .iter_mut()
                .for_each(|member| member.side = split && self.random.random_bool(0.5));
            self.healed_at =
                if split { self.clock + self.random.random_range(SECOND..60 * SECOND) } else { 0 };
        }
        self.plan(SECOND, 0, Happening::Weather);
        self.connect()
    }

    /// The members that a member's gossip goes to.
    pub(super) fn hearers(&self, member: usize) -> Vec<usize> {
        let own = &self.members[member];
        own.neighbours.iter().copied().filter(|other| own.members.contains(other)).collect()
    }

    /// Makes the links that members dial and that are possible, and breaks those that no longer are.
    fn connect(&mut self) -> Result<(), Error> {
        let wanted = self
            .members
            .iter()
            .enumerate()
            .flat_map(|(a, member)| member.dials.iter().map(move |&b| (a.min(b), a.max(b))));
        self.review(wanted.chain(self.links.iter().copied()).collect())
    }

    /// The same, for the links of one member.
    pub(super) fn connect_one(&mut self, member: usize) -> Result<(), Error> {
        let dialling =
            (0..self.members.len()).filter(|&other| self.members[other].dials.contains(&member));
        let own = &self.members[member];
        let others =
            dialling.chain(own.dials.iter().copied()).chain(own.neighbours.iter().copied());
        self.review(others.map(|other| (member.min(other), member.max(other))).collect())
    }

    fn review(&mut self, links: BTreeSet<(usize, usize)>) -> Result<(), Error> {
        let can_link = |world: &Self, (a, b): (usize, usize)| {
            let (a, b) = (&world.members[a], &world.members[b]);
            a.process.is_some() && b.process.is_some() && a.side == b.side
        };
        for link @ (a, b) in links {
            let event = match can_link(self, link) {
                true if self.links.insert(link) => Event::Connected,
                false if self.links.remove(&link) => Event::Disconnected,
                _ => continue,
            };
            for (one, other) in [(a, b), (b, a)] {
                let neighbours = &mut self.members[one].neighbours;
                if self.links.contains(&link) {
                    neighbours.insert(other)
                } else {
                    neighbours.remove(&other)
                };
            }
            self.deliver(a, event(self.ids[b]))?;
            self.deliver(b, event(self.ids[a]))?;
        }
        Ok(())
    }

    pub(super) fn transmit(&mut self, from: usize, to: usize, via: Via, frame: &Bytes) {
        let faults = self.active_faults();
        let bytes = if self.is_linked(from, to) { frame.len() as u64 } else { 0 };
        [from, to].into_iter().for_each(|end| self.trace.traffic[end] += bytes);
        if self.is_linked(from, to) && !self.random.random_bool(faults.loss) {
            for _ in 0..1 + u8::from(self.random.random_bool(faults.duplication)) {
                let delay = LATENCY + self.random.random_range(0..=faults.delay.as_millis() as u64);
                self.plan(delay, to, Happening::Frame { from, via, frame: frame.clone() });
            }
        }
    }
}
