//! Where an adaptation applies: a bounded union of clauses over tags.

mod clause;
mod text;

use std::sync::Arc;

use clause::{Clause, Test};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Tags;

/// These bounds keep a scope readable, and the algebra quick on input from other members.
const MAX_CLAUSES: usize = 16;
const MAX_KEYS: usize = 8;
const MAX_VALUES: usize = 4096;
const MAX_WORD: usize = 200;
/// A difference may pass through more clauses than its result has.
const MAX_WORKING_CLAUSES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error(
        "a scope is limited to {MAX_CLAUSES} alternatives of {MAX_KEYS} tags, each with \
         {MAX_VALUES} values of {MAX_WORD} bytes"
    )]
    TooComplex,
    #[error("{0}; write a scope as `global` or like `team in {{a, b}} and model not in {{c}}`")]
    Syntax(String),
}

/// A set of tag combinations. Clones are cheap.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope(Arc<[Clause]>);

impl Scope {
    pub fn global() -> Self {
        Self([Clause::default()].into())
    }

    pub fn nowhere() -> Self {
        Self([].into())
    }

    /// `key in {values}`.
    pub fn tag_in<V: Into<String>>(key: &str, values: impl IntoIterator<Item = V>) -> Self {
        let test = Test::In(values.into_iter().map(Into::into).collect());
        Self(Clause::default().and(key, &test).into_iter().collect())
    }

    /// The tasks that have all of these tags.
    pub fn of_tags(tags: &Tags) -> Result<Self, ScopeError> {
        let mut each = tags.iter().map(|(key, value)| Self::tag_in(key, [value]));
        each.try_fold(Self::global(), |all, one| all.intersect(&one))
    }

    pub fn is_global(&self) -> bool {
        self.0.iter().any(Clause::is_always)
    }

    pub fn is_nowhere(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, tags: &Tags) -> bool {
        self.0.iter().any(|clause| clause.matches(tags))
    }

    /// Whether some task with this tag is in the scope.
    pub fn reaches(&self, key: &str, value: &str) -> bool {
        self.0.iter().any(|clause| clause.reaches(key, value))
    }

    /// The tag keys that the scope looks at, with repeats.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(Clause::keys)
    }

    /// Each tag key with each value that the scope names for it, with repeats.
    pub fn values(&self) -> impl Iterator<Item = (&String, &String)> {
        let tests = self.0.iter().flat_map(|clause| &clause.0);
        tests.flat_map(|(key, test)| test.values().iter().map(move |value| (key, value)))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|a| other.0.iter().any(|b| a.intersect(b).is_some()))
    }

    /// Whether all of `other` lies inside. It is false where that is too complex to work out.
    pub fn contains(&self, other: &Self) -> bool {
        other.difference(self).is_ok_and(|rest| rest.is_empty())
    }

    pub fn intersect(&self, other: &Self) -> Result<Self, ScopeError> {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().filter_map(|b| a.intersect(b)));
        Self::bounded(pairs.collect())
    }

    pub fn union(&self, other: &Self) -> Result<Self, ScopeError> {
        Self::bounded(self.0.iter().chain(other.0.iter()).cloned().collect())
    }

    pub fn exclude(&self, other: &Self) -> Result<Self, ScopeError> {
        Self::bounded(self.difference(other)?)
    }

    fn difference(&self, other: &Self) -> Result<Vec<Clause>, ScopeError> {
        let mut rest = self.0.to_vec();
        for removed in other.0.iter() {
            rest = rest.iter().flat_map(|clause| clause.minus(removed)).collect();
            if rest.len() > MAX_WORKING_CLAUSES {
                return Err(ScopeError::TooComplex);
            }
            rest = clause::simplify(rest);
        }
        Ok(rest)
    }

    fn bounded(clauses: Vec<Clause>) -> Result<Self, ScopeError> {
        if clauses.len() > MAX_CLAUSES * MAX_CLAUSES {
            return Err(ScopeError::TooComplex);
        }
        let clauses = clause::simplify(clauses);
        if clauses.len() > MAX_CLAUSES || !clauses.iter().all(Clause::is_bounded) {
            return Err(ScopeError::TooComplex);
        }
        Ok(Self(clauses.into()))
    }
}

impl Serialize for Scope {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Scope {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            text::from_json(&Deserialize::deserialize(from)?)
        } else {
            let clauses = Vec::<Clause>::deserialize(from)?;
            Self::bounded(clauses.iter().filter_map(|c| Clause::default().intersect(c)).collect())
        }
        .map_err(de::Error::custom)
    }
}
