//! The aggregator: it turns members' offers into versions, and never sees a task.
//!
//! Begin with [`Aggregator`], the state machine. A round calls for offers, [`compose`]s them into a
//! [`Candidate`], and runs a joint trial that gives each team what helps it.
//! The baselines are values of [`Policy`] over the same code.

mod books;
mod candidate;
mod compose;
mod fit;
mod inquiry;
mod joint;
mod lines;
mod machine;
mod merges;
mod operator;
mod record;
mod round;
mod settings;

pub use candidate::Candidate;
pub use compose::compose;
#[allow(deprecated)]
pub use inquiry::{Answers, Inquiry};
pub use machine::Aggregator;
pub use merges::Versions;
pub use operator::{Amendment, OrderError, Overview};
pub use record::Record;
pub use settings::{Part, Policy, Schedule, Settings};
