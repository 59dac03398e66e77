//! Why a piece of work gave no result.

use std::io;

/// Why an agent, judge or evolver gave no result. It is never a wrong answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// This attempt failed. Another may not.
    #[error("{0}")]
    Failed(String),
    /// No attempt can succeed, as on a full disk.
    #[error("{0}")]
    Fatal(String),
    #[error("stopped")]
    Stopped,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Fatal(format!("cannot use a working file: {error}"))
    }
}
