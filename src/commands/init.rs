use std::path::{Path, PathBuf};

use super::output::Output;
use crate::{
    error::Result,
    operations::{init::init, templates},
};

/// Start a project that runs as it is
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  evolvenet init\n  evolvenet -C support-bot init --from ~/prompts"
)]
pub struct Init {
    /// Copy the harness from this folder, repository, skill, plugin or marketplace
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Where the agent, the evolver and the sample tasks come from [default: starter, or with --from
    /// a repository, its host and no samples]
    #[arg(long, value_name = "NAME", value_parser = templates::NAMES)]
    template: Option<String>,
}

impl Init {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let from = self.from.map(|from| super::values::beside(folder, &from));
        Ok(Output::of(&init(folder, self.template.as_deref(), from)?))
    }
}
