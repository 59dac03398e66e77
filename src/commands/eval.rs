use std::path::Path;

use super::{output::Output, terminal::open};
use crate::{EvalOptions, error::Result, operations::estimate::dry_run};

/// Score the current version on all tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet eval --repeats 3")]
pub struct Eval {
    /// Run each task this often, which shows the agent's noise
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    repeats: u64,
    /// Discard all cached results, here and for later commands; use it when the agent has changed
    #[arg(long)]
    fresh: bool,
    /// Score the files that `deploy --host` writes, in which the model applies the scopes
    #[arg(long, value_parser = super::values::host)]
    host: Option<harness::hosts::Host>,
    /// Estimate the money and the hours, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Eval {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let (project, Self { repeats, fresh, host, dry_run: is_dry }) = (open(folder)?, self);
        Ok(match is_dry {
            true => Output::of(&dry_run(&project, Some(repeats))?),
            false => Output::of(&project.eval(&EvalOptions { repeats, fresh, host })?),
        })
    }
}
