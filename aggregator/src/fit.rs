//! Keeping a candidate within the manifest's limits.

use crate::{Candidate, Policy, reason::Reason};
use protocol::{Adaptation, Entry, Harness, Manifest, Resolved, Scope, TEAM, Version, apply};
use std::collections::BTreeSet;

/// Trials can widen scopes, so the size is checked once more for every team. One that is over gets
/// its old scopes back, and loses the last of the offers until the rest fit.
pub(crate) fn keep_within_size<'a>(
    candidate: &mut Candidate,
    base: &Harness,
    current: &Version,
    teams: impl Iterator<Item = &'a str>,
) {
    let manifest = Manifest::of(base).unwrap_or_default();
    let size = |entries: &[Entry], team: &str| {
        let reaching = entries.iter().filter(|entry| entry.scope.reaches(TEAM, team));
        manifest.learnable_size(&apply(base, reaching.map(|entry| &entry.adaptation)).harness)
    };
    let added: usize = candidate
        .entries
        .iter()
        .flat_map(|entry| entry.adaptation.edits())
        .map(|edit| edit.added().len() + 1)
        .sum();
    if manifest.learnable_size(base) + added <= manifest.max_bytes {
        return;
    }
    for team in teams {
        let limit = manifest.max_bytes.max(size(&current.entries, team));
        if size(&candidate.entries, team) > limit {
            candidate.restore_for(team);
        }
        for at in candidate.added().rev() {
            if size(&candidate.entries, team) <= limit {
                break;
            }
            candidate.narrow(
                at,
                team,
                &Scope::tag_in(TEAM, [team]),
                &Reason::TooLargeFor(team.to_string()),
            );
        }
    }
}

/// Drops what does not apply even for its author, and what would break the manifest's limits.
pub(crate) fn keep_what_fits(
    candidate: &mut Candidate,
    ranked: &[usize],
    base: &Harness,
    manifest: &Manifest,
    teams: &BTreeSet<&str>,
    policy: Policy,
) {
    let mut checked = BTreeSet::new();
    for team in teams {
        // Everything that some task of this team could get, so the sizes are upper bounds.
        let reaching: Vec<_> = (0..candidate.entries.len())
            .filter(|&at| {
                let entry = &candidate.entries[at];
                let rival = policy == Policy::SelectBest
                    && candidate.is_added(at)
                    && !entry.authors.contains(*team);
                entry.scope.reaches(TEAM, team) && !rival
            })
            .collect();
        if !checked.insert(reaching.clone()) {
            continue;
        }
        let applied = |candidate: &Candidate, some: &[usize]| -> Resolved {
            apply(base, some.iter().map(|&at| &candidate.entries[at].adaptation))
        };
        let kept = &reaching[..reaching.partition_point(|&at| !candidate.is_added(at))];
        let (before, after) = (applied(candidate, kept).harness, applied(candidate, &reaching));
        if manifest.allows(&before, &after.harness).is_err() {
            // Offers do not conflict any more, so each can go on top of those before it.
            let mut so_far = before;
            for &at in ranked.iter().filter(|at| reaching.binary_search(at).is_ok()) {
                let adaptation = &candidate.entries[at].adaptation;
                let next = apply(
                    &so_far,
                    [&Adaptation::new(
                        adaptation.kind(),
                        adaptation.edits().to_vec(),
                        BTreeSet::new(),
                    )],
                )
                .harness;
                match manifest.allows(&so_far, &next) {
                    Ok(()) => so_far = next,
                    Err(violation) => {
                        candidate.crowded |= matches!(violation, protocol::Violation::Size(..));
                        candidate.remove(at, &Reason::Invalid(violation));
                    }
                }
            }
        }
        for skipped in after.skipped {
            let own = |&at: &usize| {
                let entry = &candidate.entries[at];
                // With task tags in play, "skipped here" does not mean "skipped everywhere".
                entry.id() == skipped.id
                    && entry.authors.contains(*team)
                    && candidate.rivals.iter().all(|(a, b)| *a != at && *b != at)
                    && entry.scope.keys().all(|k| k == TEAM)
            };
            if let Some(at) = candidate.added().find(own) {
                candidate.remove(at, &Reason::Misfit(skipped.why));
            }
        }
    }
}
