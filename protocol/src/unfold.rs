//! Opening a [fold](crate::fold) to take one of its parts out, and closing it again.
//!
//! A fold has only the ids of its parts, so the parts themselves come from earlier versions.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{AdaptationId, Entry, Version};

/// The entries with `id` among them by itself, and those that it was folded with. `older` gives the
/// entries of earlier versions, newest first. `None` if those lack it, or another part of its fold.
pub fn unfolded(
    entries: &[Entry],
    id: AdaptationId,
    older: impl Iterator<Item = Arc<Version>>,
) -> Option<Vec<Entry>> {
    let (mut entries, older) = (entries.to_vec(), Vec::from_iter(older));
    let has_it = |entry: &Entry| entry.adaptation.stands_for().any(|part| part == id);
    while let Some(at) = entries.iter().position(has_it) {
        let fold = entries.remove(at);
        entries.extend(parts_of(&fold, &older)?);
    }
    Entry::sort(&mut entries);
    entries.iter().any(|entry| entry.id() == id).then_some(entries)
}

/// The entries that a fold replaced. No one version need have them all: a revert opens a fold, and
/// the rest can be folded anew before it is ever installed.
fn parts_of(fold: &Entry, older: &[Arc<Version>]) -> Option<Vec<Entry>> {
    let listed: BTreeSet<_> = fold.adaptation.stands_for().collect();
    let all = older.iter().rev().flat_map(|version| &version.entries);
    let is_part = |entry: &&Entry| entry.since <= fold.since && listed.contains(&entry.id());
    let found: BTreeMap<_, _> = all.filter(is_part).map(|entry| (entry.id(), entry)).collect();
    let nested = found.values().flat_map(|entry| entry.adaptation.stands_for()).collect();
    let part = |id| Some(Entry { scope: fold.scope.clone(), ..(*found.get(id)?).clone() });
    listed.difference(&nested).map(part).collect()
}

/// The folds that `versions` have, each before the folds among its parts.
fn folds_in(versions: impl Iterator<Item = Arc<Version>>) -> Vec<Entry> {
    let (mut folds, mut seen) = (Vec::new(), BTreeSet::new());
    for version in versions {
        let is_fold = |entry: &&Entry| entry.adaptation.stands_for().next().is_some();
        let new = version.entries.iter().filter(is_fold).filter(|fold| seen.insert(fold.id()));
        folds.extend(new.cloned());
    }
    folds.sort_by_key(|fold| std::cmp::Reverse(fold.since));
    folds
}

/// Undoes [`unfolded`], for each fold whose parts are all back and that an entry builds on. That
/// entry may itself be out for now, since a later fold would no longer list what it needs.
pub fn refold(entries: &mut Vec<Entry>, older: impl Iterator<Item = Arc<Version>>) {
    let older = Vec::from_iter(older);
    let known = older.iter().flat_map(|version| &version.entries).chain(&*entries);
    let needed = known.flat_map(|entry| entry.adaptation.builds_on().iter().copied());
    let mut missing = &BTreeSet::from_iter(needed) - &entries.iter().flat_map(Entry::ids).collect();
    let mut folds = folds_in(older.into_iter());
    // A missing fold needs those among its parts in turn.
    folds.retain(|fold| {
        let is_missing = missing.contains(&fold.id());
        missing.extend(fold.adaptation.stands_for().filter(|_| is_missing));
        is_missing
    });
    for fold in folds.into_iter().rev() {
        let listed: BTreeSet<_> = fold.adaptation.stands_for().collect();
        // While it was open, some of its parts may have been folded in another way.
        let is_part = |entry: &Entry| {
            let mut inner = entry.adaptation.stands_for().peekable();
            listed.contains(&entry.id())
                || inner.peek().is_some() && inner.all(|id| listed.contains(&id))
        };
        let parts = Vec::from_iter(entries.iter().filter(|entry| is_part(entry)));
        let is_whole = listed.is_subset(&parts.iter().flat_map(|part| part.ids()).collect());
        if is_whole && parts.iter().all(|part| part.scope == fold.scope) {
            entries.retain(|entry| !is_part(entry));
            entries.push(fold);
        }
    }
    Entry::sort(entries);
}

/// What to take out of a restored store, which has `entries`, so that `ids` are out of use.
pub struct Removals {
    /// In order. A fold comes before its parts, and only if they are all to go.
    pub ids: Vec<AdaptationId>,
    /// How many of the entries' adaptations that is, with each fold counted as its parts.
    pub in_use: usize,
}

impl Removals {
    /// `older` gives the store's versions.
    pub fn of(
        ids: &BTreeSet<AdaptationId>,
        entries: &[Entry],
        older: impl Iterator<Item = Arc<Version>>,
    ) -> Self {
        let folds = folds_in(older);
        let others = ids - &folds.iter().map(Entry::id).collect();
        let whole = folds.iter().filter(|fold| fold.ids().all(|id| ids.contains(&id)));
        let in_use = others.intersection(&entries.iter().flat_map(Entry::ids).collect()).count();
        Self { ids: whole.map(Entry::id).chain(others).collect(), in_use }
    }
}
