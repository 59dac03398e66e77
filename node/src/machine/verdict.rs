//! One `evolve` from start to end, and what the held-out tasks say about it.

use super::lab::Lab;
use std::fmt;

use serde::Serialize;

use super::{
    Action, Goal, Node, Noise, Objective, Out, Record,
    lab::Halt,
    pairs::Pairs,
    state::{Ended, Evolution},
};
use crate::stats::Interval;

/// "No gain" is said only when a gain of this size is ruled out.
pub(super) const NEGLIGIBLE: f64 = 0.05;
/// With fewer hidden tasks, a trial that adopted nothing has shown nothing either.
const FEWEST_TO_TELL: usize = 5;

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

impl Node {
    pub(super) fn evolve_alone(&mut self, out: &mut Out) -> Result<(), Halt> {
        if self.state.evolution.is_none() {
            // Asked again, the evolver gets another look: what it returned before costs nothing.
            self.state.barren = Default::default();
            self.begin_evolution(None);
        }
        let evolution = self.state.evolution.clone().unwrap_or_default();
        let (plan, budget) = (self.settings.plan(&self.tasks), self.settings.budget);
        // A third of the time is kept for reporting, as at most a third of the rollouts are.
        self.lab.time = budget.time.map(|time| (time * 2 / 3).saturating_sub(evolution.spent));
        self.lab.limit = self.capped(evolution.first_meter.saturating_add(plan.evolving));
        if let Err(halt) = self.retry_stale(out).and_then(|()| self.evolve(out)) {
            if matches!(halt, Halt::Failed(_)) {
                self.abandon_evolution();
            }
            return Err(halt);
        }
        let evolution = self.state.evolution.clone().unwrap_or_default();
        self.lab.time = budget.time.map(|time| time.saturating_sub(evolution.spent));
        self.lab.limit = self.capped(evolution.first_meter.saturating_add(budget.rollouts));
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
        self.conclude(&evolution, &pairs, forgotten, out);
        Ok(())
    }

    /// After an outage, a run that has adopted something resumes, so that it still gets its verdict.
    fn abandon_evolution(&mut self) {
        self.state.evolution.take_if(|evolution| evolution.adopted.is_empty());
        self.state.evolution.iter_mut().for_each(|evolution| evolution.faults = Default::default());
        self.changed = true;
    }

    fn run_held_out(&mut self, evolution: &Evolution, tasks: usize) -> Result<Pairs, Halt> {
        let before = self.current.without(&evolution.adopted.iter().copied().collect());
        match self.lab.compare_at_once(&before, &self.current, &self.tasks.held_out[..tasks], 0) {
            Err(Halt::Spent) => {}
            all => return all,
        }
        let mut pairs = Pairs::default();
        // In parts, so that what the budget did cover is still reported.
        for cases in self.tasks.held_out[..tasks].chunks(tasks.div_ceil(2).max(16)) {
            let compared = self
                .lab
                .baseline(&before, cases, 0)
                .and_then(|_| self.lab.compare(&before, &self.current, cases, 0));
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
        if self.is_known_noisy() {
            return Ok(Vec::new());
        }
        let before = self.current.without(&evolution.adopted.iter().copied().collect());
        let mut cases = Lab::affected(&before, &self.current, &self.deciders());
        cases
            .retain(|case| self.state.regressions.iter().any(|task| task.input == case.task.input));
        let pairs = self.lab.compare(&before, &self.current, &cases, 0)?;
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
    ) {
        let mut held_out = held_out(pairs, &self.settings.objective);
        let stopped = serde_json::json!(evolution.ended).as_str().unwrap_or_default().to_owned();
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
            let too_few = self.settings.plan(&self.tasks).hidden < FEWEST_TO_TELL;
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
        if self.settings.goal == Goal::Evolve {
            let HeldOut { before, after, low, high, tasks, .. } = held_out;
            let text = format!(
                "{verdict}: held-out score {before:.3} -> {after:.3} on {tasks} tasks, change \
                 {low:+.3} to {high:+.3}"
            );
            self.history.write(
                self.now,
                pairs.describe(Record::new(Action::Verdict, text), &self.settings.shared_tags),
                out,
            );
        }
        self.conclusion = Some(Conclusion {
            verdict,
            held_out,
            rollouts: self.lab.meter - evolution.first_meter,
            adopted: evolution.adopted.len(),
            proposals: evolution.proposals,
            waiting: self.state.waiting.len(),
            forgotten,
            noise: self.state.noise,
            version: self.history.version().number,
            stopped,
        });
        (self.state.evolution, self.changed) = (None, true);
    }

    /// A limit for the meter, lowered to what is left for today and for this month.
    pub(super) fn capped(&mut self, limit: u64) -> u64 {
        let budget = self.settings.budget;
        if budget.per_day.is_none() && budget.per_month.is_none() {
            return limit;
        }
        let moment = std::time::UNIX_EPOCH + std::time::Duration::from_millis(self.now.0);
        let date = humantime::format_rfc3339_seconds(moment).to_string();
        let spending = &mut self.state.spending;
        let mut limit = limit;
        for (period, name, cap) in [
            (&mut spending.day, &date[..10], budget.per_day),
            (&mut spending.month, &date[..7], budget.per_month),
        ] {
            // Only forwards, so that setting the clock back buys nothing.
            if name > period.0.as_str() {
                (*period, self.changed) = ((name.to_owned(), self.lab.meter), true);
            }
            limit = cap.map_or(limit, |cap| limit.min(period.1.saturating_add(cap)));
        }
        limit
    }
}
