use std::path::Path;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::backends::ping};

/// Test the models and coding agents that a project uses
#[derive(clap::Subcommand)]
pub enum Backends {
    /// Send each model one short request, and run each host once
    #[command(after_help = "Example:\n  evolvenet backends check")]
    Check,
}

impl Backends {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&ping(&open(folder)?)?))
    }
}
