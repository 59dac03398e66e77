use std::path::{Path, PathBuf};

use harness::hosts::Host;

use super::{output::Output, terminal::open};
use crate::{
    DeployOptions,
    error::Result,
    operations::deploy_release::deploy_release,
    state::{CONFIG, Home, Role},
};

/// Write the current version's files. A person's edit is never overwritten
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  evolvenet deploy\n  evolvenet deploy --to ../refunds-bot --tag topic=refunds\n  evolvenet deploy --to ../shop --host codex --team payments --team search\n  evolvenet -C hub deploy --to ../payments-bot --tag team=payments"
)]
pub struct Deploy {
    /// Where to write [default: the harness folder; an aggregator has none, and needs this]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Write what claude-code, codex, pi or hermes reads, beside what is there already
    #[arg(long, value_parser = super::values::host)]
    host: Option<Host>,
    /// Resolve for tasks with this tag; may be repeated
    #[arg(long, value_name = "K=V", value_parser = super::values::tag)]
    tag: Vec<(String, String)>,
    /// Write what these teams have in common, and a plugin for each; may be repeated
    #[arg(long, value_name = "NAME", requires = "host")]
    team: Vec<String>,
    /// Move edits that are in the way to the state folder
    #[arg(long)]
    force: bool,
}

impl Deploy {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let Self { to, host, tag, team: teams, force } = self;
        let (to, tags) = (to.map(|to| folder.join(to)), tag.into_iter().collect());
        let (options, home) = (DeployOptions { to, host, tags, teams, force }, Home::find(folder));
        // Without --to, a project that shares its folder with an aggregator means its own harness.
        let means_project = options.to.is_none() && folder.join(CONFIG).exists();
        Ok(Output::of(&match home.role {
            Role::Aggregator if !means_project => deploy_release(folder, &options)?,
            _ => open(folder)?.deploy(&options)?,
        }))
    }
}
