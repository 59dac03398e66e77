//! A node: one team's tasks, agent, judge and evolver, and the loop that improves its harness.
//!
//! The crate has three layers, and each uses only those listed before it.
//!
//! 1. `machine/` holds [`Node`], a pure state machine. It decides what to run and what the results
//!    mean, and asks for every rollout, proposal and check as a [`Job`].
//! 2. [`work`] holds the [`Worker`], which does those jobs. It knows agents, judges and evolvers only
//!    as the traits [`Agent`], [`Judge`](judge::Judge) and [`Evolver`].
//! 3. `builtin/` holds the implementations that come with evolvenet: [`agent`], [`judge`] and
//!    [`evolver`], the [`model`] client, [`lean`], and the readers of [`tasks`]. [`config`] makes them from
//!    the tables of a project or a scenario.
//!
//! The single files beside this one, such as [`Fault`], serve all three, and so does `scan/`.

mod builtin;
mod calendar;
mod cards;
mod examples;
mod extras;
mod fault;
mod machine;
mod scan;
pub mod stats;
mod template;
pub mod web;
mod words;
pub mod work;

pub use builtin::{agent, config, evolver, judge, lean, model, tasks};
pub use fault::Fault;
pub use machine::{
    Action, Adopt, AgentChange, Approval, Budget, Bundle, Conclusion, Done, Ended, Goal, HeldOut,
    History, Job, LeftOut, Local, Membership, Node, Noise, Objective, OrderError, Out, Overlay,
    Permission, Plan, Record, Settings, Share, Sharing, Variant, Verdict, Waiting, strip_tasks,
};
pub use work::{Worker, agent::Agent, evolver::Evolver};

/// Locks a mutex. Nothing that one guards here is left half-changed by a panic.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
