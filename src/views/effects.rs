//! What each adaptation does for each team, from the best evidence that there is of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{AdaptationId, Counts, Estimate, Finding, Summary};

use super::{Catalogue, catalogue::mean_change};

/// The normal quantile of a 95% interval.
const Z: f64 = 1.96;

/// One measurement, on one team's hidden tasks, of adaptations that were switched together.
pub struct Effect {
    pub estimate: Estimate,
    /// How many adaptations share it.
    pub among: usize,
    /// The tasks that changed, if it is a plain comparison.
    pub counts: Counts,
    /// The best evidence has the highest.
    rank: (Source, bool, std::cmp::Reverse<usize>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// A team's word about its own offer, or its comparison of all that others offered.
    Comparison,
    Trial,
}

#[derive(Default)]
pub struct Effects<'a> {
    all: Vec<Effect>,
    /// Positions in `all`.
    best: BTreeMap<AdaptationId, BTreeMap<&'a str, usize>>,
    pub authors: BTreeMap<AdaptationId, Arc<BTreeSet<String>>>,
    /// Those that could run something. Only their authors' measurements of them count.
    pub executable: BTreeSet<AdaptationId>,
}

fn of_counts(counts: Counts) -> Estimate {
    let (mean, tasks) = (mean_change(counts), f64::from(counts.tasks.max(1)));
    let moved = f64::from(counts.fixed + counts.broke) / tasks;
    let half = Z * ((moved - mean * mean).max(0.0) / tasks).sqrt();
    Estimate { mean, low: mean - half, high: mean + half, pairs: counts.tasks }
}

impl<'a> Effects<'a> {
    pub fn of(view: &'a Catalogue) -> Self {
        let (mut effects, mut held) = (Self::default(), BTreeSet::new());
        for summary in view.rounds() {
            effects.add_comparisons(summary, &held);
            for outcome in &summary.outcomes {
                match outcome.scope.is_nowhere() {
                    true => held.remove(&outcome.id),
                    false => held.insert(outcome.id),
                };
            }
        }
        // A store of format 1 has comparisons, and no estimates.
        let adopted = view.records.iter().filter(|record| record.action == node::Action::Adopted);
        for (record, team) in adopted.filter_map(|record| Some((record, view.team()?))) {
            let Some(counts) = record.evidence.as_ref().map(protocol::Evidence::total) else {
                continue;
            };
            let ids = Vec::from_iter(record.adaptations.iter().map(|one| one.id()));
            effects.add(&ids, team, of_counts(counts), counts, (Source::Comparison, true));
        }
        for (ids, measured) in view.estimates.all() {
            for (team, estimate) in &measured.teams {
                effects.add(
                    ids,
                    team,
                    *estimate,
                    Counts::default(),
                    (Source::Trial, !measured.stale),
                );
            }
        }
        // A team runs its tasks without what its owner has not approved, and its totals do not say so.
        (effects.authors, effects.executable) = (view.authors(), view.executable());
        for id in &effects.executable {
            let wrote = |team: &str| effects.authors.get(id).is_some_and(|all| all.contains(team));
            effects.best.entry(*id).or_default().retain(|team, _| wrote(team));
        }
        effects
    }

    /// `held` was in the version before the round, and so in both sides of its comparisons.
    fn add_comparisons(&mut self, summary: &'a Summary, held: &BTreeSet<AdaptationId>) {
        let mut new: BTreeMap<&String, Vec<AdaptationId>> = BTreeMap::new();
        for outcome in summary.outcomes.iter().filter(|outcome| !held.contains(&outcome.id)) {
            outcome
                .authors
                .iter()
                .for_each(|author| new.entry(author).or_default().push(outcome.id));
        }
        let mut claimed: BTreeMap<&String, (Counts, Vec<Estimate>)> = BTreeMap::new();
        for Finding { team, counts, .. } in &summary.claims {
            let (total, bundles) = claimed.entry(team).or_default();
            *total += *counts;
            bundles.push(of_counts(*counts));
        }
        let source = (Source::Comparison, true);
        for (team, (counts, bundles)) in claimed {
            let ids = new.get(team).map_or(&[][..], Vec::as_slice);
            self.add(ids, team, sum(bundles.into_iter().map(|one| (one, 1.0))), counts, source);
        }
        for Finding { team, counts, authors, .. } in &summary.findings {
            let others = authors.iter().filter(|author| *author != team);
            let ids =
                Vec::from_iter(others.filter_map(|author| new.get(author)).flatten().copied());
            self.add(&ids, team, of_counts(*counts), *counts, source);
        }
    }

    fn add(
        &mut self,
        ids: &[AdaptationId],
        team: &'a str,
        estimate: Estimate,
        counts: Counts,
        (source, is_fresh): (Source, bool),
    ) {
        if estimate.pairs == 0 {
            return;
        }
        let (among, at) = (ids.len(), self.all.len());
        let rank = (source, is_fresh, std::cmp::Reverse(among));
        self.all.push(Effect { estimate, among, counts, rank });
        for id in ids {
            let best = self.best.entry(*id).or_default().entry(team).or_insert(at);
            if self.all[*best].rank <= rank {
                *best = at;
            }
        }
    }

    /// Each team on which an adaptation was measured, with a number that names the measurement.
    pub fn by_team(&self, id: AdaptationId) -> impl Iterator<Item = (&'a str, usize)> {
        self.best.get(&id).into_iter().flatten().map(|(team, at)| (*team, *at))
    }

    pub fn numbered(&self, at: usize) -> &Effect {
        &self.all[at]
    }

    pub fn on(&self, id: AdaptationId, team: &str) -> Option<&Effect> {
        Some(&self.all[*self.best.get(&id)?.get(team)?])
    }
}

/// The sum of a share of each of some independent estimates. No score changes by more than all of it.
pub fn sum(shares: impl IntoIterator<Item = (Estimate, f64)>) -> Estimate {
    let (mut mean, mut below, mut above, mut pairs) = (0.0, 0.0_f64, 0.0_f64, 0);
    for (estimate, share) in shares {
        mean += share * estimate.mean;
        below = below.hypot(share * (estimate.mean - estimate.low));
        above = above.hypot(share * (estimate.high - estimate.mean));
        pairs = estimate.pairs.max(pairs);
    }
    let [mean, low, high] = [mean, mean - below, mean + above].map(|score| score.clamp(-1.0, 1.0));
    Estimate { mean, low, high, pairs }
}
