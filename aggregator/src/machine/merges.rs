//! Conflicts that a model may be asked to resolve, and its suggestions. A suggestion is tried like
//! any offer, and replaces the two adaptations wherever it stays.

use protocol::{Adaptation, AdaptationId, Entry, HarnessPath, Manifest, apply};
use serde::{Deserialize, Serialize};

use super::{Aggregator, Out, state::Dispute};
use crate::Candidate;

const MAX_DISPUTES: usize = 16;
/// It is no team's name, so every team tries the merge.
const AUTHOR: &str = "(merged)";

/// A file without either of two adaptations, and with each.
#[derive(Debug, Serialize, Deserialize)]
pub struct Versions {
    pub ids: [AdaptationId; 2],
    pub path: HarnessPath,
    pub original: String,
    pub changed: [String; 2],
    pub reasons: [String; 2],
}

impl Aggregator {
    /// The conflicts that have no suggestion yet.
    pub fn disputes(&self) -> Vec<Versions> {
        let (version, base) =
            (self.version(), self.replica.base().map(|base| base.shared()).unwrap_or_default());
        let versions = |dispute: &Dispute| {
            let common = version
                .entries
                .iter()
                .filter(|entry| entry.scope.is_global() && !dispute.ids().contains(&entry.id()));
            let text = |rival: Option<&Adaptation>| {
                let harness =
                    apply(&base, common.clone().map(|entry| &entry.adaptation).chain(rival))
                        .harness;
                harness.text(dispute.path.as_str()).unwrap_or_default().to_owned()
            };
            let rivals = dispute.rivals.each_ref();
            Versions {
                ids: dispute.ids(),
                path: dispute.path.clone(),
                original: text(None),
                changed: rivals.map(|rival| text(Some(rival))),
                reasons: rivals.map(|rival| rival.reason.to_string()),
            }
        };
        self.state.disputes.iter().filter(|dispute| dispute.merge.is_none()).map(versions).collect()
    }

    /// Puts a merge of two adaptations up for the next trial.
    pub fn suggest(&mut self, ids: [AdaptationId; 2], mut merge: Adaptation, out: &mut Out) {
        if let Some(dispute) = self.state.disputes.iter_mut().find(|dispute| dispute.ids() == ids) {
            let [a, b] = &dispute.rivals;
            merge.claim = a.claim.union(&b.claim).unwrap_or_else(|_| a.claim.clone());
            dispute.merge = Some(merge).filter(Adaptation::is_well_formed);
            self.request_round(out);
        }
    }

    pub(crate) fn add_merges(&self, candidate: &mut Candidate) {
        let (version, base) =
            (self.version(), self.replica.base().map(|base| base.shared()).unwrap_or_default());
        let manifest = Manifest::of(&base).unwrap_or_default();
        for dispute in &self.state.disputes {
            let Some(merge) = &dispute.merge else { continue };
            let is_known = candidate.entries.iter().any(|entry| entry.id() == merge.id());
            if !is_known
                && manifest.allows(&base, &apply(&base, [merge]).harness).is_ok()
                && manifest.admits(merge).is_ok()
            {
                candidate.add_merge(
                    Entry::new(merge.clone(), AUTHOR, version.number + 1),
                    dispute.ids(),
                );
            }
        }
    }

    /// Forgets the merges that a round has tried, and notes its conflicts.
    pub(crate) fn note_disputes(&mut self, candidate: &Candidate) {
        let adaptation = |id| {
            candidate
                .entries
                .iter()
                .find(|entry| entry.id() == id)
                .map(|entry| entry.adaptation.clone())
        };
        let disputes = &mut self.state.disputes;
        disputes.retain(|dispute| {
            dispute.merge.as_ref().is_none_or(|merge| adaptation(merge.id()).is_none())
        });
        for conflict in candidate.conflicts.iter().take(MAX_DISPUTES) {
            let rivals = adaptation(conflict.first).zip(adaptation(conflict.second));
            disputes.extend(rivals.map(|(a, b)| Dispute {
                path: conflict.path.clone(),
                rivals: [a, b],
                merge: None,
            }));
        }
        disputes.drain(..disputes.len().saturating_sub(MAX_DISPUTES));
    }
}
