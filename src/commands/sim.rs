mod settings;

use std::path::{Path, PathBuf};

use serde_json::json;
use sim::{Audit, Scenario, Strategy, Transport, Workload};

use super::{
    output::Output,
    terminal::Terminal,
    values::{jobs, strategy, variant},
};
use crate::{
    error::{Error, Result, cannot},
    operations::sim::{prepare, simulate},
    views::page::Page,
};

/// Simulate a whole network from a scenario file
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  evolvenet sim\n  evolvenet sim clinc-hwu --mute --seeds 5 \
                        --strategy union --strategy scoped --out results\n  evolvenet sim settings --help")]
#[command(disable_help_subcommand = true)]
pub struct Sim {
    #[command(subcommand)]
    several: Option<Several>,
    /// `None` if none of its arguments is given. Clap cannot tell that of a struct that flattens another.
    #[command(flatten)]
    one: Option<One>,
}

#[derive(clap::Args, Default)]
struct One {
    /// A scenario file, or the name of a built-in one
    #[arg(default_value = sim::built_in()[0])]
    file: PathBuf,
    /// Replaces the file's seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run this many seeds in a row, and give means with intervals
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    seeds: u64,
    /// Run this many rounds on the same tasks
    #[arg(long, value_name = "N")]
    rounds: Option<u64>,
    /// Run no network: write the tasks that the teams draw to this file
    #[arg(long, value_name = "FILE")]
    tasks: Option<PathBuf>,
    /// Replaces the file's transport
    #[arg(long, value_parser = ["memory", "libp2p"])]
    transport: Option<String>,
    /// Run only this strategy; may be repeated
    #[arg(long, value_name = "NAME", value_parser = strategy)]
    strategy: Vec<Strategy>,
    /// Let the keywords evolver mute words
    #[arg(long)]
    mute: bool,
    /// Replaces the kind of every team's evolver
    #[arg(long, value_name = "KIND", value_parser = variant::<node::evolver::EvolverKind>)]
    evolver: Option<node::evolver::EvolverKind>,
    /// Leave out narrowing, retirement, pooling, capabilities, or the misbehaving teams; may be repeated
    #[arg(long, value_name = "PART", value_parser = variant::<sim::Without>)]
    without: Vec<sim::Without>,
    /// Replaces `url` under [model]
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// Replaces `name` under [model]
    #[arg(long, value_name = "NAME")]
    model_name: Option<String>,
    /// Keep the model's replies at temperature 0 here, so that a second run resumes
    #[arg(long, value_name = "DIR")]
    replies: Option<PathBuf>,
    /// How many of a team's rollouts run at once [default: 1]
    #[arg(long, value_name = "N", value_parser = jobs())]
    jobs: Option<u16>,
    /// Run no network: try the checker on right and wrong answers, for every Nth task
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1", require_equals = true)]
    check: Option<std::num::NonZeroUsize>,
    /// Write the final harnesses, the figures for each round and a plot here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Several {
    Settings(Box<settings::Settings>),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`settings` takes no scenario file, and its own flags only\n  fix: write them after `settings`"
)]
struct BeforeSettings;

impl Sim {
    pub fn run(self, folder: &Path) -> Result<Output> {
        match (self.several, self.one) {
            (None, one) => one.unwrap_or_else(|| One::of(sim::built_in()[0].into())).run(folder),
            (Some(Several::Settings(settings)), None) => settings.run(folder),
            (Some(_), Some(_)) => Err(Error::input(BeforeSettings)),
        }
    }
}

impl One {
    fn of(file: PathBuf) -> Self {
        Self { file, seeds: 1, ..Self::default() }
    }

    fn scenario(&self, folder: &Path) -> Result<Scenario> {
        let in_folder = folder.join(&self.file);
        let is_built_in =
            !in_folder.is_file() && sim::built_in().iter().any(|name| self.file == Path::new(name));
        let mut scenario = if is_built_in {
            Scenario::built_in(&self.file.to_string_lossy())
        } else {
            Scenario::open(&in_folder)
        }?;
        if let Some(transport) = &self.transport {
            scenario.transport =
                if transport == "memory" { Transport::Memory } else { Transport::Libp2p };
        }
        scenario.check_transport()?;
        scenario.without.extend(&self.without);
        scenario.seed = self.seed.unwrap_or(scenario.seed);
        self.rounds.map(|rounds| scenario.run_for(rounds)).transpose()?;
        self.evolver.into_iter().for_each(|kind| scenario.evolve_with(kind));
        let model = node::model::Endpoint {
            url: self.model_url.clone(),
            name: self.model_name.clone(),
            ..Default::default()
        };
        scenario.use_model(&model, None, &[]);
        if self.mute {
            scenario.mute();
        }
        scenario.jobs = self.jobs;
        scenario.replies = self.replies.as_ref().map(|kept| folder.join(kept));
        Ok(scenario)
    }

    fn run(self, folder: &Path) -> Result<Output> {
        let scenario = self.scenario(folder)?;
        if let Some(step) = self.check {
            let spinner = indicatif::ProgressBar::new_spinner();
            let audits = Audit::of(&scenario, step.get(), &|| spinner.inc(1))?;
            spinner.finish_and_clear();
            return Ok(Output::of(&audits));
        }
        if let Some(file) = self.tasks.as_ref().map(|file| folder.join(file)) {
            std::fs::write(&file, Workload::of(&scenario)?.tasks())
                .map_err(cannot("write", &file))?;
            return Ok(Output::new(
                json!({"file": file.to_string_lossy()}),
                format!("Wrote {}.", file.display()),
            ));
        }
        let out = self.out.as_ref().map(|out| folder.join(out));
        out.as_deref().map(prepare).transpose()?;
        let results =
            simulate(scenario, &self.strategy, self.seeds, &Terminal::counting("rounds"))?;
        let mut output = Output::of(&results);
        if let Some(out) = out {
            results.write(&out)?;
            output.text += &format!(
                "\nThe final harnesses, rounds.csv, results.json, scores.svg and report.html are in {}.\n",
                out.display()
            );
        }
        Ok(output)
    }
}

/// Runs a scenario as its file describes it, for `report`.
pub fn page(file: PathBuf, folder: &Path) -> Result<Page> {
    let scenario = One::of(file).scenario(folder)?;
    Ok(simulate(scenario, &[], 1, &Terminal::counting("rounds"))?.page())
}
