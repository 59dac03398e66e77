use std::path::Path;

use super::{output::Output, values::version};
use crate::{
    error::Result,
    requests::{Done, Request, ask},
    text::Report,
    views::{Diff, Log, Module, Shown, Status},
};

#[derive(clap::Subcommand)]
pub enum History {
    /// Show the current version, also while a node or an aggregator runs
    #[command(after_help = "Example:\n  evolvenet status --json")]
    Status {
        /// Print Prometheus metrics
        #[arg(long)]
        metrics: bool,
    },
    /// List what was adopted, rejected and installed, and why
    #[command(after_help = "Example:\n  evolvenet log --all")]
    Log {
        /// Leave nothing out
        #[arg(long)]
        all: bool,
    },
    /// Show an adaptation's diff, scope, evidence and reason, or a version's adaptations
    #[command(after_help = "Examples:\n  evolvenet show 4f2a9c\n  evolvenet show v3")]
    Show {
        /// The start of an adaptation's id, or a version number
        id: String,
    },
    /// Show what changed between two versions; by default, from the base to what is in use
    #[command(after_help = "Examples:\n  evolvenet diff\n  evolvenet diff 2 3 --tag topic=refunds")]
    Diff {
        #[arg(value_parser = version)]
        from: Option<u64>,
        #[arg(value_parser = version)]
        to: Option<u64>,
        /// Resolve for a task with this tag; may be repeated
        #[arg(long, value_name = "K=V", value_parser = super::values::tag)]
        tag: Vec<(String, String)>,
    },
    /// Show the adaptations in use as a tree, grouped by the tasks that they apply to
    #[command(after_help = "Example:\n  evolvenet modules")]
    Modules,
    /// Take one adaptation out, or go back to a version's content under a new number
    #[command(after_help = "Examples:\n  evolvenet revert 4f2a9c\n  evolvenet revert v0")]
    Revert {
        /// The start of an adaptation's id, or a version number
        id: String,
    },
}

impl History {
    pub fn run(self, folder: &Path) -> Result<Output> {
        match self {
            Self::Status { metrics: true } => {
                let status: Status = ask(folder, Request::Status)?;
                Ok(Output::new(status.json(), status.metrics()))
            }
            Self::Status { .. } => Output::ask::<Status>(folder, Request::Status),
            Self::Log { all } => Output::ask::<Log>(folder, Request::Log { all }),
            Self::Modules => Output::ask::<Module>(folder, Request::Modules),
            Self::Show { id } => Output::ask::<Shown>(folder, Request::Show(id)),
            Self::Diff { from, to, tag } => Output::ask::<Diff>(
                folder,
                Request::Diff { from, to, tags: tag.into_iter().collect() },
            ),
            Self::Revert { id } => Output::ask::<Done>(folder, Request::Revert(id)),
        }
    }
}
