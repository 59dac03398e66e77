//! The author's gate: validate a proposal, then let the hidden tasks decide.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{Entry, Manifest};

use super::{
    Node, Noise,
    lab::{Halt, Lab},
    pairs::{Pair, Pairs},
    state::Pending,
    variant::Variant,
};
use crate::{stats, tasks::Case};

/// The chance that a run with a noisy agent adopts anything worthless. The k-th confirmation
/// spends 1 / (k (k + 1)) of it, which adds up to all of it however many there are.
const FALSE_ADOPTION: f64 = 0.10;
/// A candidate must look this good, in standard deviations, before a confirmation is paid for.
const PROMISING: f64 = 1.0;
/// Gains smaller than this are rounding.
const NOTHING: f64 = 1e-9;

pub(super) const SMOKE: &str = "with it, the agent fails its smoke test";

pub(super) struct Ruling {
    pub passed: bool,
    pub text: String,
    pub pairs: Pairs,
    /// Whether a confirmation was used up.
    pub confirmed: bool,
    /// Whether it looked better, and more evidence might have shown that it is.
    pub in_doubt: bool,
}

impl Ruling {
    pub fn new(passed: bool, text: String, pairs: Pairs) -> Self {
        Self { passed, text, pairs, confirmed: false, in_doubt: false }
    }
}

impl Node {
    /// The hidden tasks that the budget covers, and the regression cases that are not among them.
    pub(super) fn deciders(&self) -> Vec<Arc<Case>> {
        let mut cases = self.tasks.hidden[..self.settings.plan(&self.tasks).hidden].to_vec();
        let room = cases.len() / 4;
        let earlier = self
            .state
            .regressions
            .iter()
            .rev()
            .filter(|task| cases.iter().all(|case| case.task.input != task.input));
        // If the file still has the task, its expected answer there is the one that counts.
        let current = |task: &protocol::Task| match self
            .tasks
            .all()
            .find(|case| case.task.input == task.input)
        {
            Some(case) => self
                .tasks
                .hidden
                .iter()
                .any(|hidden| Arc::ptr_eq(hidden, case))
                .then(|| case.clone()),
            None => Some(Case::new(task.clone(), &self.settings.tags)),
        };
        let earlier: Vec<_> = earlier.filter_map(current).take(room).collect();
        cases.extend(earlier);
        cases
    }

    /// Whether scores change by themselves. It is measured once for each agent.
    pub(super) fn is_noisy(&mut self) -> Result<bool, Halt> {
        if self.state.noise.is_none() && !self.settings.deterministic {
            let cases = &self.tasks.hidden[..self.settings.plan(&self.tasks).repeated];
            let first = self.lab.baseline(&self.current, cases, 0)?;
            let second = self.lab.baseline(&self.current, cases, 1)?;
            let counts_tokens = self.settings.objective.per_1k_tokens != 0.0;
            let both =
                first.iter().zip(&second).filter(|(a, b)| a.error.is_none() && b.error.is_none());
            let changed = both
                .clone()
                .filter(|(a, b)| a.score != b.score || counts_tokens && a.tokens != b.tokens);
            self.state.noise = Some(Noise { changed: changed.count(), tasks: both.count() });
            self.changed = true;
        }
        Ok(self.state.noise.is_some_and(|noise| noise.changed > 0)
            || self.settings.objective.per_second != 0.0)
    }

    /// The current entries with a proposal's, in the order that they would have once adopted.
    pub(super) fn with_proposal(&self, pending: &Pending) -> Arc<Variant> {
        let (key, mut last) = (pending.key(), crate::lock(&self.proposed));
        if let Some((_, variant)) = last.as_ref().filter(|(known, _)| *known == key) {
            return variant.clone();
        }
        let since = self.history.version().number + 1;
        let mut entries = self.entries().to_vec();
        entries.extend(pending.locals.iter().map(|local| Entry { since, ..local.entry.clone() }));
        Entry::sort(&mut entries);
        last.insert((key, Arc::new(self.current.with(entries)))).1.clone()
    }

    /// Why a proposal may not even be tried.
    pub(super) fn validate(
        &mut self,
        pending: &Pending,
        after: &Variant,
        cases: &[Arc<Case>],
    ) -> Result<Option<String>, Halt> {
        let manifest = Manifest::of(&self.current.base).unwrap_or_default();
        for adaptation in pending.adaptations() {
            if let Err(violation) = manifest.admits(&adaptation) {
                return Ok(Some(violation.to_string()));
            } else if !adaptation.is_well_formed() {
                return Ok(Some(format!(
                    "its edits to {} are over {} KiB",
                    adaptation.files(),
                    protocol::Adaptation::MAX_BYTES >> 10
                )));
            }
        }
        let mut seen = BTreeSet::new();
        let untagged = protocol::Task { tags: self.settings.tags.clone(), ..Default::default() };
        for task in cases.iter().map(|case| &case.task).chain([&untagged]) {
            let (old, new) = (self.current.for_task(task), after.for_task(task));
            if !seen.insert((old.digest, new.digest)) {
                continue;
            }
            if let Err(violation) = manifest.allows(&old.harness, &new.harness) {
                return Ok(Some(violation.to_string()));
            }
            if let Some(command) = manifest.check.as_ref().filter(|_| old.digest != new.digest)
                && let Some(complaint) = self.lab.check(command, new.clone())?
            {
                return Ok(Some(complaint));
            }
        }
        Ok(None)
    }

    pub(super) fn gate(&mut self, pending: &Pending) -> Result<Ruling, Halt> {
        let (before, after) = (self.current.clone(), self.with_proposal(pending));
        let cases = Lab::affected(&before, &after, &self.deciders());
        let refuse = |text: String| Ok(Ruling::new(false, text, Pairs::default()));
        if let Some(problem) = self.validate(pending, &after, &cases)? {
            return refuse(problem);
        }
        if cases.is_empty() {
            let text = "it changes nothing for any hidden task".to_owned();
            let skipped = after
                .resolve(&self.settings.tags)
                .skipped
                .iter()
                .copied()
                .find(|s| pending.ids().contains(&s.id));
            return match skipped {
                Some(skipped) => refuse(format!("it does not apply: {}", skipped.why)),
                None => Ok(Ruling::new(pending.by_owner, text, Pairs::default())),
            };
        }
        let noisy = self.is_noisy()?;
        let old = self.lab.baseline(&before, &cases, 0)?;
        let mut order: Vec<_> = cases.into_iter().zip(old).collect();
        // The smoke test comes first, on a task that works. Then those with room to improve.
        order.sort_by_key(|(_, mark)| (mark.error.is_some(), !noisy && mark.score >= 1.0));
        let (cases, room): (Vec<_>, Vec<_>) =
            order.into_iter().map(|(case, mark)| (case, 1.0 - mark.score)).unzip();
        let objective = self.settings.objective;
        let mut pairs = Pairs::default();
        while pairs.0.len() < cases.len() {
            let done = pairs.0.len();
            let end =
                if done == 0 { 1 } else { cases.len().min(done + cases.len().div_ceil(3).max(16)) };
            pairs.0.extend(self.lab.compare(&before, &after, &cases[done..end], 0)?.0);
            if let [Pair { before, after, .. }] = &pairs.0[..]
                && let (None, Some(error)) = (&before.error, &after.error)
            {
                let text = format!("{SMOKE}: {error}");
                return Ok(Ruling::new(false, text, pairs));
            }
            let hopeless = match noisy {
                true => end * 2 >= cases.len() && pairs.z(&objective) < 0.0,
                false => {
                    !objective.has_costs()
                        && pairs.gain(&objective) + room[end..].iter().sum::<f64>() <= NOTHING
                }
            };
            // Whether it is mixed shows only on all tasks.
            if hopeless
                && !pending.by_owner
                && before.base.get(protocol::capability::FILE).is_none()
            {
                break;
            }
        }
        let counts = pairs.counts();
        let text = format!("on hidden tasks it {counts}");
        if self.settings.no_regressions && !noisy && counts.broke > 0 {
            return Ok(Ruling::new(false, format!("{text}, and `no_regressions` is set"), pairs));
        }
        let passed = match (pending.by_owner, noisy) {
            (true, false) => !counts.shows_harm(),
            (true, true) => counts.z() > -2.0,
            (false, false) => pairs.gain(&objective) > NOTHING,
            (false, true) if pairs.z(&objective) >= PROMISING => {
                return self.confirm(&before, &after, &cases, &pairs);
            }
            (false, true) => false,
        };
        Ok(Ruling::new(
            passed,
            if passed || pending.by_owner { text } else { format!("no gain: {text}") },
            pairs,
        ))
    }

    /// A candidate that was picked for looking good must look good again, on runs that did not pick it.
    fn confirm(
        &mut self,
        before: &Variant,
        after: &Variant,
        cases: &[Arc<Case>],
        first: &Pairs,
    ) -> Result<Ruling, Halt> {
        let Some(evolution) = &mut self.state.evolution else { return Err(Halt::Spent) };
        // Fixed before the first run, so that neither the results nor a restart can change it.
        let size = *evolution.confirming.get_or_insert_with(|| {
            self.changed = true;
            cases.len().min(self.lab.affordable() / 2)
        });
        let turn = f64::from(evolution.confirmations + 1);
        if size == 0 {
            return Err(Halt::Spent);
        }
        let pairs = self.lab.compare_afresh(before, after, &cases[..size], self.state.fresh + 1)?;
        let (z, needed) = (
            pairs.z(&self.settings.objective),
            stats::z_above(FALSE_ADOPTION / (turn * (turn + 1.0))),
        );
        let broke_twice = |pair: &Pair| {
            let mut again =
                pairs.0.iter().filter(|other| other.case.key == pair.case.key).peekable();
            pair.is_broken() && again.peek().is_some() && again.all(Pair::is_broken)
        };
        let regressed = self.settings.no_regressions && first.0.iter().any(broke_twice);
        let passed = z >= needed && !regressed;
        let text = format!(
            "on fresh runs of hidden tasks it {} (z = {z:.1}, {needed:.1} needed)",
            pairs.counts()
        );
        let text = match (passed, regressed) {
            (true, _) => text,
            (false, true) => {
                format!("{text}, but a task broke every time, and `no_regressions` is set")
            }
            (false, false) => format!("not confirmed: {text}"),
        };
        Ok(Ruling {
            passed,
            text,
            pairs,
            confirmed: true,
            in_doubt: !passed && !regressed && z >= PROMISING,
        })
    }
}
