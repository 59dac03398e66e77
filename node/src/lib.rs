//! A node: one team's tasks, agent, judge and evolver, and the loop that improves its harness.
//!
//! Begin with [`Node`], the state machine. It decides what to run and what the results mean, and
//! hands every rollout, proposal and check to a [`Worker`] as a [`Job`]. The two extension points
//! are [`Agent`] and [`Evolver`].

pub mod agent;
pub mod evolver;
pub mod judge;
mod machine;
pub mod model;
pub mod stats;
pub mod tasks;
mod words;
pub mod work;

pub use agent::Agent;
pub use evolver::Evolver;
pub use machine::*;
pub use work::{Done, Job, Worker};
