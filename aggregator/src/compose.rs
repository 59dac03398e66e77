//! From offers to a candidate: merge duplicates, refuse what cannot apply, settle conflicts.
//!
//! Edits are never rewritten, and the result depends on the set of offers alone.

use crate::fit::keep_what_fits;

use crate::Record;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use protocol::{
    Adaptation, AdaptationId, Conflict, Edit, Entry, Harness, HarnessPath, Manifest, Offer, Scope,
    Settlement, TEAM, Tags, Version, apply, overlapping_edits, resolve,
};

use crate::{Candidate, Policy, reason::Reason};

/// For each offered adaptation and each of its authors: the best net gain claimed, and their copy.
type Support<'a> = BTreeMap<AdaptationId, BTreeMap<&'a str, (i64, &'a Adaptation)>>;

/// `withdrawn` holds what the operator has reverted.
pub fn compose(
    base: &Harness,
    current: &Version,
    offers: &[(&str, &Offer)],
    withdrawn: &BTreeSet<AdaptationId>,
    policy: Policy,
    record: &Record,
) -> Candidate {
    let mut support = gather(offers, false);
    let mut tentative = gather(offers, true);
    tentative.retain(|id, _| !support.contains_key(id));
    current.entries.iter().for_each(|entry| drop(tentative.remove(&entry.id())));
    support.extend(tentative.clone());
    let mut candidate = merge(current, &support, policy);
    candidate.tentative = candidate
        .added()
        .filter(|&at| tentative.contains_key(&candidate.entries[at].id()))
        .collect();
    let manifest = Manifest::of(base).unwrap_or_default();
    for at in candidate.added() {
        let adaptation = &candidate.entries[at].adaptation;
        if withdrawn.contains(&adaptation.id()) {
            candidate.remove(at, &Reason::Withdrawn);
        } else if let Err(violation) = manifest.admits(adaptation) {
            candidate.remove(at, &Reason::Invalid(violation));
        } else if adaptation.claim.is_nowhere() {
            candidate.note(at, &Reason::NoScope);
        }
    }
    // Best evidence first: an author's own use, a record of true claims, more authors, more gain.
    let mut ranked: Vec<_> = candidate.added().collect();
    ranked.sort_by_cached_key(|&at| {
        let id = candidate.entries[at].id();
        let authors = &support[&id];
        let gain: i64 = authors.values().map(|(gain, _)| gain).sum();
        let standing = authors.keys().map(|author| record.standing(author)).max();
        (
            candidate.tentative.contains(&at),
            Reverse(standing),
            Reverse(authors.len()),
            Reverse(gain),
            id,
        )
    });
    if policy != Policy::SelectBest {
        let harness = resolve(base, &current.entries, &Tags::new()).harness;
        settle_conflicts(&mut candidate, &ranked, &harness, policy);
    }
    let teams: BTreeSet<_> = offers.iter().map(|(team, _)| *team).collect();
    keep_what_fits(&mut candidate, &ranked, base, &manifest, &teams, policy);
    candidate.proposals = proposals(&candidate, &ranked, offers);
    let adopted = apply(base, current.entries.iter().map(|entry| &entry.adaptation)).harness;
    candidate.crowded |= manifest.learnable_size(&adopted) > manifest.max_bytes / 5 * 4;
    candidate
}

/// For each offered entry, the rank of the bundle that it came in.
fn proposals(
    candidate: &Candidate,
    ranked: &[usize],
    offers: &[(&str, &Offer)],
) -> BTreeMap<usize, usize> {
    let mut bundle_of = HashMap::new();
    for (team, bundle) in offers
        .iter()
        .flat_map(|(team, offer)| offer.bundles.iter().map(move |bundle| (*team, bundle)))
    {
        let name = (team, bundle.adaptations.iter().map(Adaptation::id).min());
        for adaptation in &bundle.adaptations {
            bundle_of
                .entry(adaptation.id())
                .and_modify(|first| *first = name.min(*first))
                .or_insert(name);
        }
    }
    let mut ranks = HashMap::new();
    let rank = |&at: &usize| {
        let next = ranks.len();
        (at, *ranks.entry(bundle_of[&candidate.entries[at].id()]).or_insert(next))
    };
    ranked.iter().map(rank).collect()
}

fn gather<'a>(offers: &[(&'a str, &'a Offer)], tentative: bool) -> Support<'a> {
    let mut support = Support::new();
    let order = |(gain, a): (i64, &'a Adaptation)| (gain, &a.claim, &a.reason, a.base);
    for (team, offer) in offers {
        for bundle in offer.bundles.iter().filter(|bundle| bundle.tentative == tentative) {
            let gain = bundle.evidence.total().net();
            for adaptation in &bundle.adaptations {
                let copy = (gain, adaptation);
                let best = support.entry(adaptation.id()).or_default().entry(team).or_insert(copy);
                *best = std::cmp::max_by_key(*best, copy, |copy| order(*copy));
            }
        }
    }
    support
}

fn merge(current: &Version, support: &Support, policy: Policy) -> Candidate {
    let mut candidate = Candidate::of(&current.entries);
    let held: HashMap<_, _> = current.entries.iter().map(Entry::id).zip(0..).collect();
    let mut added = Vec::new();
    for (id, authors) in support {
        let Some((_, first)) = authors.values().next() else { continue };
        let names = authors.keys().map(|team| team.to_string());
        let union = |all: Scope, one: &Scope| all.union(one).unwrap_or(all);
        let mut adaptation = (*first).clone();
        adaptation.claim = authors.values().map(|(_, a)| &a.claim).fold(Scope::nowhere(), union);
        let for_authors = adaptation.claim.intersect(&Scope::tag_in(TEAM, names.clone()));
        let for_authors = for_authors.unwrap_or_else(|_| Scope::nowhere());
        if let Some(&at) = held.get(id) {
            // Arriving at the same edits is evidence for the new author's tasks, and no others.
            let entry: &mut Entry = &mut candidate.entries[at];
            Arc::make_mut(&mut entry.authors).extend(names);
            entry.scope = union(entry.scope.clone(), &for_authors);
            candidate.note(at, &Reason::OfferedAgain);
            continue;
        }
        let is_router = adaptation.paths().any(|path| path.as_str() == protocol::capability::FILE);
        let scope = match policy {
            Policy::Scoped if is_router => Scope::global(),
            Policy::Scoped => adaptation.claim.clone(),
            Policy::Route => for_authors,
            _ => Scope::global(),
        };
        added.push(Entry {
            adaptation,
            scope,
            since: current.number + 1,
            authors: Arc::new(names.collect()),
        });
    }
    Entry::sort(&mut added);
    candidate.entries.extend(added);
    candidate
}

fn settle_conflicts(
    candidate: &mut Candidate,
    ranked: &[usize],
    harness: &Harness,
    policy: Policy,
) {
    // Per file, the entries seen so far: all of them, and those that do more than add blocks.
    let mut seen: BTreeMap<HarnessPath, [Vec<usize>; 2]> = BTreeMap::new();
    for second in (0..candidate.added().start).chain(ranked.iter().copied()) {
        let adaptation = candidate.entries[second].adaptation.clone();
        let mut rivals = Vec::new();
        for edit in adaptation.edits() {
            let only_adds = matches!(edit, Edit::AddBlock { .. });
            let [all, changing] = seen.entry(edit.path().clone()).or_default();
            if candidate.is_added(second) {
                rivals.extend(if only_adds { &*changing } else { &*all });
            }
            all.push(second);
            changing.extend((!only_adds).then_some(second));
        }
        let mut met = BTreeSet::from([second]);
        for first in rivals.into_iter().filter(|first| met.insert(*first)) {
            let (a, b) = (&candidate.entries[first], &candidate.entries[second]);
            if a.scope.overlaps(&b.scope)
                && !was_written_over(b, a)
                && let Some(path) =
                    overlapping_edits(&a.adaptation, &b.adaptation, harness).cloned()
            {
                let are_open = [first, second].iter().all(|at| candidate.tentative.contains(at));
                let met = candidate.rivals.iter().filter(|(_, later)| *later == second).count();
                if are_open && policy == Policy::Scoped && met + 1 < trial::RULES.rivals {
                    candidate.rivals.push((first, second));
                } else {
                    settle(candidate, first, second, path, policy);
                }
            }
        }
    }
}

/// Whether the author of `new` already had `old` in the harness that it edited.
fn was_written_over(new: &Entry, old: &Entry) -> bool {
    old.since <= new.adaptation.base
        && old.since < new.since
        && new.authors.iter().any(|team| old.scope.reaches(TEAM, team))
}

/// The second keeps what the first does not cover, and its own authors' tasks.
fn settle(
    candidate: &mut Candidate,
    first: usize,
    second: usize,
    path: HarnessPath,
    policy: Policy,
) {
    let (a, b) = (&candidate.entries[first], &candidate.entries[second]);
    let split = || {
        let theirs = b.scope.intersect(&Scope::tag_in(TEAM, b.authors.difference(&a.authors)))?;
        let kept = a.scope.exclude(&theirs)?;
        Ok::<_, protocol::ScopeError>((b.scope.exclude(&kept)?, kept))
    };
    let may_split = !candidate.tentative.contains(&second);
    let settlement = match split() {
        Ok((second, first)) if policy.has_scopes() && may_split && !second.is_nowhere() => {
            Settlement::Split { first, second }
        }
        _ => Settlement::Evidence,
    };
    let conflict = Conflict { path, first: a.id(), second: b.id(), settlement };
    let with = |id: AdaptationId| Reason::Conflicts { rival: id, path: conflict.path.clone() };
    match conflict.settlement.clone() {
        Settlement::Split { first: kept, second: left } => {
            candidate.rescope(first, kept, &with(conflict.second));
            candidate.rescope(second, left, &with(conflict.first));
        }
        Settlement::Evidence => {
            candidate.remove(
                second,
                &Reason::LosesConflict { rival: conflict.first, path: conflict.path.clone() },
            );
        }
    }
    candidate.conflicts.push(conflict);
}
