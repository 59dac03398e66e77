//! The tables that describe the made-up workloads.

use std::collections::BTreeMap;

use serde::Deserialize;

/// `[[coins.edit]]`. What it is worth is added to the chance of a right answer.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KnownEdit {
    pub name: String,
    /// The teams that propose it. None means all.
    pub by: Vec<String>,
    pub worth: f64,
    /// The size of a file that comes with it, for measuring transport.
    pub kilobytes: u8,
    /// What it is worth instead to some teams, or on some topics.
    pub teams: BTreeMap<String, f64>,
    pub topics: BTreeMap<String, f64>,
    /// What it is worth besides, where another edit is in use too.
    pub with: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Coins {
    pub right: f64,
    /// Whether every rollout is a new toss. If not, each task is tossed once.
    pub noisy: bool,
    /// The first word of each task. It is no tag.
    pub topics: Vec<String>,
    #[serde(rename = "edit")]
    pub edits: Vec<KnownEdit>,
    #[serde(skip)]
    pub seed: u64,
}

impl Default for Coins {
    fn default() -> Self {
        Self { right: 0.5, noisy: true, topics: Vec::new(), edits: Vec::new(), seed: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Edits {
    /// The evolver adds a rule without looking. One in five helps 40% of the tasks, and one harms them.
    #[default]
    Blind,
    /// The same, but a rule does something for its author's tasks only.
    Private,
    Placebo,
    /// Each rule helps some tasks and harms as many.
    Shuffling,
    /// The evolver rewrites the advice on a pitfall that a failure points to.
    Lifelike,
}

/// `[costly]`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Costly {
    pub edits: Edits,
    #[serde(skip)]
    pub seed: u64,
}
