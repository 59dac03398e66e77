//! `tasks`: making tasks for a team that has none, and finding those that prove nothing.

mod audit;
mod commits;
mod drafts;
mod invent;
mod transcripts;

pub use audit::{Depth, Flaw, check, flaws, is_gamed};
pub use commits::{MineOptions, mine_commits, test_runners};
pub use drafts::{Decision, decide, list};
pub use invent::invent;
pub use transcripts::mine_transcripts;
