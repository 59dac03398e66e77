//! One `evolve` from start to end, and what the held-out tasks say about it.

use std::fmt;

use serde::Serialize;

use super::{
    Ended, Evolution, Evolving,
    steps::{FEWEST_TO_TELL, NEGLIGIBLE},
};
use crate::{
    machine::{
        Action, Goal, Noise, Objective, Out, Record,
        measure::{Halt, Pairs, affected},
        staleness::Staleness,
    },
    stats::Interval,
    words::count,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Gain,
    NoGain,
    Undecided,
    Worse,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gain => "gain",
            Self::NoGain => "no-gain",
            Self::Undecided => "undecided",
            Self::Worse => "worse",
        })
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct HeldOut {
    pub before: f64,
    pub after: f64,
    /// The 95% interval of `after - before`.
    pub low: f64,
    pub high: f64,
    pub tasks: usize,
    /// Tasks left out, because they failed with the old harness too.
    pub errors: usize,
    pub fixed: Vec<String>,
    pub broke: Vec<String>,
    /// The mean change for each task.
    pub tokens: f64,
    pub seconds: f64,
    /// The change in score less the cost of tokens and time, if those have a price.
    pub objective: Option<Interval>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Conclusion {
    pub verdict: Verdict,
    pub held_out: HeldOut,
    pub rollouts: u64,
    pub adopted: usize,
    pub proposals: u32,
    pub waiting: usize,
    /// Tasks that an earlier adaptation had fixed, and that went wrong again in this run.
    pub forgotten: Vec<String>,
    pub noise: Option<Noise>,
    pub version: u64,
    /// Why no more proposals were made.
    pub stopped: String,
}

fn held_out(pairs: &Pairs, objective: &Objective) -> HeldOut {
    let counts = pairs.counts();
    let tasks = (counts.tasks - counts.errored) as usize;
    let mean = |sum: f64| sum / tasks.max(1) as f64 + 0.0;
    let Interval { low, high, .. } = pairs.interval(|pair| pair.after.score - pair.before.score);
    let Record { fixed, broke, .. } =
        pairs.describe(Record::new(Action::Verdict, ""), &Default::default());
    HeldOut {
        before: mean(pairs.0.iter().map(|pair| pair.before.score).sum()),
        after: mean(pairs.0.iter().map(|pair| pair.after.score).sum()),
        low,
        high,
        tasks,
        errors: counts.errored as usize,
        fixed,
        broke,
        tokens: mean(counts.tokens as f64),
        seconds: mean(counts.millis as f64) / 1000.0,
        objective: objective.has_costs().then(|| pairs.interval(|pair| pair.gain(objective))),
    }
}

impl Evolving<'_> {
    /// Runs the loop for a node that is in no round, and ends with the verdict.
    pub fn evolve_alone(
        &mut self,
        staleness: &mut Staleness,
        out: &mut Out,
    ) -> Result<(Conclusion, Option<Ended>), Halt> {
        if self.state.evolution.is_none() {
            // Asked again, the evolver gets another look: what it returned before costs nothing.
            self.state.barren = Default::default();
            self.begin_evolution(None);
        }
        let evolution = self.state.evolution.clone().unwrap_or_default();
        let (plan, budget) = (self.measurer.plan(), self.settings.budget);
        // A third of the time is kept for reporting, as at most a third of the rollouts are.
        self.measurer.results.time =
            budget.time.map(|time| (time * 2 / 3).saturating_sub(evolution.spent));
        self.measurer
            .allow(evolution.first_meter.saturating_add(plan.evolving), self.installed.date());
        let retried = staleness.retry(self.settings, self.installed, self.measurer, out);
        if let Err(halt) = retried.and_then(|()| self.evolve(out)) {
            if matches!(halt, Halt::Failed(_)) {
                self.abandon_evolution();
            }
            return Err(halt);
        }
        let evolution = self.state.evolution.clone().unwrap_or_default();
        self.measurer.results.time = budget.time.map(|time| time.saturating_sub(evolution.spent));
        self.measurer
            .allow(evolution.first_meter.saturating_add(budget.rollouts), self.installed.date());
        let pairs = match self.run_held_out(
            &evolution,
            if self.settings.goal == Goal::Evolve { plan.held_out } else { 0 },
        ) {
            Err(Halt::Spent) => Pairs::default(),
            pairs => pairs?,
        };
        let forgotten = match self.forgotten(&evolution) {
            Err(Halt::Spent) => Vec::new(),
            forgotten => forgotten?,
        };
        Ok((self.conclude(&evolution, &pairs, forgotten, out), evolution.ended))
    }

    /// After an outage, a run that has adopted something resumes, so that it still gets its verdict.
    fn abandon_evolution(&mut self) {
        self.state.evolution.take_if(|evolution| evolution.adopted.is_empty());
        self.state.evolution.iter_mut().for_each(|evolution| evolution.faults = Default::default());
        *self.changed = true;
    }

    fn run_held_out(&mut self, evolution: &Evolution, tasks: usize) -> Result<Pairs, Halt> {
        let before = self.installed.current.without(&evolution.adopted.iter().copied().collect());
        match self.measurer.results.compare_at_once(
            &before,
            &self.installed.current,
            &self.tasks.held_out[..tasks],
            0,
        ) {
            Err(Halt::Spent) => {}
            all => return all,
        }
        let mut pairs = Pairs::default();
        // In parts, so that what the budget did cover is still reported.
        for cases in self.tasks.held_out[..tasks].chunks(tasks.div_ceil(2).max(16)) {
            let compared = self.measurer.results.baseline(&before, cases, 0).and_then(|_| {
                self.measurer.results.compare(&before, &self.installed.current, cases, 0)
            });
            match compared {
                Err(Halt::Spent) => break,
                compared => pairs.0.extend(compared?.0),
            }
        }
        Ok(pairs)
    }

    /// A steady agent has run both arms on these tasks. With a noisy one, a task that goes wrong
    /// once has not been forgotten.
    fn forgotten(&mut self, evolution: &Evolution) -> Result<Vec<String>, Halt> {
        if self.measurer.is_known_noisy() {
            return Ok(Vec::new());
        }
        let before = self.installed.current.without(&evolution.adopted.iter().copied().collect());
        let mut cases = affected(&before, &self.installed.current, &self.measurer.deciders());
        cases.retain(|case| self.measurer.is_regression_case(case));
        let pairs = self.measurer.results.compare(&before, &self.installed.current, &cases, 0)?;
        Ok(pairs
            .0
            .iter()
            .filter(|pair| pair.is_broken())
            .map(|pair| pair.case.task.id.clone())
            .collect())
    }

    fn conclude(
        &mut self,
        evolution: &Evolution,
        pairs: &Pairs,
        forgotten: Vec<String>,
        out: &mut Out,
    ) -> Conclusion {
        let mut held_out = held_out(pairs, &self.settings.objective);
        let stopped = evolution.ended.map(|ended| ended.to_string()).unwrap_or_default();
        let (low, high) = held_out
            .objective
            .map_or((held_out.low, held_out.high), |interval| (interval.low, interval.high));
        let verdict = if evolution.adopted.is_empty() {
            // The harness is the same, byte for byte, so the change is known exactly.
            (held_out.low, held_out.high) = (0.0, 0.0);
            let cut_short = evolution.judged == 0
                && matches!(evolution.ended, Some(Ended::Time | Ended::Rollouts))
                || self.trial.all_open().next().is_some()
                || !self.state.pending.is_empty()
                || !self.state.waiting.is_empty();
            let too_few = self.measurer.plan().hidden < FEWEST_TO_TELL;
            if cut_short || too_few || evolution.unconfirmed > 0 {
                Verdict::Undecided
            } else {
                Verdict::NoGain
            }
        } else if low > 0.0 {
            Verdict::Gain
        } else if high < 0.0 {
            Verdict::Worse
        } else if high < NEGLIGIBLE {
            Verdict::NoGain
        } else {
            Verdict::Undecided
        };
        let rollouts = self.measurer.results.meter - evolution.first_meter;
        if self.settings.goal == Goal::Evolve {
            let HeldOut { before, after, low, high, tasks, .. } = held_out;
            let held = count(tasks, "held-out task");
            let text = match (tasks, evolution.adopted.is_empty()) {
                (0, _) => format!("{verdict}; no held-out task was run"),
                (_, true) => format!(
                    "{verdict}; nothing was adopted, so the score on {held} stays {after:.3}"
                ),
                (_, false) => format!(
                    "{verdict}; the score on {held} went from {before:.3} to {after:.3} (95% interval \
                     of the change: {low:+.3} to {high:+.3})"
                ),
            };
            self.installed.record(
                pairs.describe(
                    Record { rollouts: Some(rollouts), ..Record::new(Action::Verdict, text) },
                    &self.settings.shared_tags,
                ),
                out,
            );
        }
        (self.state.evolution, *self.changed) = (None, true);
        Conclusion {
            verdict,
            held_out,
            rollouts,
            adopted: evolution.adopted.len(),
            proposals: evolution.proposals,
            waiting: self.state.waiting.len(),
            forgotten,
            noise: self.measurer.noise(),
            version: self.installed.history.version().number,
            stopped,
        }
    }
}
