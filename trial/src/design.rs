//! Which factors go into which rollout of a pair.

use protocol::{Digest, Kind};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

/// Draws halves, so that over a wave any two factors are together about as often as apart.
pub struct Design {
    kinds: Vec<Kind>,
    /// Factors that cannot be in one harness.
    rivals: Vec<(usize, usize)>,
    /// For each two factors, how much more often they were together than apart.
    together: Vec<Vec<f64>>,
    random: ChaCha8Rng,
}

impl Design {
    /// `earlier` are the signs of these factors in the pairs so far, which new halves make up for.
    pub fn new(
        kinds: Vec<Kind>,
        rivals: Vec<(usize, usize)>,
        earlier: impl IntoIterator<Item = Vec<i8>>,
        seed: Digest,
    ) -> Self {
        let together = vec![vec![0.0; kinds.len()]; kinds.len()];
        let mut design = Self { kinds, rivals, together, random: ChaCha8Rng::from_seed(seed.0) };
        earlier.into_iter().for_each(|signs| design.count(&signs));
        design
    }

    fn count(&mut self, signs: &[i8]) {
        for (row, a) in self.together.iter_mut().zip(signs) {
            row.iter_mut().zip(signs).for_each(|(cell, b)| *cell += f64::from(a * b));
        }
    }

    fn toss(&mut self) -> i8 {
        if self.random.random() { 1 } else { -1 }
    }

    /// Each factor's sign: 1 for the first rollout, -1 for the second, and 0 for neither.
    pub fn halves(&mut self) -> Vec<i8> {
        let mut signs: Vec<_> = (0..self.kinds.len()).map(|_| self.toss()).collect();
        let order = self.order();
        for &at in order.iter().chain(&order) {
            let others = self.together[at].iter().zip(&signs).enumerate();
            let pull: f64 =
                others.filter(|(other, _)| *other != at).map(|(_, (n, s))| n * f64::from(*s)).sum();
            if pull != 0.0 {
                signs[at] = if pull > 0.0 { -1 } else { 1 };
            }
        }
        let signs = self.part_rivals(signs);
        self.count(&signs);
        signs
    }

    /// Halves that keep each kind together. Where edits are too small to measure one by one, these
    /// measure what a kind does as a whole, several times as well.
    pub fn halves_by_kind(&mut self) -> Vec<i8> {
        let mut tosses = std::collections::BTreeMap::new();
        let kinds = self.kinds.clone();
        let signs = kinds.iter().map(|kind| *tosses.entry(kind).or_insert_with(|| self.toss()));
        let signs = signs.collect();
        self.part_rivals(signs)
    }

    fn order(&mut self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.kinds.len()).collect();
        order.shuffle(&mut self.random);
        order
    }

    /// Rivals are levels of one factor, and "none of them" is a level too. Without it, a trial could
    /// say which is best, but not whether that one helps.
    fn part_rivals(&mut self, mut signs: Vec<i8>) -> Vec<i8> {
        let mut placed = vec![0; signs.len()];
        for at in self.order() {
            let rivals = self.rivals.iter().filter(|(a, b)| *a == at || *b == at);
            let taken: Vec<_> = rivals.map(|(a, b)| placed[a + b - at]).collect();
            if !taken.is_empty() {
                let free = [signs[at], -signs[at]].into_iter().find(|sign| !taken.contains(sign));
                signs[at] = free.filter(|_| self.random.random_bool(0.85)).unwrap_or(0);
            }
            placed[at] = signs[at];
        }
        signs
    }
}
