//! Runs a node or an aggregator for real: on libp2p, a durable store and the system clock.
//!
//! Begin with [`Driver`]. It knows only the [`protocol::Machine`] contract, and keeps one promise:
//! what a machine writes is on disk before anything that follows is sent. [`control`] is how other
//! commands reach a running process, since only one can have the [`Store`] open.

mod address;
mod behaviour;
pub mod control;
mod driver;
mod peer;
mod store;
#[cfg(test)]
mod tests;

pub use address::{Address, AddressError};
pub use driver::{Driver, Handle, now};
pub use store::Store;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another evolvenet process is using this project")]
    Busy,
    #[error("the store in {0} is damaged ({1}); restore it from a backup")]
    Damaged(String, String),
    #[error("the store in {0} has format {1}, which this release cannot read; upgrade evolvenet")]
    Format(String, u32),
    #[error("cannot write the store in {0}: {1}; nothing that was not stored has been sent")]
    Write(String, String),
    #[error("cannot listen on {0}: {1}")]
    Listen(Address, String),
    #[error("cannot start the network: {0}")]
    Setup(String),
    #[error("the worker crashed")]
    Worker,
}
