//! The subcommands.

mod data;
mod sim;

use std::path::Path;

use crate::{failure::Result, output::Output};

#[derive(clap::Subcommand)]
pub enum Command {
    Sim(sim::Sim),
    #[command(subcommand)]
    Data(data::Data),
}

impl Command {
    pub fn run(self, folder: &Path) -> Result<Output> {
        match self {
            Self::Sim(command) => command.run(folder),
            Self::Data(command) => command.run(folder),
        }
    }

    /// Only a process that runs unattended logs what it does.
    pub fn log_level(&self) -> &'static str {
        "error"
    }
}
