//! What can go wrong in a simulated network.

use std::time::Duration;

use harness::input::duration;
use serde::Deserialize;

/// Chances are from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// For each frame.
    pub loss: f64,
    pub duplication: f64,
    /// Each frame takes up to this long, so frames overtake each other.
    #[serde(deserialize_with = "duration::deserialize")]
    pub delay: Duration,
    /// For each event that writes to disk: the process dies before the write, or between two effects.
    pub crash: f64,
    /// For each second: the members are split in two for up to a minute.
    pub partition: f64,
    /// Each member's clock is off by up to this much, anew after each crash.
    #[serde(deserialize_with = "duration::deserialize")]
    pub skew: Duration,
    /// Faults stop after this much virtual time. The default is never.
    #[serde(deserialize_with = "duration::optional")]
    pub until: Option<Duration>,
}

impl Faults {
    /// The name of a chance that is so high that a network could get nowhere.
    pub(crate) fn out_of_range(&self) -> Option<&'static str> {
        let chances = [
            ("loss", self.loss),
            ("duplication", self.duplication),
            ("crash", self.crash),
            ("partition", self.partition),
        ];
        chances.into_iter().find(|(_, chance)| !(0.0..=0.5).contains(chance)).map(|(name, _)| name)
    }
}
