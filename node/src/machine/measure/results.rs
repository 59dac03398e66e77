//! The results at hand, and the requests for those that are not.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use protocol::{Digest, Resolved};

use super::pairs::{Pair, Pairs};
use crate::machine::{Case, Mark, Marks, Rollout, Screened, Variant, Work};

/// The worker has every run, so marks are only a short cut, and can be dropped between activities.
const MARKS_KEPT: usize = 20_000;

/// Why a procedure cannot go on.
pub(crate) enum Halt {
    Need(Work),
    /// The budget of rollouts or time does not cover the next step.
    Spent,
    Failed(String),
}

type Key = (Digest, Digest, u64);

fn key(rollout: &Rollout) -> Key {
    (rollout.case.key, rollout.harness.digest, rollout.repeat)
}

pub(crate) fn rollouts_of(variant: &Variant, cases: &[Arc<Case>], repeat: u64) -> Vec<Rollout> {
    cases
        .iter()
        .map(|case| Rollout { case: case.clone(), harness: variant.for_task(&case.task), repeat })
        .collect()
}

/// The cases that get other files from `after` than from `before`. The rest cannot change.
pub(crate) fn affected(before: &Variant, after: &Variant, cases: &[Arc<Case>]) -> Vec<Arc<Case>> {
    let differs =
        |case: &&Arc<Case>| before.for_task(&case.task).digest != after.for_task(&case.task).digest;
    cases.iter().filter(differs).cloned().collect()
}

pub(crate) struct RolloutResults {
    pub meter: u64,
    /// The meter may not pass this.
    pub limit: u64,
    pub time: Option<Duration>,
    max_errors: f64,
    marks: HashMap<Key, Mark>,
    /// Rollouts that the worker could not afford, and under which limit.
    short: HashMap<Key, u64>,
    asked_limit: u64,
    /// Whether the worker has refused the evolver its money in this round.
    pub is_out_of_money: bool,
    checks: HashMap<Digest, Option<String>>,
    checking: Digest,
    /// The result of the last grouping job, until it is taken.
    pub grouped: Option<Option<Screened>>,
}

impl RolloutResults {
    pub fn new(meter: u64, max_errors: f64) -> Self {
        let (marks, short, checks, checking) = Default::default();
        Self {
            meter,
            limit: meter,
            time: None,
            max_errors,
            marks,
            short,
            asked_limit: 0,
            is_out_of_money: false,
            checks,
            checking,
            grouped: None,
        }
    }

    pub fn affordable(&self) -> usize {
        usize::try_from(self.limit.saturating_sub(self.meter)).unwrap_or(usize::MAX)
    }

    pub fn take(&mut self, marks: Marks) {
        for (rollout, mark) in marks {
            match mark {
                Some(mark) => drop(self.marks.insert(key(&rollout), mark.for_trial())),
                None => drop(self.short.insert(key(&rollout), self.asked_limit)),
            }
        }
    }

    pub fn take_check(&mut self, complaint: Option<String>) {
        self.checks.insert(self.checking, complaint);
    }

    /// Ends an activity. What failed or could not be afforded may be asked for again.
    pub fn tidy(&mut self) {
        if self.marks.len() > MARKS_KEPT {
            self.marks = HashMap::new();
        }
        self.marks.retain(|_, mark| mark.error.is_none());
        self.short.clear();
        self.checks.clear();
        self.grouped = None;
    }

    /// Money that was short in the last round may be there again.
    pub fn begin_round(&mut self) {
        self.short.clear();
        self.is_out_of_money = false;
    }

    pub fn need(&self, work: Work) -> Halt {
        let is_paid = matches!(work, Work::Propose(_) | Work::ProposeEach(_));
        if self.time == Some(Duration::ZERO) || self.is_out_of_money && is_paid {
            Halt::Spent
        } else {
            Halt::Need(work)
        }
    }

    pub fn marks(
        &mut self,
        variant: &Variant,
        cases: &[Arc<Case>],
        repeat: u64,
    ) -> Result<Vec<Mark>, Halt> {
        self.all_of(rollouts_of(variant, cases, repeat))
    }

    /// The marks of those rollouts that the budget and the time cover. All are run in one job.
    pub fn some_of(&mut self, rollouts: Vec<Rollout>) -> Result<Vec<Option<Mark>>, Halt> {
        let mut asked = HashSet::new();
        let is_missing = |r: &&Rollout| !self.marks.contains_key(&key(r)) && asked.insert(key(r));
        let missing: Vec<_> = rollouts.iter().filter(is_missing).cloned().collect();
        let is_short =
            missing.iter().any(|rollout| self.short.get(&key(rollout)) == Some(&self.limit));
        if missing.is_empty() || is_short || self.time == Some(Duration::ZERO) {
            return Ok(rollouts
                .iter()
                .map(|rollout| self.marks.get(&key(rollout)).cloned())
                .collect());
        }
        self.asked_limit = self.limit;
        Err(Halt::Need(Work::Rollouts { rollouts: missing, limit: self.limit }))
    }

    pub fn all_of(&mut self, rollouts: Vec<Rollout>) -> Result<Vec<Mark>, Halt> {
        self.some_of(rollouts)?.into_iter().collect::<Option<_>>().ok_or(Halt::Spent)
    }

    /// Marks with a harness that is known to work, so that many errors mean an outage.
    pub fn baseline(
        &mut self,
        variant: &Variant,
        cases: &[Arc<Case>],
        repeat: u64,
    ) -> Result<Vec<Mark>, Halt> {
        let marks = self.marks(variant, cases, repeat)?;
        let errors: Vec<_> = cases
            .iter()
            .zip(&marks)
            .filter_map(|(case, mark)| Some((&case.task.id, mark.error.as_ref()?)))
            .collect();
        // A small batch may hold a few tasks that always fail without anything being down.
        let too_many = errors.len() as f64 > self.max_errors * cases.len() as f64
            && errors.len() >= cases.len().min(5);
        match errors.first().filter(|_| too_many) {
            Some((id, error)) => Err(Halt::Failed(format!(
                "{} of {} rollouts failed, the first on task {id}: {error}",
                errors.len(),
                cases.len()
            ))),
            None => Ok(marks),
        }
    }

    /// Runs both arms. `after` is not run on a task that fails with `before`.
    pub fn compare(
        &mut self,
        before: &Variant,
        after: &Variant,
        cases: &[Arc<Case>],
        repeat: u64,
    ) -> Result<Pairs, Halt> {
        let old = self.marks(before, cases, repeat)?;
        let sound: Vec<_> = cases
            .iter()
            .zip(&old)
            .filter(|(_, mark)| mark.error.is_none())
            .map(|(case, _)| case.clone())
            .collect();
        let new = self.marks(after, &sound, repeat)?;
        if new.iter().filter(|mark| mark.error.is_some()).count() * 2 > new.len() {
            // Before the candidate is blamed, the old harness must show that the agent still works.
            self.baseline(before, &sound[..1], u64::MAX - self.marks_seed(after, &sound[0]))?;
        }
        let mut new = new.into_iter();
        let pair = |(case, before): (&Arc<Case>, Mark)| {
            let after = if before.error.is_none() {
                new.next().unwrap_or_default()
            } else {
                before.clone()
            };
            Pair { case: case.clone(), before, after }
        };
        Ok(Pairs(cases.iter().zip(old).map(pair).collect()))
    }

    /// A number that is new for each candidate, so that its control run cannot come from the cache.
    fn marks_seed(&self, candidate: &Variant, case: &Case) -> u64 {
        (candidate.for_task(&case.task).digest.number() ^ self.limit) >> 8
    }

    /// The same in one job, so that nobody waits for two.
    pub fn compare_at_once(
        &mut self,
        before: &Variant,
        after: &Variant,
        cases: &[Arc<Case>],
        repeat: u64,
    ) -> Result<Pairs, Halt> {
        self.all_of([before, after].map(|arm| rollouts_of(arm, cases, repeat)).concat())?;
        self.baseline(before, cases, repeat)?;
        self.compare(before, after, cases, repeat)
    }

    /// The check command's complaint about a harness.
    pub fn check(&mut self, command: &str, harness: Arc<Resolved>) -> Result<Option<String>, Halt> {
        self.checking = harness.digest;
        self.checks
            .get(&harness.digest)
            .cloned()
            .ok_or_else(|| self.need(Work::Check { command: command.to_owned(), harness }))
    }
}
