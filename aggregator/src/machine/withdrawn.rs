//! What the operator has reverted is also kept on the nodes, where a restore cannot undo it.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{AdaptationId, Entry, MemberId, Message, Removals, Withdrawn};

use super::{Aggregator, Out, state::Amendment};

pub(super) const MAX_WITHDRAWN: usize = 100_000;

impl Aggregator {
    /// What the operator has reverted and not put back, once the queued changes are signed.
    pub fn taken_out(&self) -> BTreeSet<AdaptationId> {
        let mut ids = self.state.withdrawn.clone();
        for amendment in &self.state.amendments {
            match amendment {
                Amendment::Revert(id) => {
                    let entries = self.unfolded(*id).unwrap_or_default();
                    let entry = entries.iter().find(|entry| entry.id() == *id);
                    ids.extend(entry.into_iter().flat_map(Entry::ids).chain([*id]));
                }
                Amendment::RevertTo(number) => {
                    let Some((old, _)) = self.archived(*number) else { continue };
                    ids.extend(self.version().entries.iter().flat_map(Entry::ids));
                    ids.retain(|id| !old.covers(*id));
                }
                _ => {}
            }
        }
        ids
    }

    /// Does again to a restored store what [`Self::taken_out`] said of the later one. Returns how many
    /// of this store's adaptations go.
    pub fn take_out(&mut self, ids: &BTreeSet<AdaptationId>, out: &mut Out) -> usize {
        let versions = self.archive.versions.values().rev().cloned();
        let (removals, known) =
            (Removals::of(ids, &self.version().entries, versions), self.taken_out());
        let new = removals.ids.into_iter().filter(|id| !known.contains(id));
        self.state.amendments.extend(new.map(Amendment::Revert));
        self.state.save(out);
        removals.in_use
    }

    /// Only to members that have sent a profile, since the first release cannot read it.
    pub(super) fn send_withdrawn(&mut self, to: &[MemberId], out: &mut Out) {
        if self.state.withdrawn.is_empty() {
            return;
        }
        let withdrawn =
            Withdrawn { version: self.version().number, adaptations: self.state.withdrawn.clone() };
        let record = self.replica.sign(Message::Withdrawn(Arc::new(withdrawn)));
        for member in to.iter().filter(|member| self.state.profiles.contains_key(member)) {
            self.replica.send(*member, &record, out);
        }
    }

    /// Takes back a list that this key has signed, but for what the operator has put back since.
    pub(super) fn recall_withdrawn(&mut self, theirs: &Withdrawn, out: &mut Out) {
        let (known, room) =
            (self.state.withdrawn.len(), MAX_WITHDRAWN.saturating_sub(self.state.withdrawn.len()));
        let is_new = |id: &&AdaptationId| {
            self.state.reinstated.get(id).is_none_or(|version| *version <= theirs.version)
        };
        let new: Vec<_> = theirs.adaptations.iter().filter(is_new).take(room).copied().collect();
        self.state.withdrawn.extend(new);
        if self.state.withdrawn.len() > known {
            tracing::warn!("a member knew of reverts that this store did not");
            // Its trial may have them in it.
            self.abandon_round(out);
            self.state.save(out);
        }
    }
}
