//! Why something could not be done.

use std::{
    io,
    path::{Path, PathBuf},
};

use harness::input::Mistake;
use protocol::{AdaptationId, Board, Digest};
use serde::{Deserialize, Serialize};

use crate::text::some_of;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done. Each message also says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file that a person wrote is wrong.
    #[error(transparent)]
    Mistake(#[from] Mistake),
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A deployment would replace what a person has edited.
    #[error(
        "nothing was written, because it would replace edits to {} in {}\n  fix: run `evolvenet \
         propose` to keep them as an adaptation, or `evolvenet deploy --force` to set them aside",
        some_of(files, 5),
        folder.display()
    )]
    EditsInTheWay { folder: PathBuf, files: Vec<String> },
    /// Another argument or input is wrong.
    #[error(transparent)]
    Input(Cause),

    /// Work was stopped from outside. Finished rollouts are kept, and the same call resumes.
    #[error("interrupted; no finished rollout is lost, and the same command resumes")]
    Interrupted,
    /// The agent failed on every task. Each failure is a task's id and its error.
    #[error("no task could be run{}", failed.first().map_or(String::new(), |(id, error)| format!("; task {id}: {error}")))]
    NoTaskRan { tasks: usize, failed: Vec<(String, String)> },
    /// An agent, a judge or an evolver cannot go on.
    #[error(transparent)]
    Tool(#[from] node::Fault),
    #[error("another evolvenet process is using this project; stop it first")]
    Busy,
    #[error("the evolvenet that is running in this project is of an earlier release; restart it")]
    OlderProcess,
    #[error("{0}; restore it from a backup")]
    Store(#[from] protocol::StoreError),
    #[error("cannot {verb} {}: {error}", path.display())]
    File { verb: &'static str, path: PathBuf, error: io::Error },
    /// Something else went wrong while running.
    #[error(transparent)]
    Failed(Cause),
}

/// Why a node or an aggregator does not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Refusal {
    #[error("no adaptation's id starts with `{0}`; `evolvenet log` lists them")]
    UnknownId(String),
    #[error("no adaptation's id starts with `{0}`; give at least four characters of one")]
    NotAnId(String),
    #[error("{matches} ids start with `{start}`; give more of it")]
    AmbiguousId { start: String, matches: usize },
    #[error("name an adaptation; `evolvenet review` lists those that wait")]
    NoId,
    #[error(
        "a base is decided by itself; give its id alone, and the adaptations' ids in another command"
    )]
    BaseAlone,
    #[error("{0} has no veto that can be undone; `evolvenet review` lists what is left out")]
    NotVetoed(String),
    #[error("no vetoed release is kept; one is kept only until the next version or release")]
    NoVetoedRelease,
    #[error("there is no version {number} here; the current one is {current}")]
    NoSuchVersion { number: u64, current: u64 },
    #[error("adaptation {} is not in the current version", .0.short())]
    NotInVersion(AdaptationId),
    #[error("adaptation {} has been folded into {}, with other rewrites of its file; revert that one", .0.short(), .1.short())]
    Folded(AdaptationId, AdaptationId),
    #[error("the release that waits has the hash {waiting}, not {named}; review it again")]
    OtherRelease { waiting: Digest, named: String },
    #[error(
        "nothing was approved: a revert or a new base is queued, which discards this release; the aggregator makes a new one once it runs and enough teams have connected"
    )]
    ReleaseIsOutdated,
    #[error(
        "nothing was written: the board takes changes of up to {} bytes, {} from each member of a network",
        Board::MAX_TEXT,
        Board::MAX_CHANGES
    )]
    BoardLimit,
    #[error("only a node can do that")]
    NeedsNode,
    #[error("only an aggregator can do that")]
    NeedsAggregator,
    /// An order does not fit the member's state, in the words of its state machine.
    #[error("{0}")]
    Order(String),
}

impl Error {
    pub(crate) fn input(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Input(cause.into())
    }

    pub(crate) fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Failed(cause.into())
    }

    /// Whether the arguments, the configuration or an input is at fault. Trying again will not help.
    pub fn is_of_input(&self) -> bool {
        matches!(
            self,
            Self::Mistake(_) | Self::Refused(_) | Self::EditsInTheWay { .. } | Self::Input(_)
        )
    }
}

/// Lets `?` turn each of these errors into an [`Error`], by way of `input` or `failed`.
macro_rules! errors_of {
    ($kind:ident: $($error:ty),*) => {$(
        impl From<$error> for $crate::Error {
            fn from(error: $error) -> Self {
                Self::$kind(error)
            }
        }
    )*};
}
pub(crate) use errors_of;

errors_of!(failed: sim::Error);

impl From<net::Error> for Error {
    fn from(error: net::Error) -> Self {
        if matches!(error, net::Error::Busy) { Self::Busy } else { Self::failed(error) }
    }
}

impl From<harness::git::GitError> for Error {
    fn from(error: harness::git::GitError) -> Self {
        let is_input = matches!(error, harness::git::GitError::NoRepository { .. });
        if is_input { Self::input(error) } else { Self::failed(error) }
    }
}

impl From<node::OrderError> for Error {
    fn from(error: node::OrderError) -> Self {
        Refusal::Order(error.to_string()).into()
    }
}

impl From<aggregator::OrderError> for Error {
    fn from(error: aggregator::OrderError) -> Self {
        Refusal::Order(error.to_string()).into()
    }
}

/// Turns an I/O error into one that names the file.
pub(crate) fn cannot(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |error| Error::File { verb, path, error }
}
