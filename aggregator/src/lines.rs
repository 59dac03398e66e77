//! Taking offers apart, so that a line which several of them add goes on trial once.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Adaptation, AdaptationId, Entry, Offer, Version, merge_lines};

use crate::reason::Reason;

/// An offered entry that others have taken the place of, and why.
pub(crate) type Replaced = (Entry, Reason);

/// Rewrites the offers in place. An adaptation that is in the version or `withdrawn` stays as it is.
pub(crate) fn merge_offered_lines(
    current: &Version,
    offers: &mut [(&str, Offer)],
    withdrawn: &BTreeSet<AdaptationId>,
) -> Vec<Replaced> {
    let held: BTreeSet<_> = current.entries.iter().map(Entry::id).collect();
    let mut offered: BTreeMap<AdaptationId, Entry> = BTreeMap::new();
    for (team, adaptation) in
        offers.iter().flat_map(|(team, o)| o.adaptations().map(move |a| (team, a)))
    {
        if !held.contains(&adaptation.id()) && !withdrawn.contains(&adaptation.id()) {
            let new = || Entry::new(adaptation.clone(), team, current.number + 1);
            let entry = offered.entry(adaptation.id()).or_insert_with(new);
            std::sync::Arc::make_mut(&mut entry.authors).insert(team.to_string());
            entry.scope =
                entry.scope.union(&adaptation.claim).unwrap_or_else(|_| entry.scope.clone());
        }
    }
    let pieces = merge_lines(&current.entries, &Vec::from_iter(offered.values().cloned()));
    for bundle in offers.iter_mut().flat_map(|(_, offer)| &mut offer.bundles) {
        let replace = |old: Adaptation| match pieces.get(&old.id()) {
            None => vec![old],
            Some(pieces) => {
                let mut new = Vec::from_iter(pieces.iter().map(|piece| piece.adaptation.clone()));
                new.iter_mut().for_each(|piece| piece.claim = old.claim.clone());
                new
            }
        };
        bundle.adaptations =
            std::mem::take(&mut bundle.adaptations).into_iter().flat_map(replace).collect();
    }
    let kept: BTreeSet<_> = pieces.values().flatten().map(Entry::id).collect();
    let explain = |(id, pieces): (&AdaptationId, &Vec<Entry>)| {
        let reason = match pieces.is_empty() {
            true => Reason::AllLinesPresent,
            false => Reason::GoesOnAs(pieces.iter().map(Entry::id).collect()),
        };
        (offered[id].clone(), reason)
    };
    pieces.iter().filter(|(id, _)| !kept.contains(id)).map(explain).collect()
}
