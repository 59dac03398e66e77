//! Which visible tasks the evolver has been shown. The others are as good as hidden, and a small
//! budget shows only some, so a noisy agent's waves run on them too.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{extras::Extras, machine::Case};

/// A team that has shown this many has hidden tasks enough.
const TRACKED: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Shown {
    /// The families of these tasks, and no others.
    Only(BTreeSet<u64>),
    /// Any may have been.
    Unknown,
}

impl Default for Shown {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl Shown {
    /// For a store of format 1, which kept no record.
    pub fn unknown() -> Self {
        Self::Unknown
    }

    pub fn add(&mut self, case: &Case) {
        if let Self::Only(families) = self
            && families.insert(case.cluster())
            && families.len() > TRACKED
        {
            *self = Self::Unknown;
        }
    }

    /// Those of `cases` that the evolver cannot have written an edit for, and that are not for practice.
    pub fn unseen<'a>(&'a self, cases: &'a [Arc<Case>]) -> impl Iterator<Item = &'a Arc<Case>> {
        let is_unseen = move |case: &&Arc<Case>| match self {
            Self::Only(families) => !families.contains(&case.cluster()),
            Self::Unknown => false,
        };
        cases.iter().filter(is_unseen).filter(|case| !Extras::of(&case.task).is_practice)
    }
}
