use std::path::{Path, PathBuf};

use super::output::Output;
use crate::{
    error::Result,
    operations::backup::{back_up, restore},
};

/// Write the state of a node or an aggregator to one file, also while it runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet backup /safe/place/hub.backup")]
pub struct Backup {
    file: PathBuf,
    /// Leave the key out, for a node that gets it from $EVOLVENET_KEY
    #[arg(long)]
    without_key: bool,
}

impl Backup {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&back_up(folder, &folder.join(self.file), self.without_key)?))
    }
}

/// Bring back the state in a backup. The state that is there is moved aside, not deleted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet restore /safe/place/hub.backup")]
pub struct Restore {
    file: PathBuf,
}

impl Restore {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&restore(folder, &super::values::beside(folder, &self.file))?))
    }
}
