use std::path::{Path, PathBuf};

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::export::export};

/// Write the project as one checked file: its goal, needs, harness, versions and evidence
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet export --with-tasks triage.unit")]
pub struct Export {
    #[arg(default_value = "project.unit")]
    file: PathBuf,
    /// Add the tasks, their splits and their runs, so that a paused run resumes elsewhere
    #[arg(long)]
    with_tasks: bool,
    /// Add the node's secret key, and allow secrets in the project's files
    #[arg(long)]
    with_key: bool,
}

impl Export {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&export(
            &open(folder)?,
            &folder.join(self.file),
            self.with_tasks,
            self.with_key,
        )?))
    }
}
