use std::path::{Path, PathBuf};

use clap::{ArgGroup, value_parser};

use super::{
    output::Output,
    terminal::{Terminal, open},
    values::beside,
};
use crate::{
    error::Result,
    operations::tasks::{self, Decision, MineOptions},
    project::Project,
};

/// Make tasks from your history, and find those that prove nothing
#[derive(clap::Subcommand)]
pub enum Tasks {
    Mine(Mine),
    /// Show the drafts from transcripts that wait for your word
    #[command(after_help = "Example:\n  evolvenet tasks drafts")]
    Drafts,
    /// Add drafts to the task file
    #[command(after_help = "Example:\n  evolvenet tasks accept 4f2a9c")]
    Accept(Chosen),
    /// Drop drafts, and their episodes with them
    #[command(after_help = "Example:\n  evolvenet tasks drop --all")]
    Drop(Chosen),
    /// Have a model write practice tasks for what the agent fails at; they never decide anything
    #[command(after_help = "Example:\n  evolvenet tasks invent --count 5 --tag topic=refunds")]
    Invent {
        /// How many to write
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..=200))]
        count: u16,
        /// Go by the failures of tasks with this tag only
        #[arg(long, value_name = "K=V", value_parser = super::values::tag)]
        tag: Vec<(String, String)>,
    },
    /// Find tasks that no work passes, references that fail, and copies across splits
    #[command(after_help = "Example:\n  evolvenet tasks check")]
    Check,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Chosen {
    /// The start of a draft's id
    id: Vec<String>,
    /// All that wait
    #[arg(long)]
    all: bool,
}

/// Make tasks from a repository's commits, or draft them from Claude Code's and Codex's transcripts
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("source").required(true),
    after_help = "Examples:\n  evolvenet tasks mine --git ~/shop\n  evolvenet tasks mine --git ~/shop --test 'make test FILES={tests}'\n  evolvenet tasks mine --transcripts"
)]
pub struct Mine {
    /// Add a task for each commit whose tests fail before it and pass after it; this runs the
    /// repository's code [default: the project's `repository`]
    #[arg(long, value_name = "REPO", group = "source")]
    git: Option<Option<String>>,
    /// The test command, in which {tests} stands for the changed test files [default: found for
    /// Python, Node, Rust and Go]
    #[arg(long, value_name = "COMMAND", conflicts_with = "transcripts")]
    test: Option<String>,
    /// What to run in a new checkout before the agent starts
    #[arg(long, value_name = "COMMAND", conflicts_with = "transcripts")]
    setup: Option<String>,
    /// Stop once the newest commits have given this many tasks, counting earlier runs
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u16).range(1..=20_000), conflicts_with = "transcripts")]
    limit: u16,
    /// How many commits are tried at once [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = super::values::jobs(), conflicts_with = "transcripts")]
    jobs: Option<u16>,
    /// Use the commits' messages as requests, and send nothing to a model
    #[arg(long, conflicts_with = "transcripts")]
    no_model: bool,
    /// Also try the commits that gave no task in earlier runs
    #[arg(long, conflicts_with = "transcripts")]
    again: bool,
    /// Draft tasks from corrections, failing commands and missed skills [default: the hosts' own folders]
    #[arg(long, value_name = "DIR", group = "source")]
    transcripts: Option<Option<PathBuf>>,
    /// Also read the sessions that were held in this folder
    #[arg(long = "for", value_name = "DIR", conflicts_with = "git")]
    worked_in: Option<PathBuf>,
}

impl Mine {
    fn run(self, folder: &Path) -> Result<Output> {
        let Self { git, test, setup, limit, jobs, no_model, again, transcripts, worked_in } = self;
        let counting = |steps| {
            Project::open(folder).map(|project| project.with_observer(Terminal::counting(steps)))
        };
        if let Some(from) = transcripts {
            let [from, worked_in] =
                [from, worked_in].map(|path| path.map(|path| beside(folder, &path)));
            return Ok(Output::of(&tasks::mine_transcripts(&counting("files")?, from, worked_in)?));
        }
        let jobs = jobs.map_or_else(
            || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)),
            usize::from,
        );
        let options = MineOptions {
            repository: git.flatten(),
            test,
            setup,
            limit: limit.into(),
            jobs,
            uses_model: !no_model,
            again,
        };
        Ok(Output::of(&tasks::mine_commits(&counting("tasks")?, &options)?))
    }
}

impl Tasks {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(match self {
            Self::Mine(mine) => return mine.run(folder),
            Self::Drafts => Output::of(&tasks::list(&open(folder)?)?),
            Self::Accept(chosen) => {
                Output::of(&tasks::decide(&open(folder)?, Decision::Accept, &chosen.id)?)
            }
            Self::Drop(chosen) => {
                Output::of(&tasks::decide(&open(folder)?, Decision::Drop, &chosen.id)?)
            }
            Self::Invent { count, tag } => Output::of(&tasks::invent(
                &open(folder)?,
                count.into(),
                &tag.into_iter().collect(),
            )?),
            Self::Check => Output::of(&tasks::check(&open(folder)?)?),
        })
    }
}
