//! The aggregator: it turns members' offers into versions, and never sees a task.
//!
//! Begin with [`Aggregator`], the state machine in `machine/`. A round calls for offers, and
//! [`compose`] merges them with the current version into a [`Candidate`]. The joint trial in `joint/`
//! then asks the teams to run it, and narrows each adaptation's scope to the teams that it helps.
//! `fit.rs` keeps the result within the harness's size, and the machine signs it. A [`Record`] carries
//! what one round has learnt to the next. The baselines are values of [`Policy`] over the same code.

mod candidate;
mod compose;
mod fit;
mod inquiry;
mod joint;
mod lines;
mod machine;
mod reason;
mod record;
mod settings;

pub use candidate::Candidate;
pub use compose::compose;
#[allow(deprecated)]
pub use inquiry::{Answers, Inquiry};
pub use machine::{Aggregator, Amendment, OrderError, Overview, Versions};
pub use reason::team_of_reason;
pub use record::Record;
pub use settings::{Part, Policy, Schedule, Settings};
