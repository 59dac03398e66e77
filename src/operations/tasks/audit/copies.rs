//! Tasks that are nearly the same. Exact copies are always dealt to one split.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use node::tasks::{Extras, Tasks};
use protocol::{Task, text_of};

use super::flaw::{Flaw, Kind};
use crate::text::plain_words;

/// The share of their words that near copies have in common.
const ALIKE: f64 = 0.85;
/// Tasks are compared if all the least hashes of their words agree in one band. Two that are just
/// `ALIKE` are missed once in 300.
const BANDS: u64 = 6;
const HASHES: u64 = 3;
/// A task is compared with this many in each band.
const NEIGHBOURS: usize = 8;

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What two tasks must share to be copies.
fn solution(task: &Task) -> u64 {
    let repository = task.repository.as_ref().map(|it| (&it.commit, &it.test));
    hash((task.expected.to_string(), repository, Extras::of(task).trigger))
}

/// It reads at most `most` tasks of each split.
pub fn copies(tasks: &Tasks, most: usize) -> Vec<Flaw> {
    let splits = [&tasks.visible, &tasks.hidden, &tasks.held_out].into_iter().enumerate();
    let all = splits
        .flat_map(|(split, cases)| cases.iter().take(most).map(move |case| (split, &case.task)));
    let (mut seen, mut bands) =
        (Vec::<(usize, &Task, BTreeSet<u64>)>::new(), HashMap::<u64, Vec<usize>>::new());
    let (mut pairs, mut contradicted, mut answers) = (Vec::new(), Vec::new(), HashMap::new());
    for (split, task) in all {
        let (input, solution) = (text_of(&task.input), solution(task));
        if !task.expected.is_null()
            && task.assertions.is_empty()
            && *answers.entry(task.question_digest()).or_insert(solution) != solution
        {
            contradicted.push(task.id.clone());
        }
        let words: BTreeSet<_> = plain_words(&input).iter().map(hash).collect();
        let least = |seed: u64| {
            words.iter().map(|word| (word ^ hash(seed)).wrapping_mul(0x9e37_79b9_7f4a_7c15)).min()
        };
        let keys = (0..BANDS).map(|band| {
            hash((solution, band, Vec::from_iter((0..HASHES).map(|at| least(band * HASHES + at)))))
        });
        let keys: Vec<_> = keys.collect();
        let mut neighbours =
            keys.iter().filter_map(|key| bands.get(key)).flatten().map(|at| &seen[*at]);
        let is_copy = |(other_split, _, other): &&(usize, &Task, BTreeSet<u64>)| {
            let shared = other.intersection(&words).count();
            *other_split != split
                && shared > 0
                && shared as f64 >= ALIKE * (other.len() + words.len() - shared) as f64
        };
        pairs.extend(
            neighbours.find(is_copy).map(|(_, other, _)| [other.id.clone(), task.id.clone()]),
        );
        for key in keys {
            let band = bands.entry(key).or_default();
            band.extend((band.len() < NEIGHBOURS).then_some(seen.len()));
        }
        seen.push((split, task, words));
    }
    let copied = pairs.iter().map(|[_, copy]| copy.clone()).collect();
    let across = pairs
        .into_iter()
        .next()
        .map(|pair| Flaw { kind: Kind::DuplicateAcrossSplits { pair }, tasks: copied });
    across
        .into_iter()
        .chain(
            (!contradicted.is_empty())
                .then_some(Flaw { kind: Kind::Contradiction, tasks: contradicted }),
        )
        .collect()
}
