//! Which adaptations are the parts of one proposal.

use std::collections::BTreeMap;

use node::Action;
use protocol::AdaptationId;

use super::Catalogue;

/// For each part of a proposal, the id of its first part.
pub struct Proposals(BTreeMap<AdaptationId, AdaptationId>);

impl Proposals {
    /// The journal has this team's own. Another team's parts arrive together, with the same reason.
    pub fn of(view: &Catalogue) -> Self {
        let next = view.release.into_iter().flat_map(|(next, _)| &next.entries);
        let entries = view.version.entries.iter().chain(&view.entries).chain(next);
        let signed = entries.map(|entry| {
            (&entry.adaptation, Vec::from_iter(entry.authors.iter()), Some(entry.since))
        });
        let on_trial =
            view.approvals.iter().map(|one| (&one.adaptation, Vec::from_iter(&one.authors), None));
        let (mut firsts, mut parts) = (BTreeMap::new(), BTreeMap::new());
        for (adaptation, authors, since) in signed.chain(on_trial) {
            let (id, reason) = (adaptation.id(), adaptation.reason.to_string());
            if !reason.is_empty() && !parts.contains_key(&id) {
                parts.insert(id, *firsts.entry((authors, since, reason)).or_insert(id));
            }
        }
        let is_proposal =
            |action| matches!(action, Action::Adopted | Action::Rejected | Action::Waiting);
        // An undone veto writes a record of one part, which says nothing about the others.
        for record in view.records.iter().filter(|record| is_proposal(record.action)) {
            if let [first, _, ..] = &record.adaptations[..] {
                parts.extend(record.adaptations.iter().map(|part| (part.id(), first.id())));
            }
        }
        Self(parts)
    }

    pub fn first_part(&self, id: AdaptationId) -> AdaptationId {
        self.0.get(&id).copied().unwrap_or(id)
    }

    /// The other parts of an adaptation's proposal.
    pub fn others(&self, id: AdaptationId) -> Vec<AdaptationId> {
        let first = self.first_part(id);
        self.0
            .iter()
            .filter(|(part, its)| **its == first && **part != id)
            .map(|(part, _)| *part)
            .collect()
    }
}
