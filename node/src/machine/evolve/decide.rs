//! The end of a node's own trial: choosing among the open proposals, and confirming the choice.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Digest, Hasher, Manifest};
use trial::{Decision, Fit, Look, RULES, Standing};

use super::{
    Ended, Evolution, Evolving,
    own_trial::{Next, OwnTrial},
};
use crate::machine::{
    Adopt, Bundle, Goal, Out, Sharing,
    measure::{Halt, Pairs, affected, rollouts_of},
    pending::Pending,
};

/// The most undecided proposals that go into one offer.
const MAX_TENTATIVE: usize = 12;

impl Evolving<'_> {
    /// The open proposals to use, best first, less those that overlap with a better one or do not fit.
    fn choose(&self, fit: &Fit, look: Look) -> Vec<usize> {
        // Before the last look, one that leads only a little can wait for more evidence.
        let standing = if look == Look::Last { Standing::Open } else { Standing::Doubted };
        let is_used = |at: &usize| fit.decide(*at, Some(0), standing) == Decision::Use;
        let mut ranked: Vec<_> = self.trial.all_open().map(|(at, ..)| at).filter(is_used).collect();
        ranked
            .sort_by(|a, b| fit.belief(*b, Some(0)).mean.total_cmp(&fit.belief(*a, Some(0)).mean));
        let manifest = Manifest::of(&self.installed.current.base).unwrap_or_default();
        let before = self.installed.current.resolve(&self.settings.tags);
        let mut chosen: Vec<&Pending> = Vec::new();
        ranked.retain(|&at| {
            let pending = self.trial.pending(at);
            let has_rival = chosen.iter().any(|other| other.overlaps(pending, &before.harness));
            chosen.push(pending);
            let after = self.installed.with_proposals(&chosen).resolve(&self.settings.tags);
            let ids = pending.ids();
            let fits = !has_rival
                && manifest.allows(&before.harness, &after.harness).is_ok()
                && after.skipped.iter().all(|skipped| !ids.contains(&skipped.id));
            chosen.truncate(chosen.len() - usize::from(!fits));
            fits
        });
        ranked
    }

    /// The last wave with a noisy agent. Each task compares the current harness with what would have
    /// been chosen without that task. The choice itself would look good on the tasks that made it,
    /// even if its edits only move single tasks and average to nothing.
    fn check_predictions(
        &mut self,
        name: Digest,
        look: Look,
    ) -> Result<(Pairs, Vec<trial::Pair>), Halt> {
        let cases = self.measurer.deciders();
        let mut choices: BTreeMap<Vec<usize>, Vec<_>> = BTreeMap::new();
        for fold in trial::folds(cases.iter().map(|case| case.cluster())) {
            let mut chosen = self.choose(&self.trial.fit_without(false, &fold), look);
            chosen.sort();
            choices
                .entry(chosen)
                .or_default()
                .extend(cases.iter().filter(|case| fold.contains(&case.cluster())).cloned());
        }
        let (before, mut arms) = (self.installed.current.clone(), Vec::new());
        for (chosen, cases) in choices {
            let after = self.installed.with_proposals(&Vec::from_iter(&self.merged(&chosen)));
            let cases = affected(&before, &after, &cases);
            if self.measurer.validate(&self.installed.current, &[], &after, &cases)?.is_none() {
                arms.push((chosen, after, cases));
            }
        }
        let repeat = self.measurer.repeat_for(name);
        let both = arms.iter().flat_map(|(_, after, cases)| {
            [&*before, after].map(|arm| rollouts_of(arm, cases, repeat))
        });
        self.measurer.results.all_of(both.flatten().collect())?;
        let (mut check, mut predicted) = (Pairs::default(), Vec::new());
        for (chosen, after, cases) in arms {
            let pairs = self.measurer.results.compare(&before, &after, &cases, repeat)?;
            predicted.extend(pairs.as_trial(&chosen, &self.settings.objective));
            check.0.extend(pairs.0);
        }
        Ok((check, predicted))
    }

    /// Ends a trial: compares the chosen proposals with the current harness, and adopts them if the
    /// trial as a whole is more than noise. If budget is left, another trial follows.
    pub(super) fn decide(&mut self, out: &mut Out) -> Result<(), Halt> {
        let (noisy, plan) = (self.measurer.is_known_noisy(), self.measurer.plan());
        let Evolution { ended, waves, is_last_trial, .. } = *self.evolution();
        if self.settings.goal == Goal::Propose {
            self.evolution().is_over = true;
            return Ok(());
        }
        // Fixed before the comparison spends anything, so that it is the same when that is done.
        let another = self.cost_of_deciding() * 2 + plan.batch + 2 * plan.pairs;
        let is_last = is_last_trial.unwrap_or(
            ended.is_some()
                || waves == 0
                || self.pools()
                || self.measurer.results.affordable() < another,
        );
        self.evolution().is_last_trial = Some(is_last);
        let has_no_more = is_last || self.is_out_of_ideas();
        let look = if has_no_more && !self.pools() { Look::Last } else { Look::Early };
        let takes_likely = self.settings.adopt == Adopt::Likely && look == Look::Last;
        let mut fit = self.trial.fit(!noisy);
        let chosen = self.choose(&fit, look);
        let comparisons_count = !noisy && !self.pools();
        let is_allowed =
            |trial: &OwnTrial| takes_likely || trial.is_confirmed(comparisons_count, look);
        // A noisy agent's last comparison is evidence for the guard too.
        if !chosen.is_empty() && (noisy && look == Look::Last || is_allowed(self.trial)) {
            let proposals = self.merged(&chosen);
            let (before, after) = (
                self.installed.current.clone(),
                self.installed.with_proposals(&Vec::from_iter(&proposals)),
            );
            let cases = affected(&before, &after, &self.measurer.deciders());
            if self.measurer.validate(&self.installed.current, &[], &after, &cases)?.is_none() {
                let name = Hasher::new("own check").number(self.trial.waves).finish();
                let (check, predicted) = match noisy {
                    true => self.check_predictions(name, look)?,
                    false => (
                        self.measurer.check_once(
                            &self.installed.current,
                            &before,
                            &after,
                            &cases,
                            name,
                        )?,
                        Vec::new(),
                    ),
                };
                let regressed = self.settings.no_regressions && {
                    let exact = self.measurer.check_once(
                        &self.installed.current,
                        &before,
                        &after,
                        &cases,
                        name,
                    )?;
                    self.measurer.regresses(
                        &self.installed.current,
                        &before,
                        &after,
                        &exact,
                        name,
                    )?
                };
                self.trial.pairs.extend(predicted);
                self.trial.waves += 1;
                fit = self.trial.fit(!noisy);
                let objective = self.settings.objective;
                let holds = if noisy {
                    check.z(&objective) > -RULES.harm
                } else {
                    check.gain(&objective) > 0.0
                };
                if holds && !regressed && (!noisy || is_allowed(self.trial)) {
                    self.adopt_chosen(&chosen, proposals, &check, &fit, out);
                }
            }
        }
        self.settle_open(&fit, is_last, out);
        if noisy {
            self.move_cursor();
        }
        let is_out_of_ideas = self.is_out_of_ideas();
        let evolution = self.evolution();
        (evolution.waves, evolution.is_last_trial) = (0, None);
        evolution.is_over = is_last || is_out_of_ideas;
        if evolution.is_over {
            let at_limit = evolution.proposals >= plan.most_proposals;
            evolution.ended.get_or_insert(match (at_limit, is_out_of_ideas) {
                (true, _) => Ended::ProposalLimit,
                (false, true) => Ended::NoMoreToOffer,
                (false, false) => Ended::Rollouts,
            });
        }
        self.trial.save(out);
        Ok(())
    }

    /// What is still open goes to the network, stays for the next trial if it leads, or is dropped.
    fn settle_open(&mut self, fit: &Fit, is_last: bool, out: &mut Out) {
        let lead = |at: usize| fit.belief(at, Some(0)).lead();
        let mut open: Vec<_> = self.trial.all_open().map(|(at, _, next)| (at, next)).collect();
        open.sort_by(|a, b| lead(b.0).total_cmp(&lead(a.0)));
        let pools = self.pools();
        for (rank, (at, next)) in open.into_iter().enumerate() {
            let locals = &self.trial.pending(at).locals;
            let may_leave =
                locals.iter().all(|local| matches!(local.sharing, Sharing::Ready { .. }));
            let is_untested = fit.estimate(at, Some(0)).pairs == 0;
            // A mixed comparison costs nothing to keep, and later ones may bear it out.
            let needed = if next == Next::Decision { RULES.lead } else { RULES.harm };
            let stays = lead(at) > needed || is_untested && is_last;
            if pools
                && may_leave
                && self.state.tentative.len() < MAX_TENTATIVE
                && lead(at) > -RULES.harm
            {
                let bundle = Bundle { locals: locals.clone(), evidence: self.trial.evidence(at) };
                self.state.tentative.push(bundle);
                self.trial.tested[at].open = None;
                self.evolution().unconfirmed += 1;
            } else if stays && rank < RULES.factors_alone / 2 {
                continue;
            } else {
                self.drop_from_trial(at, fit, out);
            }
        }
    }

    /// The chosen proposals, with each line that several of them add in one of them only.
    fn merged(&self, chosen: &[usize]) -> Vec<Pending> {
        let mut proposals: Vec<_> =
            chosen.iter().map(|&at| self.trial.pending(at).clone()).collect();
        let (mut held, mut seen) = (self.installed.entries().to_vec(), BTreeSet::new());
        for pending in &mut proposals {
            pending.locals.retain(|local| seen.insert(local.entry.id()));
            pending.leave_out_lines_of(&held);
            held.extend(pending.locals.iter().map(|local| local.entry.clone()));
        }
        proposals
    }
}
