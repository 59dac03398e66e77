//! Evidence: paired counts, which is all that a node says about its tasks.

use std::{fmt, iter::Sum, ops::AddAssign};

use serde::{Deserialize, Serialize};

use crate::{Digest, Tags};

/// The same tasks, run before and after a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub tasks: u32,
    pub fixed: u32,
    pub broke: u32,
    /// Pairs left out, because of an error that the change did not cause.
    pub errored: u32,
    /// The summed change in score, in millionths of a task.
    pub score: i64,
    pub tokens: i64,
    pub millis: i64,
}

impl Counts {
    /// What one task going from wrong to right adds to `score`.
    pub const ONE: i64 = 1_000_000;

    pub fn net(&self) -> i64 {
        i64::from(self.fixed) - i64::from(self.broke)
    }

    /// The same comparison, from the other side.
    pub fn reversed(self) -> Self {
        let [score, tokens, millis] =
            [self.score, self.tokens, self.millis].map(i64::saturating_neg);
        Self { fixed: self.broke, broke: self.fixed, score, tokens, millis, ..self }
    }

    /// `fixed - broke` in standard deviations of a change that does nothing.
    pub fn z(&self) -> f64 {
        let moved = f64::from(self.fixed) + f64::from(self.broke);
        if moved == 0.0 { 0.0 } else { self.net() as f64 / moved.sqrt() }
    }

    /// The trial rule: `broke - fixed > sqrt(fixed + broke)`.
    pub fn shows_harm(&self) -> bool {
        self.z() < -1.0
    }

    /// Whether so much broke that a harmful part may be hiding behind a helpful one.
    pub fn may_hide_harm(&self) -> bool {
        self.broke >= 3
    }

    fn is_possible(&self) -> bool {
        let moved = u64::from(self.fixed) + u64::from(self.broke);
        moved + u64::from(self.errored) <= u64::from(self.tasks)
            && self.score.unsigned_abs() <= u64::from(self.tasks) * Self::ONE.unsigned_abs()
    }
}

/// Sums saturate, because the numbers may be another member's.
impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.tasks = self.tasks.saturating_add(other.tasks);
        self.fixed = self.fixed.saturating_add(other.fixed);
        self.broke = self.broke.saturating_add(other.broke);
        self.errored = self.errored.saturating_add(other.errored);
        self.score = self.score.saturating_add(other.score);
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.millis = self.millis.saturating_add(other.millis);
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, counts| {
            sum += counts;
            sum
        })
    }
}

impl Counts {
    /// What a change did, to follow its subject: "broke 30 and fixed 3 of 60 hidden tasks". `noun` is
    /// in the singular.
    pub fn of(&self, noun: &str) -> String {
        let Self { tasks, fixed, broke, errored, .. } = *self;
        let moved = match (fixed, broke) {
            _ if tasks == 0 => return format!("was compared on no {noun}"),
            (0, 0) => "neither fixed nor broke any".into(),
            (_, 0) => format!("fixed {fixed}"),
            (0, _) => format!("broke {broke}"),
            _ if broke > fixed => format!("broke {broke} and fixed {fixed}"),
            _ => format!("fixed {fixed} and broke {broke}"),
        };
        let plural = if tasks == 1 { "" } else { "s" };
        let errors = (errored > 0).then(|| format!(" ({errored} could not be run)"));
        format!("{moved} of {tasks} {noun}{plural}{}", errors.unwrap_or_default())
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.of("task"))
    }
}

/// The counts of the tasks with these tags. No tags means all that are in no other slice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub tags: Tags,
    pub counts: Counts,
}

/// Counts by slice. The message that carries it is what is signed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// No task is in two slices.
    pub slices: Vec<Slice>,
    /// The digest of the immutable runs behind the counts.
    pub runs: Digest,
}

impl Evidence {
    pub const MAX_SLICES: usize = 32;

    pub fn total(&self) -> Counts {
        self.slices.iter().map(|slice| slice.counts).sum()
    }

    /// Whether the trial rule rejects it overall, or a slice is harmed beyond doubt.
    pub fn shows_harm(&self) -> bool {
        self.total().shows_harm() || self.has_harmed_slice()
    }

    /// There are many slices, so one of them would often fail the trial rule by chance.
    pub fn has_harmed_slice(&self) -> bool {
        self.slices.iter().any(|slice| slice.counts.z() < -2.0)
    }

    pub fn is_well_formed(&self) -> bool {
        let fits = |slice: &Slice| {
            slice.counts.is_possible() && crate::Scope::of_tags(&slice.tags).is_ok()
        };
        self.slices.len() <= Self::MAX_SLICES && self.slices.iter().all(fits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_in_words_have_no_zeros() {
        for ([tasks, fixed, broke, errored], words) in [
            ([0, 0, 0, 0], "was compared on no task"),
            ([1, 1, 0, 0], "fixed 1 of 1 task"),
            ([9, 0, 0, 0], "neither fixed nor broke any of 9 tasks"),
            ([9, 0, 2, 1], "broke 2 of 9 tasks (1 could not be run)"),
            ([9, 3, 2, 0], "fixed 3 and broke 2 of 9 tasks"),
        ] {
            let counts = Counts { tasks, fixed, broke, errored, ..Counts::default() };
            assert_eq!(counts.to_string(), words);
        }
    }
}
