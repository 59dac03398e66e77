use std::path::Path;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::estimate::dry_run};

/// Improve the harness on this team's tasks, and say whether that worked; resumes after a crash
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet evolve && evolvenet diff")]
pub struct Evolve {
    /// Estimate the money and the hours, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Evolve {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = open(folder)?;
        Ok(if self.dry_run {
            Output::of(&dry_run(&project, None)?)
        } else {
            Output::of(&project.evolve()?)
        })
    }
}
