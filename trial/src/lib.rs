//! Joint trials: every rollout tests every open edit. Nothing here runs a task or keeps state.
//!
//! A task is run twice, with half of the open factors and with the other half. The difference
//! cancels the task's own difficulty, and is the sum of plus or minus each factor's effect.
//!
//! 1. A [`Design`] draws the halves.
//! 2. [`sums`] reduces the resulting [`Pair`]s to what may leave a node.
//! 3. A [`Fit`] estimates each factor's effect from every team's sums.
//! 4. [`Fit::decide`] says what a team does with a factor.
//! 5. [`is_predictive`] and [`Fit::is_confirmed`] guard against pure noise.
//!
//! A node that works alone is a network of one team. Every threshold is in [`RULES`].
//!
//! This crate serves the node and the aggregator. It is not an interface for other programs.

mod decide;
mod design;
mod estimate;
mod group;
mod guard;
mod rules;
mod sums;

pub use decide::{Decision, Standing, loses, may_hide_harm};
pub use design::Design;
pub use estimate::{Belief, Factor, Fit, Team};
pub use group::group;
pub use guard::{Look, folds, has_one_that_stands_out, is_predictive, stands_out};
pub use rules::{RULES, Rules};
pub use sums::{Pair, add, sums, sums_of_counts};
