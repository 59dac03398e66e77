use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{output::Output, terminal::Terminal, values::beside};
use crate::{
    error::Result,
    operations::local_network,
    state::{Home, Role},
};

/// Run a network of several teams on this machine
#[derive(clap::Subcommand)]
pub enum Network {
    /// Run these projects as one network. Its aggregator is kept in the folder of -C, and starts from
    /// the first project's harness
    #[command(after_help = "Example:\n  evolvenet network run payments search mobile --rounds 2")]
    Run {
        /// The teams' project folders
        #[arg(value_name = "PROJECT", required = true)]
        projects: Vec<PathBuf>,
        /// Exit once the result of this round is installed [default: the next round]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        rounds: Option<u64>,
    },
}

impl Network {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let Self::Run { projects, rounds } = self;
        let projects: Vec<_> = projects.iter().map(|project| beside(folder, project)).collect();
        let home = Home::new(folder, Role::Aggregator);
        Ok(Output::of(&local_network::run(
            &home,
            &projects,
            rounds,
            Arc::new(Terminal::default()),
        )?))
    }
}
