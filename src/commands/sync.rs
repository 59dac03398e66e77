use std::path::{Path, PathBuf};

use super::{output::Output, terminal::Terminal};
use crate::{error::Result, operations::sync::sync};

/// Take the harness from a Git branch, and propose new adaptations as a branch to merge
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet sync ../prompts --path agent --pull-request")]
pub struct Sync {
    /// A local clone. Fetching is left to you
    #[arg(value_name = "DIR")]
    repository: PathBuf,
    #[arg(long, value_name = "NAME", default_value = "main")]
    branch: String,
    /// The harness's folder in the repository [default: its top]
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// Push the candidate's branch
    #[arg(long)]
    push: bool,
    /// Push it, and open its pull request with GitHub's `gh`
    #[arg(long, alias = "pr")]
    pull_request: bool,
    /// The remote to push to
    #[arg(long, value_name = "NAME", default_value = "origin")]
    remote: String,
}

impl Sync {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let clone = super::values::beside(folder, &self.repository);
        let mut synced = sync(folder, &clone, &self.branch, self.path, &Terminal::default())?;
        if self.push || self.pull_request {
            synced.publish(&clone, &self.remote, self.pull_request)?;
        }
        Ok(Output::of(&synced))
    }
}
