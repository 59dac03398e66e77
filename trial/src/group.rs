//! Which entries make one factor.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Entry, Kind};

/// Groups the entries at `positions` into at most `room` factors, as finely as that allows: each
/// by itself, by proposal and kind, by author and kind, or several authors to a kind. The kinds
/// that come in `bulk` are never taken apart further than by author.
pub fn group(
    entries: &[Entry],
    positions: &[usize],
    proposal: impl Fn(usize) -> usize,
    bulk: &BTreeSet<Kind>,
    room: usize,
) -> Vec<Vec<usize>> {
    let by = |name: &dyn Fn(usize) -> usize| {
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for &at in positions {
            groups.entry((entries[at].adaptation.kind(), name(at))).or_default().push(at);
        }
        Vec::from_iter(groups.into_values())
    };
    let mut authors: Vec<_> = positions.iter().map(|&at| entries[at].authors.first()).collect();
    authors.sort();
    authors.dedup();
    let author = |at: usize| authors.binary_search(&entries[at].authors.first()).unwrap_or(0);
    let unless_bulk = |at: usize, name: usize| {
        if bulk.contains(&entries[at].adaptation.kind()) { author(at) } else { name }
    };
    let fine = [by(&|at| unless_bulk(at, at)), by(&|at| unless_bulk(at, proposal(at)))].into_iter();
    let coarse = (1..=authors.len()).map(|together| by(&|at| author(at) / together));
    // One author's entries, if there are too many, are taken a few at a time.
    let rank = |at: usize| positions.iter().position(|known| *known == at).unwrap_or(0);
    let sizes = (2..=crate::RULES.bulk).filter(|_| authors.len() <= 1);
    let few = sizes.map(|size| by(&|at| unless_bulk(at, rank(at) / size)));
    fine.chain(few).chain(coarse).find(|groups| groups.len() <= room).unwrap_or_else(|| by(&|_| 0))
}
