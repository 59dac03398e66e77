//! The trial of a node's own proposals: what is or was on it, and every pair that was run.
//!
//! It lasts from one run or round to the next, for as long as the agent stays the same.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{AdaptationId, Counts, Effects, Evidence, Kind, Slice, StoreError, Stored, Tags};
use serde::{Deserialize, Serialize};
use trial::{Factor, Fit, Look, Pair, Team};

use crate::machine::pending::Pending;

pub(super) const KEY: &str = "trial";
/// Beyond these, the oldest that are decided make room.
const FACTORS_KEPT: usize = 64;
const PAIRS_KEPT: usize = 3000;

/// What a proposal on trial needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Next {
    Wave,
    /// With a steady agent: a comparison by itself, on all hidden tasks.
    Comparison,
    /// That comparison was mixed, and running it again would say the same.
    Decision,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tested {
    pub ids: BTreeSet<AdaptationId>,
    kind: Kind,
    /// Until it is decided.
    pub open: Option<(Pending, Next)>,
    pub waves: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct OwnTrial {
    pub tested: Vec<Tested>,
    pub pairs: Vec<Pair>,
    /// All the waves ever run, so that no two are drawn alike.
    pub waves: u64,
}

/// How often the rollout with a proposal did better and worse than the one without.
fn counts<'a>(pairs: impl Iterator<Item = &'a Pair>, at: usize) -> Counts {
    let of_pair = |pair: &Pair| {
        let (_, sign) = pair.signs.iter().find(|(factor, _)| *factor == at)?;
        let gain = (f64::from(*sign) * pair.difference).clamp(-1.0, 1.0);
        let (fixed, broke, score) =
            ((gain > 0.0).into(), (gain < 0.0).into(), (gain * Counts::ONE as f64) as i64);
        Some(Counts { tasks: 1, fixed, broke, score, ..Counts::default() })
    };
    pairs.filter_map(of_pair).sum()
}

impl OwnTrial {
    pub fn load(stored: &Stored) -> Result<Self, StoreError> {
        Ok(stored.load(KEY)?.unwrap_or_default())
    }

    pub fn save<J>(&self, out: &mut Effects<J>) {
        out.save(KEY, self);
    }

    /// Forgets every result. What is open starts again.
    pub fn forget_results(&mut self) {
        self.pairs.clear();
        self.tested.retain(|tested| tested.open.is_some());
        for tested in &mut self.tested {
            tested.open.iter_mut().for_each(|(_, next)| *next = Next::Wave);
            tested.waves = 0;
        }
    }

    pub fn find(&self, pending: &Pending) -> Option<usize> {
        let ids = pending.ids();
        self.tested.iter().position(|tested| tested.ids == ids)
    }

    /// Puts a proposal on trial. One that was tried before keeps its results.
    pub fn open(&mut self, pending: &Pending) {
        let at = self.find(pending).unwrap_or_else(|| {
            let kind = pending.locals.first().map_or(Kind::Rule, |l| l.entry.adaptation.kind());
            self.tested.push(Tested { ids: pending.ids(), kind, open: None, waves: 0 });
            self.tested.len() - 1
        });
        (self.tested[at].open, self.tested[at].waves) = (Some((pending.clone(), Next::Wave)), 0);
        while self.tested.len() > FACTORS_KEPT
            && let Some(oldest) = self.tested.iter().position(|tested| tested.open.is_none())
        {
            self.tested.remove(oldest);
            for pair in &mut self.pairs {
                pair.signs.retain(|(at, _)| *at != oldest);
                pair.signs.iter_mut().for_each(|(at, _)| *at -= usize::from(*at > oldest));
            }
        }
        self.pairs.retain(|pair| !pair.signs.is_empty());
        self.pairs.drain(..self.pairs.len().saturating_sub(PAIRS_KEPT));
    }

    pub fn all_open(&self) -> impl Iterator<Item = (usize, &Pending, Next)> {
        let open = self.tested.iter().enumerate();
        open.filter_map(|(at, tested)| {
            tested.open.as_ref().map(|(pending, next)| (at, pending, *next))
        })
    }

    pub fn needing(&self, next: Next) -> Vec<usize> {
        self.all_open().filter(|(.., needs)| *needs == next).map(|(at, ..)| at).collect()
    }

    pub fn pending(&self, at: usize) -> &Pending {
        &self.tested[at].open.as_ref().expect("only open proposals are asked for").0
    }

    pub fn set_next(&mut self, at: usize, next: Next) {
        self.tested[at].open.iter_mut().for_each(|open| open.1 = next);
    }

    pub fn fit(&self, steady: bool) -> Fit {
        self.fit_without(steady, &BTreeSet::new())
    }

    /// The guard: whether the trial as a whole is more than noise. Its tasks must predict each other,
    /// or one proposal must stand out, or, where `comparisons_count`, the comparisons of single proposals must be more than luck. They
    /// count for a steady agent, unless a network's trial can take the proposals apart instead.
    pub fn is_confirmed(&self, comparisons_count: bool, look: Look) -> bool {
        let by_itself = |at: usize| {
            let is_alone = |pair: &&Pair| matches!(pair.signs[..], [(only, _)] if only == at);
            counts(self.pairs.iter().filter(is_alone), at)
        };
        comparisons_count
            && trial::stands_out(&Vec::from_iter((0..self.tested.len()).map(by_itself)))
            || !comparisons_count
                && look == Look::Last
                && trial::has_one_that_stands_out(&self.pairs, self.tested.len())
            || trial::is_predictive(&self.pairs, look, |tasks| self.fit_without(false, tasks))
    }

    /// The estimates as they would be without some tasks.
    pub fn fit_without(&self, steady: bool, tasks: &BTreeSet<u64>) -> Fit {
        let factors: Vec<_> = self.tested.iter().map(|tested| Factor::of(tested.kind)).collect();
        let sums = trial::sums(
            factors.len(),
            self.pairs.iter().filter(|pair| !tasks.contains(&pair.task)),
        );
        Fit::new(&factors, &[Team::alone(sums, steady)], &BTreeMap::new())
    }

    pub fn evidence(&self, at: usize) -> Evidence {
        let counts = counts(self.pairs.iter(), at);
        Evidence { slices: vec![Slice { tags: Tags::new(), counts }], ..Evidence::default() }
    }

    /// The pairs, as pairs of another trial, whose factors have these adaptations.
    pub fn pairs_for(&self, factors: &[BTreeSet<AdaptationId>]) -> Vec<Pair> {
        let shares = |tested: &Tested| -> Vec<(usize, f32)> {
            let share = |ids: &BTreeSet<_>| {
                tested.ids.intersection(ids).count() as f32 / ids.len().max(1) as f32
            };
            factors.iter().map(share).enumerate().filter(|(_, share)| *share > 0.0).collect()
        };
        let shares: Vec<_> = self.tested.iter().map(shares).collect();
        let translate = |pair: &Pair| {
            let mut signs: BTreeMap<usize, f32> = BTreeMap::new();
            for (at, sign) in &pair.signs {
                shares[*at]
                    .iter()
                    .for_each(|(to, share)| *signs.entry(*to).or_default() += sign * share);
            }
            let signs = signs.into_iter().map(|(to, sign)| (to, sign.clamp(-1.0, 1.0))).collect();
            Pair { signs, ..*pair }
        };
        self.pairs.iter().map(translate).filter(|pair| !pair.signs.is_empty()).collect()
    }
}
