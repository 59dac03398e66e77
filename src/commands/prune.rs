use std::path::Path;

use super::output::Output;
use crate::{error::Result, operations::prune::prune, project::Project};

/// Remove the oldest runs. Versions and history stay; a run that is needed again is paid for again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet prune --megabytes 100")]
pub struct Prune {
    /// How much to keep [default: `runs_megabytes` under [node], or 2048]
    #[arg(long, value_name = "N")]
    megabytes: Option<u64>,
}

impl Prune {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&prune(&Project::open(folder)?, self.megabytes)?))
    }
}
