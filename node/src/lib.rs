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

/// Locks a mutex. Nothing that one guards here is left half-changed by a panic.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
