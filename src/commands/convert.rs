use std::path::{Path, PathBuf};

use harness::hosts::Host;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::convert::convert};

/// Write the current version as a host's installable plugin or package
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet convert --target claude-code --name support\n  claude plugin install support --marketplace ./dist/claude-code"
)]
pub struct Convert {
    /// claude-code, codex, pi or hermes
    #[arg(long, value_name = "HOST", value_parser = super::values::host)]
    target: Host,
    /// Where to write [default: dist/HOST]
    #[arg(long, alias = "out", value_name = "DIR")]
    to: Option<PathBuf>,
    /// The plugin's name [default: that of the project folder]
    #[arg(long)]
    name: Option<String>,
    /// Resolve for tasks with this tag; may be repeated
    #[arg(long, value_name = "K=V", value_parser = super::values::tag)]
    tag: Vec<(String, String)>,
    /// Move edits that are in the way to the state folder
    #[arg(long)]
    force: bool,
}

impl Convert {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let Self { target, to, name, tag, force } = self;
        let to = folder.join(to.unwrap_or_else(|| format!("dist/{target}").into()));
        Ok(Output::of(&convert(
            &open(folder)?,
            target,
            to,
            name,
            tag.into_iter().collect(),
            force,
        )?))
    }
}
