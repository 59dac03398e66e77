//! What an operator chooses.

use std::time::Duration;

/// How offers become a version. All but `Scoped` are baselines for scenarios.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Trials, with narrowing.
    #[default]
    Scoped,
    /// Trials, but an adaptation is either global or dropped.
    GlobalOnly,
    /// Everything, global, untried.
    Union,
    /// The one team whose offer does best on all teams.
    SelectBest,
    /// Everything, for its author only.
    Route,
}

impl Policy {
    pub(crate) fn has_scopes(self) -> bool {
        matches!(self, Self::Scoped | Self::Route)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// The next round opens at once, or after a pause that grows while nothing is offered.
    #[default]
    Continuous,
    Every(Duration),
    OnDemand,
}

/// A part of the composer that a scenario can switch off, to see what it adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Narrowing,
    Retirement,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub without: Vec<Part>,
    pub policy: Policy,
    /// The default is a majority of the teams that have joined or are invited.
    pub quorum: Option<usize>,
    /// The longest that a round lasts. Offers get the first half of it.
    pub deadline: Duration,
    /// Whether a phase may last longer than that, where a member's plan needs the time.
    pub follows_plans: bool,
    /// How long a member that is not connected is still waited for.
    pub grace: Duration,
    pub schedule: Schedule,
    /// Finish once this round is over.
    pub rounds: Option<u64>,
    /// Each release waits for the operator.
    pub approve_releases: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            without: Vec::new(),
            policy: Policy::default(),
            quorum: None,
            deadline: Duration::from_secs(3600),
            follows_plans: false,
            grace: Duration::from_secs(10),
            schedule: Schedule::default(),
            rounds: None,
            approve_releases: false,
        }
    }
}
