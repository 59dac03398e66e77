//! Intervals and tests for paired scores.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// An estimate with its 95% interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

fn t_quantile(freedom: usize) -> f64 {
    StudentsT::new(0.0, 1.0, freedom as f64).map_or(f64::INFINITY, |t| t.inverse_cdf(0.975))
}

/// The z that a change which does nothing exceeds with probability `alpha`.
pub(crate) fn z_above(alpha: f64) -> f64 {
    Normal::standard().inverse_cdf(1.0 - alpha)
}

/// The sum of paired differences, in standard deviations of a change that does nothing.
pub(crate) fn z(differences: impl Iterator<Item = f64>) -> f64 {
    let (sum, squares) =
        differences.fold((0.0, 0.0), |(sum, squares), d| (sum + d, squares + d * d));
    if squares > 0.0 { sum / squares.sqrt() } else { 0.0 }
}

/// The mean paired difference. Each item is one family: its summed difference and its size.
///
/// This is Agresti and Min's (2005) interval for matched pairs, which adds half an observation to
/// each cell, scaled to the largest difference seen so that it serves fractional scores too. It
/// counts families and not tasks, and uses Student's t, so a handful of tasks proves little.
pub fn paired(families: &[(f64, usize)]) -> Interval {
    let tasks = families.iter().map(|(_, size)| *size).sum::<usize>() as f64;
    if families.len() < 2 {
        return Interval {
            mean: families.first().map_or(0.0, |(sum, _)| sum / tasks),
            low: -1.0,
            high: 1.0,
        };
    }
    let total: f64 = families.iter().map(|(sum, _)| sum).sum();
    let size = tasks / families.len() as f64;
    let largest = families.iter().map(|(sum, size)| (sum / *size as f64).abs()).fold(0.0, f64::max);
    let step = size * if largest > 0.0 { largest } else { 1.0 };
    let padded = tasks + 2.0 * size;
    let centre = total / padded;
    let square = |sum: f64, size: f64| (sum - centre * size).powi(2);
    let spread = families.iter().map(|(sum, size)| square(*sum, *size as f64)).sum::<f64>()
        + (square(step, size) + square(-step, size)) / 2.0
        + square(0.0, size);
    let margin = t_quantile(families.len() - 1) * spread.sqrt() / padded;
    let mean = total / tasks;
    Interval {
        mean,
        low: (centre - margin).max(-1.0).min(mean),
        high: (centre + margin).min(1.0).max(mean),
    }
}

/// Wilson's interval for a mean of scores from 0 to 1. For fractional scores it is conservative.
pub fn proportion(mean: f64, tasks: usize) -> Interval {
    let (n, z) = (tasks.max(1) as f64, z_above(0.025));
    let centre = (mean + z * z / (2.0 * n)) / (1.0 + z * z / n);
    let margin = z * (mean * (1.0 - mean) / n + z * z / (4.0 * n * n)).sqrt() / (1.0 + z * z / n);
    Interval {
        mean,
        low: (centre - margin).clamp(0.0, mean),
        high: (centre + margin).clamp(mean, 1.0),
    }
}

/// Student's interval for the mean of independent values, such as one per seed.
pub fn across(values: &[f64]) -> Interval {
    let n = values.len() as f64;
    let mean = values.iter().sum::<f64>() / n.max(1.0);
    let variance =
        values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0).max(1.0);
    let margin =
        if values.len() < 2 { 1.0 } else { t_quantile(values.len() - 1) * (variance / n).sqrt() };
    Interval { mean, low: (mean - margin).max(0.0), high: (mean + margin).min(1.0) }
}

/// The smallest gain that would earn the verdict `gain`, if the change broke nothing and `noise`
/// of the tasks change their score by themselves.
pub fn smallest_gain(tasks: usize, noise: f64) -> Option<f64> {
    let flips = (noise * tasks as f64 / 2.0).round() as usize;
    let shows = |fixed: &usize| {
        let difference = |at| if at < flips { -1.0 } else { f64::from(at < 2 * flips + fixed) };
        paired(&(0..tasks).map(|at| (difference(at), 1)).collect::<Vec<_>>()).low > 0.0
    };
    (1..=tasks.saturating_sub(2 * flips)).find(shows).map(|fixed| fixed as f64 / tasks as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(fixed: usize, broke: usize, same: usize) -> Interval {
        paired(&[vec![(1.0, 1); fixed], vec![(-1.0, 1); broke], vec![(0.0, 1); same]].concat())
    }

    #[test]
    fn matches_agresti_and_min_on_binary_pairs() {
        // (30.5 - 10.5) / 1002, give or take 1.9623 * sqrt(41 - 400 / 1002) / 1002.
        let interval = of(30, 10, 960);
        assert!((interval.low - 0.00748).abs() < 1e-4 && (interval.high - 0.03244).abs() < 1e-4);
    }

    #[test]
    fn a_few_tasks_or_one_family_prove_nothing() {
        assert!(of(3, 0, 0).low < 0.0 && of(8, 0, 0).low > 0.0);
        assert!(paired(&[(40.0, 40), (0.0, 40), (0.0, 40)]).low < 0.0);
        assert_eq!(smallest_gain(3, 0.0), None);
    }

    #[test]
    fn a_small_steady_fractional_gain_shows() {
        assert!(paired(&[(0.05, 1); 20]).low > 0.0);
    }
}
