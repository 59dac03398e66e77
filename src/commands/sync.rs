use std::path::{Path, PathBuf};

use super::{output::Output, terminal::Terminal};
use crate::{error::Result, operations::sync::sync};

/// Take a Git branch as the base, and write the candidate as a branch that releases it when merged
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet sync ../prompts --path agent\n  cd ../prompts && git push origin BRANCH && gh pr create --fill --head BRANCH"
)]
pub struct Sync {
    /// A local clone. Fetching and pushing are left to you
    #[arg(value_name = "DIR")]
    repository: PathBuf,
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
    /// The harness's folder in the repository [default: its top]
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
}

impl Sync {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let clone = super::values::beside(folder, &self.repository);
        Ok(Output::of(&sync(folder, &clone, &self.branch, self.path, &Terminal::default())?))
    }
}
