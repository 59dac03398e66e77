//! What can be seen of a node or an aggregator.
//!
//! A [`Catalogue`] gathers what one member knows. Each other file takes a struct from it, and renders
//! that as text and as JSON. All of them ask `standing.rs` where an adaptation stands.

mod card;
mod catalogue;
mod diff;
mod effects;
mod estimates;
mod fit;
mod gains;
mod history;
mod holders;
mod lineage;
mod modules;
pub mod page;
mod proposals;
mod review;
mod show;
mod standing;
mod status;

pub use catalogue::{Catalogue, Named};
pub use diff::Diff;
pub use history::{History, Log};
pub use lineage::Step;
pub use modules::Module;
pub use review::{Outgoing, Review};
pub use show::Shown;
pub use standing::{Standing, Suspension};
pub use status::Status;
