//! A Bayesian linear model of the differences in pairs.
//!
//! What a factor does for a team is the sum of its kind's mean effect, its own part, and a part
//! for that team. Its author has a further part, since an edit is written for its author's tasks.
//! All are normal, so the model is solved exactly. How large the parts are is chosen by likelihood.

mod agreement;

use std::collections::BTreeMap;

use agreement::chance_of_agreement;
use nalgebra::{DMatrix, DVector};
use protocol::{Estimate, Kind, Sums};
use serde::{Deserialize, Serialize};

use crate::{RULES, sums::cell};

type Matrix = DMatrix<f64>;
type Vector = DVector<f64>;

/// A prior so wide that a team's own tasks decide.
const OPEN_MINDED: f64 = 0.5;

/// A normal distribution for an effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Belief {
    pub mean: f64,
    pub spread: f64,
}

impl Belief {
    /// What is believed of a kind before any trial.
    pub const OF_NEW_KIND: Self = Self { mean: 0.0, spread: RULES.kind_spread };

    /// How far it is above nothing, in standard deviations.
    pub fn lead(self) -> f64 {
        if self.spread > 0.0 { self.mean / self.spread } else { 0.0 }
    }

    /// What is left of a belief about a kind once the harness has moved on. The first edits of a kind
    /// do the most, and no belief may become so firm that a later round cannot overturn it.
    pub fn a_round_later(self) -> Self {
        let spread = self.spread.hypot(self.mean * RULES.drift).hypot(RULES.kind_spread / 100.0);
        Self { spread: spread.min(RULES.kind_spread), ..self }
    }

    fn estimate(self, pairs: u32) -> Estimate {
        let (mean, margin) = (self.mean, 1.96 * self.spread);
        // Scores end at 1, but a price for tokens can take an effect further.
        let end = mean.abs().max(1.0);
        Estimate { mean, low: (mean - margin).max(-end), high: (mean + margin).min(end), pairs }
    }

    fn each(mean: &Vector, covariance: &Matrix) -> Vec<Self> {
        let of = |at| Self { mean: mean[at], spread: covariance[(at, at)].max(0.0).sqrt() };
        (0..mean.len()).map(of).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Factor {
    pub kind: Kind,
    /// How many usual factors of its kind it amounts to. At 0, its kind says nothing about it.
    pub size: f64,
    /// Whether it is a mass of small edits, which differs little from another of its kind.
    pub is_bulk: bool,
}

impl Factor {
    /// One proposal, or part of one.
    pub fn of(kind: Kind) -> Self {
        Self { kind, size: 1.0, is_bulk: false }
    }

    /// The variance of a part of its effect, if a usual factor's has this spread.
    fn variance(&self, spread: f64) -> f64 {
        let is_like_its_kind = self.is_bulk && self.size > 0.0;
        self.size.max(1.0)
            * (spread * if is_like_its_kind { RULES.bulk_spread } else { 1.0 }).powi(2)
    }
}

/// One team's evidence.
#[derive(Clone, Debug)]
pub struct Team {
    /// Of the pairs with random halves.
    pub sums: Sums,
    /// Of pairs with halves that were chosen for looking good. The guard does not count those.
    pub comparisons: Sums,
    /// Its agent gives the same score whenever nothing that matters has changed.
    pub steady: bool,
    /// The factors that it wrote.
    pub wrote: Vec<usize>,
    /// Whether its evidence counts for other teams too.
    pub is_pooled: bool,
}

impl Team {
    /// A node that works alone.
    pub fn alone(sums: Sums, steady: bool) -> Self {
        let comparisons = crate::add(sums.scores.len(), []);
        Self { sums, comparisons, steady, wrote: Vec::new(), is_pooled: true }
    }

    fn all_sums(&self) -> Sums {
        crate::add(self.sums.scores.len(), [&self.sums, &self.comparisons])
    }
}

/// A likelihood for all effects: `exp(score' x - x' precision x / 2)`.
#[derive(Clone)]
struct Likelihood {
    precision: Matrix,
    score: Vector,
}

/// `(1 + a b)` inverted, with the logarithm of its determinant.
fn invert(a: &Matrix, b: &Matrix) -> (Matrix, f64) {
    let size = a.nrows();
    let lu = (Matrix::identity(size, size) + a * b).lu();
    let log_determinant = lu.u().diagonal().iter().map(|pivot| pivot.abs().ln()).sum();
    (lu.try_inverse().unwrap_or_else(|| Matrix::zeros(size, size)), log_determinant)
}

impl Likelihood {
    fn none(factors: usize) -> Self {
        Self { precision: Matrix::zeros(factors, factors), score: Vector::zeros(factors) }
    }

    /// With a variance of 1 for each pair. Sums that no pairs could have given say nothing.
    fn of(sums: &Sums) -> Self {
        let factors = sums.scores.len();
        let precision = Matrix::from_fn(factors, factors, |a, b| sums.overlaps[cell(a, b)].into());
        let slack = Matrix::identity(factors, factors) * 1e-3 * f64::from(sums.pairs.max(1));
        let is_possible = |at: usize| {
            let most = (precision[(at, at)] * sums.squares)
                .min(f64::from(sums.tasks) * sums.task_squares[at]);
            sums.scores[at].powi(2) <= most * 1.01 + 1e-6
        };
        match (&precision + slack).cholesky().filter(|_| (0..factors).all(is_possible)) {
            Some(_) => Self { precision, score: Vector::from_column_slice(&sums.scores) },
            None => Self::none(factors),
        }
    }

    /// With no effect larger than a score can change, so that one team can pull the others only so far.
    fn bounded(mut self) -> Self {
        let most = self.precision.diagonal();
        self.score.zip_apply(&most, |score, most| *score = score.clamp(-most.abs(), most.abs()));
        self
    }

    fn scaled(&self, weight: f64) -> Self {
        Self { precision: &self.precision * weight, score: &self.score * weight }
    }

    /// What it says about `x` if it is about `x` plus something of this covariance, and the
    /// logarithm of the constant that this leaves.
    fn blurred(&self, covariance: &Matrix) -> (Self, f64) {
        let (inverse, log_determinant) = invert(&self.precision, covariance);
        let score = &inverse * &self.score;
        let constant = (self.score.dot(&(covariance * &score)) - log_determinant) / 2.0;
        (Self { precision: inverse * &self.precision, score }, constant)
    }

    /// What it says about `x - centre`, and the logarithm of the constant that this leaves.
    fn centred(&self, centre: &Vector) -> (Self, f64) {
        let pull = &self.precision * centre;
        let constant = self.score.dot(centre) - centre.dot(&pull) / 2.0;
        (Self { precision: self.precision.clone(), score: &self.score - pull }, constant)
    }

    /// The posterior mean and covariance under a normal prior.
    fn update(&self, mean: &Vector, covariance: &Matrix) -> (Vector, Matrix) {
        let Self { precision, score } = self.centred(mean).0.blurred(covariance).0;
        (mean + covariance * score, covariance - covariance * precision * covariance)
    }
}

/// The variance of one pair's difference. A task's repeats count as one cluster.
fn noise(sums: &Sums) -> f64 {
    let (tasks, factors) = (f64::from(sums.tasks.max(2)), sums.scores.len());
    let tested: Vec<_> = (0..factors).filter(|&at| sums.overlaps[cell(at, at)] > 0.0).collect();
    let between = |&at: &usize| (sums.task_squares[at] - sums.scores[at].powi(2) / tasks).max(0.0);
    let scatter: f64 = tested.iter().map(between).sum::<f64>() * tasks / (tasks - 1.0);
    let pairs: f64 = tested.iter().map(|&at| f64::from(sums.overlaps[cell(at, at)])).sum();
    let count = tested.len().max(1) as f64;
    (scatter + count * usual_square(sums)) / (pairs + count)
}

/// The squared difference of a pair that moved. One imagined such pair is added to every variance,
/// so that a few pairs which all agree do not give certainty.
fn usual_square(sums: &Sums) -> f64 {
    if sums.moved == 0 { 1.0 } else { (sums.squares / f64::from(sums.moved)).max(1e-12) }
}

/// Each factor's effect, going by these sums alone. For a steady agent, the question is what happens
/// to these very tasks, so pairs that repeat a task under other halves are independent.
pub(crate) fn by_itself(sums: &Sums, steady: bool) -> Vec<Belief> {
    let (factors, data) = (sums.scores.len(), Likelihood::of(sums));
    let prior = Matrix::identity(factors, factors) * OPEN_MINDED.powi(2) * usual_square(sums);
    let fit = |noise: f64| data.scaled(1.0 / noise).update(&Vector::zeros(factors), &prior);
    let (mut mean, mut covariance) = fit(noise(sums));
    if steady {
        let left = (sums.squares - 2.0 * data.centred(&mean).1).max(0.0);
        let fitted = (&covariance * &data.precision).trace() / noise(sums);
        let freedom = (f64::from(sums.pairs) - fitted).max(1.0);
        (mean, covariance) = fit(noise(sums).min((left + usual_square(sums)) / freedom));
    }
    Belief::each(&mean, &covariance)
}

/// How unexpected a spread is, as a logarithm. The first of the choices is the expected one.
fn surprise(spread: f64, choices: &[f64]) -> f64 {
    (spread / choices[0]).ln().powi(2) / 2.0
}

pub(crate) struct TeamFit {
    pub pooled: Vec<Belief>,
    pub alone: Vec<Belief>,
    pub pairs: Vec<u32>,
}

/// What is believed of each factor and kind, after the evidence.
pub struct Fit {
    pub(crate) factors: Vec<Factor>,
    /// For a team that has not reported.
    pub(crate) newcomer: Vec<Belief>,
    pub(crate) teams: Vec<TeamFit>,
    pub(crate) chance_of_agreement: f64,
    /// The mean effect of a factor of each kind. The next round starts from it.
    pub kinds: BTreeMap<Kind, Belief>,
}

/// The covariance of a team's own parts.
fn team_covariance(factors: &[Factor], wrote: &[usize], team: f64, author: f64) -> Matrix {
    Matrix::from_fn(factors.len(), factors.len(), |a, b| {
        // An author offers what looked good to it, so its edits of a kind are high or low together.
        let both_own =
            wrote.contains(&a) && wrote.contains(&b) && factors[a].kind == factors[b].kind;
        let same = f64::from(a == b);
        same * factors[a].variance(team) + f64::from(both_own) * (same + 0.5) * author * author
    })
}

impl Fit {
    /// `kinds` is what earlier rounds have shown.
    pub fn new(factors: &[Factor], teams: &[Team], kinds: &BTreeMap<Kind, Belief>) -> Self {
        let count = factors.len();
        let prior = |kind: Kind| kinds.get(&kind).copied().unwrap_or(Belief::OF_NEW_KIND);
        let centre =
            Vector::from_iterator(count, factors.iter().map(|f| f.size * prior(f.kind).mean));
        let shared_covariance = |own: f64| {
            Matrix::from_fn(count, count, |a, b| {
                let (f, g) = (factors[a], factors[b]);
                f64::from(f.kind == g.kind) * f.size * g.size * prior(f.kind).spread.powi(2)
                    + f64::from(a == b) * f.variance(own)
            })
        };
        let weights = weights(teams);
        let data: Vec<_> = teams
            .iter()
            .zip(&weights)
            .map(|(t, weight)| {
                let data = Likelihood::of(&t.all_sums());
                if teams.len() > 1 { data.bounded() } else { data }.scaled(*weight)
            })
            .collect();
        let pooled = || teams.iter().zip(&data).filter(|(team, _)| team.is_pooled);

        // One team cannot tell its own part from the network's, nor edits from too small to measure.
        let is_alone = teams.len() == 1;
        let choices = |all: &'static [f64]| if is_alone { &all[..1] } else { all };
        let own_choices =
            RULES.own_spreads.iter().filter(|own| !is_alone || **own >= RULES.own_spreads[0]);
        let mut best = (f64::NEG_INFINITY, [0.0; 3], Likelihood::none(count));
        for &team_spread in choices(RULES.team_spreads) {
            for &author in choices(RULES.author_spreads) {
                let (mut all, mut fitness) = (Likelihood::none(count), 0.0);
                for (team, data) in pooled() {
                    let own_parts = team_covariance(factors, &team.wrote, team_spread, author);
                    let (shared, constant) = data.blurred(&own_parts);
                    all.precision += shared.precision;
                    all.score += shared.score;
                    fitness += constant;
                }
                let (all, constant) = all.centred(&centre);
                fitness += constant
                    - surprise(team_spread, RULES.team_spreads)
                    - surprise(author, RULES.author_spreads);
                for &own in own_choices.clone() {
                    let (left, constant) = all.blurred(&shared_covariance(own));
                    let fitness = fitness + constant - surprise(own, RULES.own_spreads);
                    if fitness > best.0 {
                        best = (fitness, [own, team_spread, author], left);
                    }
                }
            }
        }
        let (_, [own, team_spread, author], left) = best;
        let prior_covariance = shared_covariance(own);
        let mean = &centre + &prior_covariance * &left.score;
        let covariance =
            &prior_covariance - &prior_covariance * &left.precision * &prior_covariance;

        let of_kind = |kind: Kind| {
            let Belief { mean, spread } = prior(kind);
            let link = factors.iter().map(|f| f64::from(f.kind == kind) * f.size * spread * spread);
            let link = Vector::from_iterator(count, link);
            let variance = spread * spread - link.dot(&(&left.precision * &link));
            (kind, Belief { mean: mean + link.dot(&left.score), spread: variance.max(0.0).sqrt() })
        };
        let of_team = |(team, data): (&Team, &Likelihood)| {
            let own_parts = team_covariance(factors, &team.wrote, team_spread, author);
            let (mean, covariance) = if team.is_pooled {
                let (shrink, _) = invert(&own_parts, &data.precision);
                let spread = &shrink * &own_parts + &shrink * &covariance * shrink.transpose();
                (shrink * (&mean + own_parts * &data.score), spread)
            } else {
                data.update(&mean, &(&covariance + own_parts))
            };
            let sums = team.all_sums();
            TeamFit {
                pooled: Belief::each(&mean, &covariance),
                alone: by_itself(&sums, team.steady),
                pairs: (0..count).map(|at| sums.overlaps[cell(at, at)] as u32).collect(),
            }
        };
        let witnesses = teams.iter().zip(&weights).filter(|(team, _)| team.is_pooled);
        let witnesses: Vec<_> = witnesses.map(|(team, weight)| (team, *weight)).collect();
        // Edits may help every team, or only their authors. Each test gets half of the chance.
        let of_all = chance_of_agreement(&witnesses, count, |_, _| true);
        let of_authors =
            chance_of_agreement(&witnesses, count, |team, at| team.wrote.contains(&at));
        let unknown = team_covariance(factors, &[], team_spread, author);
        Self {
            factors: factors.to_vec(),
            newcomer: Belief::each(&mean, &(&covariance + unknown)),
            teams: teams.iter().zip(&data).map(of_team).collect(),
            chance_of_agreement: 2.0 * of_all.min(of_authors),
            kinds: factors.iter().map(|factor| of_kind(factor.kind)).collect(),
        }
    }

    /// What a factor does for a team, or with `None` for a team of which nothing is known.
    pub fn belief(&self, factor: usize, team: Option<usize>) -> Belief {
        team.map_or(&self.newcomer, |team| &self.teams[team].pooled)[factor]
    }

    /// The same for a person. Where a team's own tasks overrule the others', it is what they say.
    pub fn estimate(&self, factor: usize, team: Option<usize>) -> Estimate {
        let Some(team) = team.map(|team| &self.teams[team]) else {
            let pairs =
                self.teams.iter().map(|team| team.pairs[factor]).fold(0, u32::saturating_add);
            return self.newcomer[factor].estimate(pairs);
        };
        let (alone, pooled) = (team.alone[factor], team.pooled[factor]);
        let overrules = alone.lead().abs() > RULES.clear
            && (alone.mean - pooled.mean).abs() > alone.spread * 2.0;
        if overrules { alone } else { pooled }.estimate(team.pairs[factor])
    }
}

/// What one pair of each team weighs: less for a noisy team, and never so much that the team
/// outweighs the middle one by more than the bound.
fn weights(teams: &[Team]) -> Vec<f64> {
    let all: Vec<_> = teams.iter().map(Team::all_sums).collect();
    let total = |sums: &Sums| f64::from(sums.pairs) / noise(sums);
    let mut totals: Vec<_> = all.iter().map(total).filter(|total| *total > 0.0).collect();
    totals.sort_by(f64::total_cmp);
    // Of two, the middle one is the larger: a short report must not discount a full one.
    let middle = if totals.len() == 2 { 1 } else { totals.len().saturating_sub(1) / 2 };
    let bound = totals.get(middle).map_or(0.0, |total| total * RULES.weight_bound);
    all.iter().map(|sums| total(sums).min(bound) / f64::from(sums.pairs.max(1))).collect()
}
