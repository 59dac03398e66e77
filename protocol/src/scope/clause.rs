//! One conjunction of tag tests. A missing tag behaves as a value that no test names.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{MAX_KEYS, MAX_VALUES, MAX_WORD, Tags};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        match self {
            Self::In(set) => value.is_some_and(|value| set.contains(value)),
            Self::NotIn(set) => value.is_none_or(|value| !set.contains(value)),
        }
    }

    fn not(&self) -> Self {
        match self {
            Self::In(set) => Self::NotIn(set.clone()),
            Self::NotIn(set) => Self::In(set.clone()),
        }
    }

    fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::In(a), Self::In(b)) => Self::In(a & b),
            (Self::In(a), Self::NotIn(b)) | (Self::NotIn(b), Self::In(a)) => Self::In(a - b),
            (Self::NotIn(a), Self::NotIn(b)) => Self::NotIn(a | b),
        }
    }

    fn or(&self, other: &Self) -> Self {
        self.not().and(&other.not()).not()
    }

    fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::In(a), Self::In(b)) | (Self::NotIn(b), Self::NotIn(a)) => a.is_subset(b),
            (Self::In(a), Self::NotIn(b)) => a.is_disjoint(b),
            (Self::NotIn(_), Self::In(_)) => false,
        }
    }

    pub(super) fn values(&self) -> &BTreeSet<String> {
        let (Self::In(set) | Self::NotIn(set)) = self;
        set
    }
}

/// Holds no test that always passes or always fails, so every clause matches something.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Clause(pub(super) BTreeMap<String, Test>);

impl Clause {
    pub(super) fn is_always(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_bounded(&self) -> bool {
        let fits = |(key, test): (&String, &Test)| {
            let values = test.values();
            values.len() <= MAX_VALUES && values.iter().chain([key]).all(|w| w.len() <= MAX_WORD)
        };
        self.0.len() <= MAX_KEYS && self.0.iter().all(fits)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn matches(&self, tags: &Tags) -> bool {
        self.0.iter().all(|(key, test)| test.passes(tags.get(key).map(String::as_str)))
    }

    pub(super) fn reaches(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_none_or(|test| test.passes(Some(value)))
    }

    /// Adds a test. `None` means that nothing can match any more.
    pub(super) fn and(mut self, key: &str, test: &Test) -> Option<Self> {
        let test = self.0.remove(key).map_or_else(|| test.clone(), |old| old.and(test));
        match &test {
            Test::In(set) if set.is_empty() => return None,
            Test::NotIn(set) if set.is_empty() => {}
            _ => drop(self.0.insert(key.to_owned(), test)),
        }
        Some(self)
    }

    pub(super) fn intersect(&self, other: &Self) -> Option<Self> {
        other.0.iter().try_fold(self.clone(), |clause, (key, test)| clause.and(key, test))
    }

    pub(super) fn minus(&self, other: &Self) -> Vec<Self> {
        if self.intersect(other).is_none() {
            return vec![self.clone()];
        }
        other.0.iter().filter_map(|(key, test)| self.clone().and(key, &test.not())).collect()
    }

    fn implies(&self, other: &Self) -> bool {
        other.0.iter().all(|(key, test)| self.0.get(key).is_some_and(|own| own.implies(test)))
    }

    /// The union of two clauses, where one clause can say it.
    fn merge(&self, other: &Self) -> Option<Self> {
        if self.implies(other) {
            return Some(other.clone());
        }
        if other.implies(self) {
            return Some(self.clone());
        }
        if !self.keys().eq(other.keys()) {
            return None;
        }
        let mut differing = self.0.iter().zip(other.0.values()).filter(|((_, a), b)| a != b);
        let (((key, a), b), None) = (differing.next()?, differing.next()) else { return None };
        let mut merged = self.clone();
        merged.0.remove(key);
        merged.and(key, &a.or(b))
    }
}

/// The same union in fewer clauses, sorted.
pub(super) fn simplify(mut clauses: Vec<Clause>) -> Vec<Clause> {
    clauses.sort();
    let mut kept: Vec<Clause> = Vec::new();
    for mut clause in clauses {
        while let Some((at, merged)) =
            kept.iter().enumerate().find_map(|(at, old)| Some((at, old.merge(&clause)?)))
        {
            kept.remove(at);
            clause = merged;
        }
        kept.push(clause);
    }
    kept.sort();
    kept
}
