use std::path::{Path, PathBuf};

use super::output::Output;
use crate::{
    error::Result,
    operations::history::{card, write_history},
};

#[derive(clap::Subcommand)]
pub enum Git {
    /// Write the history as a Git repository, with a commit for each step and a tag for each version
    #[command(after_help = "Example:\n  evolvenet git history && git -C history log --stat")]
    Git {
        /// A new folder, or one that this command wrote
        #[arg(value_name = "DIR", default_value = "history")]
        to: PathBuf,
    },
    /// Print a version's card: how it was evolved, its scores, and where it was not tested
    #[command(after_help = "Example:\n  evolvenet card v3 > CARD.md")]
    Card {
        #[arg(value_parser = super::values::version)]
        version: Option<u64>,
    },
}

impl Git {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(match self {
            Self::Git { to } => Output::of(&write_history(folder, &folder.join(to))?),
            Self::Card { version } => Output::of(&card(folder, version)?),
        })
    }
}
