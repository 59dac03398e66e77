use std::path::{Path, PathBuf};

use node::model::Endpoint;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::diagnose::diagnose};

/// Find out whether the harness or the model limits the score
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet diagnose --stronger llama3.3:70b --harness ../other-harness"
)]
pub struct Diagnose {
    /// The name of a stronger model [default: the one under [evolver.model]]
    #[arg(long, value_name = "NAME")]
    stronger: Option<String>,
    /// Its server, if that is not the working model's
    #[arg(long, value_name = "URL", requires = "stronger")]
    url: Option<String>,
    /// Score this harness too; may be repeated
    #[arg(long, value_name = "DIR")]
    harness: Vec<PathBuf>,
}

impl Diagnose {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let Self { stronger, url, harness } = self;
        let named = stronger.map(|name| Endpoint { name: Some(name), url, ..Endpoint::default() });
        let other =
            |path: &PathBuf| (path.display().to_string(), super::values::beside(folder, path));
        Ok(Output::of(&diagnose(open(folder)?, named, harness.iter().map(other).collect())?))
    }
}
