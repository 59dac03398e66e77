//! The same tasks, before and after, and the evidence that they amount to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{Counts, Estimate, Evidence, Hasher, Slice, Tags};

use crate::{
    machine::{Case, Mark, Objective, Record},
    stats,
};

/// A smaller slice would say too much about single tasks, and too little about anything else.
pub(crate) const MIN_SLICE: u32 = 5;

/// A task's values of `keys`, the only tags that may leave the node.
pub(crate) fn shared_tags(case: &Case, keys: &BTreeSet<String>) -> Tags {
    keys.iter().filter_map(|key| Some((key.clone(), case.task.tags.get(key)?.clone()))).collect()
}

/// Whether so many distinct tasks with these tags may be reported as a slice of their own.
pub(crate) fn can_be_reported(tags: &Tags, tasks: u32) -> bool {
    tasks >= MIN_SLICE && !tags.is_empty() && protocol::Scope::of_tags(tags).is_ok()
}

pub(crate) struct Pair {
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
        match (&self.before.error, &self.after.error) {
            (Some(_), _) => 0.0,
            (None, Some(_)) => -1.0,
            (None, None) => objective.worth(&self.after) - objective.worth(&self.before),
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
pub(crate) struct Pairs(pub Vec<Pair>);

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

    /// The mean of a difference, with its interval. Copies of one task are one observation, like
    /// the members of a family.
    pub fn interval(&self, difference: impl Fn(&Pair) -> f64) -> stats::Interval {
        let mut families: BTreeMap<_, (f64, usize)> = BTreeMap::new();
        for pair in self.0.iter().filter(|pair| !pair.is_void()) {
            let (sum, size) = families.entry(pair.case.cluster()).or_default();
            (*sum, *size) = (*sum + difference(pair), *size + 1);
        }
        stats::paired(&Vec::from_iter(families.into_values()))
    }

    pub fn estimate(&self, objective: &Objective) -> Estimate {
        let stats::Interval { mean, low, high } = self.interval(|pair| pair.gain(objective));
        Estimate { mean, low, high, pairs: self.0.len() as u32 }
    }

    /// As pairs of a joint trial, in which `after` has these factors and `before` has none.
    pub fn as_trial(&self, factors: &[usize], objective: &Objective) -> Vec<trial::Pair> {
        let of = |pair: &Pair| trial::Pair {
            task: pair.case.cluster(),
            signs: factors.iter().map(|&at| (at, 1.0)).collect(),
            difference: pair.gain(objective),
        };
        self.0.iter().filter(|pair| !pair.is_void()).map(of).collect()
    }

    /// The agent's complaint, if the comparison ended on its first task because the change made it fail.
    pub fn smoke(&self) -> Option<&str> {
        match &self.0[..] {
            [only] if !only.is_void() => only.after.error.as_deref(),
            _ => None,
        }
    }

    pub fn broken(&self) -> Vec<Arc<Case>> {
        self.0.iter().filter(|pair| pair.is_broken()).map(|pair| pair.case.clone()).collect()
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
        let mut cells: BTreeMap<Tags, (Counts, BTreeSet<_>)> = BTreeMap::new();
        let mut runs = Hasher::new("runs");
        for pair in &self.0 {
            let (counts, tasks) = cells.entry(shared_tags(&pair.case, keys)).or_default();
            *counts += pair.counts();
            tasks.insert(pair.case.cluster());
            runs = runs.digest(pair.before.run.1).digest(pair.after.run.1);
        }
        let slice = |(tags, (counts, _)): (&Tags, &(Counts, _))| Slice {
            tags: tags.clone(),
            counts: *counts,
        };
        let mut slices: Vec<_> = cells.iter().map(slice).collect();
        slices.sort_by_key(|slice| std::cmp::Reverse(slice.counts.tasks));
        // The counts take each repeat of a task for a task.
        let can_stand =
            |slice: &Slice| can_be_reported(&slice.tags, cells[&slice.tags].1.len() as u32);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_of_one_task_make_no_slice() {
        let is_named = |tasks: usize| {
            let pair = |turn: usize| {
                let tags = [("customer".into(), "acme".into())].into();
                let task =
                    protocol::Task { input: (turn % tasks).into(), tags, ..Default::default() };
                Pair {
                    case: Case::new(task, &Tags::new()),
                    before: Mark::default(),
                    after: Mark::default(),
                }
            };
            let evidence = Pairs((0..20).map(pair).collect()).evidence(&["customer".into()].into());
            evidence.slices.iter().any(|slice| !slice.tags.is_empty())
        };
        assert_eq!([1, 4, 5].map(is_named), [false, false, true]);
    }
}
