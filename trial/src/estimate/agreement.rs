//! Whether different tasks agree on which factors matter, as far as sums can tell.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::{Likelihood, Matrix, Team, Vector};

/// The chance that edits which do nothing on average make different tasks agree this well on which
/// factors matter. A team's tasks count for the factors that `counts` picks.
pub(super) fn chance_of_agreement(
    teams: &[(&Team, f64)],
    factors: usize,
    counts: fn(&Team, usize) -> bool,
) -> f64 {
    let (mut score, mut apart) = (Vector::zeros(factors), Vector::zeros(factors));
    let mut together = Matrix::zeros(factors, factors);
    for (team, weight) in teams {
        let counted = Vector::from_fn(factors, |at, _| f64::from(counts(team, at)) * weight);
        score += counted.component_mul(&Vector::from_column_slice(&team.sums.scores));
        apart += counted
            .map(|w| w * w)
            .component_mul(&Vector::from_column_slice(&team.sums.task_squares));
        together +=
            (&counted * counted.transpose()).component_mul(&Likelihood::of(&team.sums).precision);
    }
    // Satterthwaite's approximation. Factors that were often on together are fewer tests than they seem.
    let scatter = Matrix::from_fn(factors, factors, |a, b| {
        let alike =
            together[(a, b)].powi(2) / (together[(a, a)] * together[(b, b)]).max(f64::MIN_POSITIVE);
        apart[a] * apart[b] * alike
    });
    let freedom = apart.sum().powi(2) / scatter.sum();
    let agreement = freedom * score.norm_squared() / apart.sum();
    ChiSquared::new(freedom)
        .ok()
        .filter(|_| agreement.is_finite())
        .map_or(1.0, |chi| chi.sf(agreement))
}
