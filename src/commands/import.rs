use std::path::{Path, PathBuf};

use super::output::Output;
use crate::{error::Result, operations::import::import};

/// Make a project from a file that `export` wrote. Nothing in it is run
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet -C triage import triage.unit && evolvenet -C triage evolve"
)]
pub struct Import {
    file: PathBuf,
}

impl Import {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&import(folder, &super::values::beside(folder, &self.file))?))
    }
}
