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

    /// Makes the links that members dial and that are possible, and breaks those that no longer are.
    pub(super) fn connect(&mut self) -> Result<(), Error> {
        let can_link = |world: &Self, (a, b): (usize, usize)| {
            let (a, b) = (&world.members[a], &world.members[b]);
            a.process.is_some() && b.process.is_some() && a.side == b.side
        };
        let wanted = self
            .members
            .iter()
            .enumerate()
            .flat_map(|(a, member)| member.dials.iter().map(move |&b| (a.min(b), a.max(b))));
        for link @ (a, b) in wanted.chain(self.links.iter().copied()).collect::<BTreeSet<_>>() {
            let event = match can_link(self, link) {
                true if self.links.insert(link) => Event::Connected,
                false if self.links.remove(&link) => Event::Disconnected,
                _ => continue,
            };
            self.deliver(a, event(self.ids[b]))?;
            self.deliver(b, event(self.ids[a]))?;
        }
        Ok(())
    }

    pub(super) fn transmit(&mut self, from: usize, to: usize, via: Via, frame: &Bytes) {
        let faults = self.active_faults();
        if self.is_linked(from, to) && !self.random.random_bool(faults.loss) {
            for _ in 0..1 + u8::from(self.random.random_bool(faults.duplication)) {
                let delay = LATENCY + self.random.random_range(0..=faults.delay.as_millis() as u64);
                self.plan(delay, to, Happening::Frame { from, via, frame: frame.clone() });
            }
        }
    }
}
