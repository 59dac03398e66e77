//! What is asked of a node or an aggregator, and how it answers.
//!
//! A [`Request`] is answered by the same code whether the member is running, and gets it through the
//! control socket, or is loaded from its store just for this. `node.rs` and `aggregator.rs` have the
//! answers, and `socket.rs` the way to a running process.

pub mod aggregator;
mod decisions;
mod done;
mod installed;
mod message;
pub mod node;
pub mod socket;
pub mod taken_out;

use std::path::Path;

pub use done::Done;
pub use message::{Installed, Queued, Reply, Request};

use crate::{
    error::{Error, Result},
    project::Project,
    state::{Home, Role},
};

/// Asks whichever member a folder holds.
pub fn ask<T: TryFrom<Reply, Error = Error>>(folder: &Path, request: Request) -> Result<T> {
    let home = Home::find(folder);
    match home.role {
        Role::Aggregator => aggregator::ask(&home, request),
        Role::Node => node::ask(&Project::open(folder)?, request),
    }
}
