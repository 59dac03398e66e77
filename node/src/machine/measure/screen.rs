//! A joint trial that a node runs by itself on entries that are presumed to help: those of a version
//! whose trial it missed, and those that it uses when its agent has changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{AdaptationId, Counts, Digest, Estimate, Hasher};
use trial::{Decision, Factor, Fit, RULES, Standing, Team};

use super::{Draw, Halt, Layout, Measurer, Pairs, affected};
use crate::machine::Variant;

type Ids = BTreeSet<AdaptationId>;

const WAVES: usize = 2;

#[derive(Default)]
pub(crate) struct Screening {
    pub harmful: Ids,
    /// The harness with all the entries, against the one with none.
    pub whole: Counts,
    pub estimates: Vec<(Ids, Estimate)>,
}

impl Measurer {
    /// Whether this team loses from a change. A steady team does if its tasks lose on balance.
    pub(crate) fn loses(&self, counts: Counts) -> bool {
        trial::loses(counts, !self.is_known_noisy())
    }

    /// A comparison, and whether this team must not take the change.
    fn check_for_harm(
        &mut self,
        current: &Variant,
        before: &Variant,
        after: &Variant,
        name: Digest,
    ) -> Result<(Pairs, bool), Halt> {
        let cases = affected(before, after, &self.deciders());
        if cases.is_empty() {
            return Ok((Pairs::default(), false));
        }
        let check = self.check_once(current, before, after, &cases, name)?;
        let harms =
            self.loses(check.counts()) || self.regresses(current, before, after, &check, name)?;
        Ok((check, harms))
    }

    /// Which of the `suspects` among the entries of `after` this team must not use. They are tried
    /// one against another only if together they may do harm, or if `measure` is set.
    pub(crate) fn screen(
        &mut self,
        current: &Arc<Variant>,
        after: &Variant,
        suspects: &Ids,
        name: Digest,
        measure: bool,
    ) -> Result<Screening, Halt> {
        let step = |step: usize| Hasher::new("screen").digest(name).number(step as u64).finish();
        let before = after.without(suspects);
        let (check, harms) = self.check_for_harm(current, &before, after, step(0))?;
        let (whole, steady) = (check.counts(), !self.is_known_noisy());
        let mut screening = Screening { whole, ..Screening::default() };
        if check.0.is_empty() || !(harms || measure || steady && trial::may_hide_harm(whole)) {
            return Ok(screening);
        }
        let is_suspect = |at: &usize| suspects.contains(&after.entries[*at].id());
        let positions: Vec<_> = (0..after.entries.len()).filter(is_suspect).collect();
        // Half of the budget is for the waves, and the rest for the comparisons before and after.
        let most =
            if steady { RULES.steady_pairs } else { RULES.pairs_per_factor * RULES.factors_alone };
        let pairs =
            (self.settings.budget.rollouts as usize / if measure { 12 } else { 8 }).min(most);
        let room = (WAVES * pairs / RULES.pairs_per_factor).max(if measure {
            RULES.factors_alone
        } else {
            2
        });
        let groups = trial::group(&after.entries, &positions, |at| at, &BTreeSet::new(), room);
        let kind = |group: &[usize]| after.entries[group[0]].adaptation.kind();
        let all: Vec<_> = (0..groups.len()).collect();
        let mut results = check.as_trial(&all, &self.settings.objective);
        for wave in (1..=WAVES).filter(|_| groups.len() > 1 || !steady) {
            let layout = || Layout {
                all: after.with(after.entries.clone()),
                factors: groups
                    .iter()
                    .enumerate()
                    .map(|(at, g)| (at, kind(g), g.clone()))
                    .collect(),
                rivals: Vec::new(),
            };
            let drawn = self.draw(
                current,
                layout,
                Draw { name: step(wave), pairs, earlier: &results, skipped: 0, by_kind: false },
            );
            match self.run_pairs(current, &drawn) {
                Err(Halt::Spent) => break,
                more => results.extend(more?.into_iter().map(|(_, pair)| pair)),
            }
        }
        let factors: Vec<_> = groups.iter().map(|g| Factor::of(kind(g))).collect();
        let team = Team::alone(trial::sums(all.len(), &results), steady);
        let fit = Fit::new(&factors, &[team], &BTreeMap::new());
        for (at, group) in groups.iter().enumerate() {
            let ids: Ids = group.iter().map(|&at| after.entries[at].id()).collect();
            if fit.decide(at, Some(0), Standing::Presumed) == Decision::Drop {
                screening.harmful.extend(&ids);
            }
            screening.estimates.push((ids, fit.estimate(at, Some(0))));
        }
        if harms || !screening.harmful.is_empty() {
            let rest = after.without(&screening.harmful);
            match self.check_for_harm(current, &before, &rest, step(WAVES + 1)) {
                Err(Halt::Spent) if !harms => {}
                // With a steady agent, it is known whether leaving them out was for the better.
                Ok((rest, false)) if steady && !harms && rest.counts().score <= whole.score => {
                    screening.harmful.clear();
                }
                Ok((_, false)) => {}
                Ok((_, true)) if !harms => screening.harmful.clear(),
                Ok((_, true)) | Err(Halt::Spent) => screening.harmful.clone_from(suspects),
                Err(halt) => return Err(halt),
            }
        }
        Ok(screening)
    }
}
