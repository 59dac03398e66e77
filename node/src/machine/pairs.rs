//! The same tasks, before and after, and the evidence that they amount to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{Counts, Evidence, Hasher, Slice, Tags};

use super::{Objective, Record};
use crate::{stats, tasks::Case, work::Mark};

/// A smaller slice would say too much about single tasks, and too little about anything else.
const MIN_SLICE: u32 = 5;

pub(super) struct Pair {
    pub case: Arc<Case>,
    pub before: Mark,
    pub after: Mark,
}

impl Pair {
    /// Whether it is left out, for an error that the change did not cause.
    pub fn is_void(&self) -> bool {
        self.before.error.is_some()
    }

    pub fn is_fixed(&self) -> bool {
        !self.is_void() && self.after.score > self.before.score
    }

    pub fn is_broken(&self) -> bool {
        !self.is_void() && (self.after.score < self.before.score || self.after.error.is_some())
    }

    /// What the change is worth on this task. An error of its own making counts as a full loss.
    pub fn gain(&self, objective: &Objective) -> f64 {
        let worth = |mark: &Mark| {
            mark.score
                - (objective.per_1k_tokens * mark.tokens as f64
                    + objective.per_second * mark.millis as f64)
                    / 1000.0
        };
        match (&self.before.error, &self.after.error) {
            (Some(_), _) => 0.0,
            (None, Some(_)) => -1.0,
            (None, None) => worth(&self.after) - worth(&self.before),
        }
    }

    fn counts(&self) -> Counts {
        let change = |of: fn(&Mark) -> u64| match self.after.error {
            None => (of(&self.after) as i64).saturating_sub(of(&self.before) as i64),
            Some(_) => 0,
        };
        Counts {
            tasks: 1,
            fixed: self.is_fixed().into(),
            broke: self.is_broken().into(),
            errored: self.is_void().into(),
            score: ((self.after.score - self.before.score) * Counts::ONE as f64).round() as i64,
            tokens: change(|mark| mark.tokens),
            millis: change(|mark| mark.millis),
        }
    }
}

#[derive(Default)]
pub(super) struct Pairs(pub Vec<Pair>);

impl Pairs {
    pub fn counts(&self) -> Counts {
        self.0.iter().map(Pair::counts).sum()
    }

    pub fn gain(&self, objective: &Objective) -> f64 {
        self.0.iter().map(|pair| pair.gain(objective)).sum()
    }

    pub fn z(&self, objective: &Objective) -> f64 {
        stats::z(self.0.iter().map(|pair| pair.gain(objective)))
    }

    /// The cases whose score changed.
    pub fn discordant(&self) -> Vec<Arc<Case>> {
        self.0
            .iter()
            .filter(|pair| pair.is_fixed() || pair.is_broken())
            .map(|pair| pair.case.clone())
            .collect()
    }

    /// Counts by the values of `keys`, the only tags that may leave the node.
    pub fn evidence(&self, keys: &BTreeSet<String>) -> Evidence {
        let mut cells: BTreeMap<Tags, Counts> = BTreeMap::new();
        let mut runs = Hasher::new("runs");
        for pair in &self.0 {
            let tags = keys
                .iter()
                .filter_map(|key| Some((key.clone(), pair.case.task.tags.get(key)?.clone())));
            *cells.entry(tags.collect()).or_default() += pair.counts();
            runs = runs.digest(pair.before.run.1).digest(pair.after.run.1);
        }
        let mut slices: Vec<_> =
            cells.into_iter().map(|(tags, counts)| Slice { tags, counts }).collect();
        slices.sort_by_key(|slice| std::cmp::Reverse(slice.counts.tasks));
        let can_stand = |slice: &Slice| {
            slice.counts.tasks >= MIN_SLICE
                && !slice.tags.is_empty()
                && protocol::Scope::of_tags(&slice.tags).is_ok()
        };
        let (mut slices, mut rest): (Vec<_>, Vec<_>) = slices.into_iter().partition(can_stand);
        rest.extend(slices.drain(slices.len().min(Evidence::MAX_SLICES - 1)..));
        if !rest.is_empty() {
            slices.push(Slice {
                tags: Tags::new(),
                counts: rest.iter().map(|slice| slice.counts).sum(),
            });
        }
        Evidence { slices, runs: runs.finish() }
    }

    /// Adds what the journal keeps of a comparison.
    pub fn describe(&self, record: Record, keys: &BTreeSet<String>) -> Record {
        let ids = |pick: fn(&Pair) -> bool| {
            let ids: BTreeSet<_> = self
                .0
                .iter()
                .filter(|pair| pick(pair))
                .map(|pair| pair.case.task.id.clone())
                .collect();
            Vec::from_iter(ids)
        };
        let marks = self.0.iter().flat_map(|pair| [&pair.before, &pair.after]);
        Record {
            evidence: Some(self.evidence(keys)),
            fixed: ids(Pair::is_fixed),
            broke: ids(Pair::is_broken),
            runs: marks.filter(|mark| mark.error.is_none()).map(|mark| mark.run).collect(),
            ..record
        }
    }
}
