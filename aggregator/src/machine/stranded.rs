//! Members that are left on a history which the aggregator gave up when it replaced its key.
//!
//! A member takes only a later version than its own, and answers only a later round. So the new key
//! skips the numbers that the retired one has used.

use std::{collections::BTreeMap, sync::Arc};

use protocol::{MemberId, Message, Summary, Time};

use super::{Aggregator, Out, round::Release, state::Amendment};

/// More versions or rounds than follow a backup, and too few to use up the numbers.
const MAX_SKIPPED: u64 = 1_000_000;

/// The number that each member has shown since this start. Only its first counts, so that one who has
/// got hold of a retired key cannot cut short round after round.
#[derive(Default)]
pub(super) struct Used(BTreeMap<MemberId, u64>);

#[derive(Default)]
pub(super) struct Stranded {
    pub versions: Used,
    rounds: Used,
}

impl Used {
    fn note(&mut self, member: MemberId, theirs: u64, own: u64) {
        if theirs.checked_sub(own).is_some_and(|lead| lead <= MAX_SKIPPED) {
            self.0.entry(member).or_insert(theirs);
        }
    }

    pub fn first_free(&self) -> u64 {
        self.0.values().max().map_or(0, |number| number + 1)
    }
}

fn skipped(round: u64, version: u64) -> Summary {
    let note = Some("skipped, since it follows or repeats the rounds of a retired key".into());
    Summary { round, version, note, ..Summary::default() }
}

impl Aggregator {
    /// Whether a member is ahead by numbers that are yet to be skipped. It has nothing to wait for.
    pub(super) fn is_stranded(&self, member: MemberId) -> bool {
        let Stranded { versions, rounds } = &self.stranded;
        versions.0.get(&member) >= Some(&self.version().number)
            || rounds.0.get(&member) > Some(&self.replica.last_round())
    }

    /// Takes a version or a summary that a retired key has signed.
    pub(super) fn note_stranded(&mut self, member: MemberId, record: &Message, out: &mut Out) {
        let (version, round) = (self.version().number, self.replica.last_round());
        let hello = self.replica.neighbours().find(|(peer, _)| *peer == member);
        let last = hello.and_then(|(_, hello)| hello?.summaries.last().copied());
        match record {
            Message::Version(theirs) => self.stranded.versions.note(member, theirs.number, version),
            // While this store lacks a round that a member has, that member seems to be ahead.
            Message::Summary(theirs) if theirs.round < round => {
                let summary = Arc::new(skipped(theirs.round, version));
                self.replica.publish(Message::Summary(summary), out);
            }
            Message::Summary(theirs) if theirs.round > round && Some(theirs.round) == last => {
                self.stranded.rounds.note(member, theirs.round, round);
            }
            _ => {}
        }
    }

    /// Closes an empty round after their last, and queues the same harness under a free number.
    pub(super) fn skip_stranded(&mut self, now: Time, out: &mut Out) {
        let round = self.stranded.rounds.first_free();
        if self.replica.last_round() < round {
            self.abandon_round(out);
            let summary = skipped(round, self.version().number);
            self.close(now, Release { version: None, summary, estimates: Vec::new() }, out);
            self.state.round_requested = true;
        }
        let is_used = self.version().number < self.stranded.versions.first_free();
        if is_used && self.state.amendments.is_empty() {
            self.state.amendments.push(Amendment::Resign);
        }
    }
}

#[cfg(test)]
mod tests {
    use protocol::Identity;

    use super::*;

    #[test]
    fn a_retired_key_raises_a_number_once_for_each_member_and_only_so_far() {
        let mut used = Used::default();
        let free = [(1, 2), (1, 1_000_004), (1, u64::MAX), (1, 3), (1, 9), (2, 7)].map(
            |(member, number)| {
                used.note(Identity::from_secret([member; 32]).id(), number, 3);
                used.first_free()
            },
        );
        assert_eq!(free, [0, 0, 0, 4, 4, 8]);
    }
}
