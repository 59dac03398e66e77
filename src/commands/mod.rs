//! The subcommands.

mod aggregator;
mod backends;
mod backup;
mod check;
mod completions;
mod convert;
mod dashboard;
mod data;
mod deploy;
mod diagnose;
mod eval;
mod evolve;
mod export;
mod export_training;
mod git;
mod history;
mod import;
mod init;
mod mcp;
mod merge;
mod node;
mod propose;
mod report;
mod review;
mod sim;
mod sync;

use std::path::Path;

use crate::{failure::Result, output::Output};

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Check(check::Check),
    Eval(eval::Eval),
    Evolve(evolve::Evolve),
    Propose(propose::Propose),
    Diagnose(diagnose::Diagnose),
    ExportTraining(export_training::ExportTraining),
    Deploy(deploy::Deploy),
    Convert(convert::Convert),
    Mcp(mcp::Mcp),
    #[command(flatten)]
    History(history::History),
    Review(review::Review),
    Dashboard(dashboard::Dashboard),
    Report(report::Report),
    #[command(flatten)]
    Git(git::Git),
    Sync(sync::Sync),
    Export(export::Export),
    Import(import::Import),
    #[command(subcommand, after_help = "Example:\n  evolvenet node run --join INVITE")]
    Node(node::Node),
    #[command(subcommand, after_help = "Example:\n  evolvenet aggregator init --harness ./harness")]
    Aggregator(aggregator::Aggregator),
    #[command(subcommand, after_help = "Example:\n  evolvenet backends check")]
    Backends(backends::Backends),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Sim(sim::Sim),
    #[command(subcommand, after_help = "Example:\n  evolvenet data fetch")]
    Data(data::Data),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, folder: &Path, json: bool) -> Result<Output> {
        match self {
            Self::Convert(command) => command.run(folder),
            Self::Mcp(command) => command.run(folder),
            Self::Dashboard(command) => command.run(folder, json),
            Self::Report(command) => command.run(folder),
            Self::Git(command) => command.run(folder),
            Self::Sync(command) => command.run(folder),
            Self::Export(command) => command.run(folder),
            Self::Import(command) => command.run(folder),
            Self::Completions(command) => command.run(),
            Self::Init(command) => command.run(folder),
            Self::Check(command) => command.run(folder),
            Self::Eval(command) => command.run(folder),
            Self::Evolve(command) => command.run(folder),
            Self::Propose(command) => command.run(folder),
            Self::Diagnose(command) => command.run(folder),
            Self::ExportTraining(command) => command.run(folder),
            Self::Deploy(command) => command.run(folder),
            Self::History(command) => command.run(folder),
            Self::Review(command) => command.run(folder),
            Self::Node(command) => command.run(folder),
            Self::Aggregator(command) => command.run(folder),
            Self::Backends(command) => command.run(folder),
            Self::Backup(command) => command.run(folder),
            Self::Restore(command) => command.run(folder),
            Self::Sim(command) => command.run(folder),
            Self::Data(command) => command.run(folder),
        }
    }

    /// Only a process that runs unattended logs what it does.
    pub fn log_level(&self) -> &'static str {
        match self {
            Self::Node(_) | Self::Aggregator(aggregator::Aggregator::Run(_)) => "info",
            _ => "error",
        }
    }
}

/// Reads `--tag KEY=VALUE`.
fn tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write a tag as KEY=VALUE")
}

/// A path argument that names something to read: in the project folder, or else where the user is.
fn beside(folder: &Path, path: &Path) -> std::path::PathBuf {
    Some(folder.join(path)).filter(|inside| inside.exists()).unwrap_or_else(|| path.to_owned())
}
