//! The aggregator: it turns members' offers into versions, and never sees a task.
//!
//! Begin with [`Aggregator`], the state machine. A round calls for offers, [`compose`]s them into a
//! [`Candidate`], and runs an [`Inquiry`]: a series of trials that traces harm to its cause and
//! narrows it away. The baselines are values of [`Policy`] over the same code.

mod books;
mod candidate;
mod compose;
mod fit;
mod inquiry;
mod machine;
mod merges;
mod operator;
mod pool;
mod round;
mod settings;

pub use candidate::Candidate;
pub use compose::compose;
pub use inquiry::{Answers, Inquiry};
pub use machine::Aggregator;
pub use merges::Versions;
pub use operator::{Amendment, OrderError, Overview};
pub use pool::Record;
pub use settings::{Part, Policy, Schedule, Settings};
