use std::path::Path;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::check::check};

/// Find mistakes before anything is spent, and say what the budget buys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet check")]
pub struct Check {}

impl Check {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&check(&open(folder)?)?))
    }
}
