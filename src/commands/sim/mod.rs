mod audit;
mod files;
mod report;

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use report::Results;
use sim::{Outcome, Scenario, Strategy, Transport, Workload};

use crate::{
    failure::{Failure, Result},
    output::{Output, count, note, progress},
};
use node::lock;

/// Simulate a whole network from a scenario file
#[derive(clap::Args, Default)]
#[command(after_help = "Examples:\n  evolvenet sim\n  evolvenet sim clinc-hwu --mute --seeds 5 \
                        --strategy union --strategy scoped --out results")]
pub struct Sim {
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
    #[arg(long, value_name = "NAME")]
    strategy: Vec<Strategy>,
    /// Let the keywords evolver mute words
    #[arg(long)]
    mute: bool,
    /// Replaces the kind of every team's evolver
    #[arg(long, value_name = "KIND", value_parser = named::<node::evolver::EvolverKind>)]
    evolver: Option<node::evolver::EvolverKind>,
    /// Leave out narrowing, retirement, pooling, capabilities, or the misbehaving teams; may be repeated
    #[arg(long, value_name = "PART", value_parser = named::<sim::Without>)]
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
    /// Run no network: try the checker on right and wrong answers, for every Nth task
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1", require_equals = true)]
    check: Option<std::num::NonZeroUsize>,
    /// Write the final harnesses, the figures for each round and a plot here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn named<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into())
        .map_err(|error| harness::input::explain(&error.to_string()).1)
}

impl Sim {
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
        scenario.model = node::model::Endpoint {
            url: self.model_url.clone(),
            name: self.model_name.clone(),
            ..Default::default()
        }
        .over(&scenario.model);
        if self.mute {
            scenario.mute();
        }
        Ok(scenario)
    }

    fn simulate(&self, mut scenario: Scenario, folder: &Path) -> Result<Results> {
        let scratch = tempfile::tempdir().map_err(Failure::running)?;
        scenario.replies =
            Some(self.replies.as_ref().map_or(scratch.path().to_owned(), |kept| folder.join(kept)));
        let mut strategies = Vec::new();
        for strategy in if self.strategy.is_empty() { &scenario.strategies } else { &self.strategy }
        {
            strategies.extend((!strategies.contains(strategy)).then_some(*strategy));
        }

        let first = scenario.seed;
        let mut results = Results::new(&scenario, &strategies);
        for turn in 0..self.seeds {
            scenario.seed = first.wrapping_add(turn);
            let workload = Workload::of(&scenario)?;
            if turn == 0 {
                let transport = if scenario.transport == Transport::Memory {
                    "in memory"
                } else {
                    "as libp2p peers on loopback"
                };
                let size = format!(
                    "{}, {}, {transport}",
                    count(workload.teams().len(), "team"),
                    count(scenario.rounds, "round")
                );
                note(format!("{}\n{size}", scenario.about).trim());
                workload.notes.iter().for_each(note);
            }
            results.add(scenario.seed, run_all(&scenario, &workload, &strategies)?);
        }
        Ok(results)
    }

    pub fn run(self, folder: &Path) -> Result<Output> {
        let scenario = self.scenario(folder)?;
        if let Some(step) = self.check {
            return audit::run(&scenario, step.get());
        }
        if let Some(file) = self.tasks.as_ref().map(|file| folder.join(file)) {
            std::fs::write(&file, Workload::of(&scenario)?.tasks())
                .map_err(crate::failure::cannot("write", &file))?;
            return Ok(Output::new(
                serde_json::json!({"file": file.to_string_lossy()}),
                format!("Wrote {}.", file.display()),
            ));
        }
        let out = self.out.as_ref().map(|out| folder.join(out));
        out.as_deref().map(files::prepare).transpose()?;
        let results = self.simulate(scenario, folder)?;
        let mut output = results.output();
        if let Some(out) = out {
            results.write(&out, &output.json)?;
            output.text += &format!(
                "\nThe final harnesses, rounds.csv, results.json, scores.svg and report.html are in {}.\n",
                out.display()
            );
        }
        Ok(output)
    }
}

/// Runs a scenario as its file describes it, for `report`.
pub fn page(file: PathBuf, folder: &Path) -> Result<serde_json::Value> {
    let sim = Sim { file, seeds: 1, ..Sim::default() };
    Ok(sim.simulate(sim.scenario(folder)?, folder)?.page())
}

/// In memory a strategy takes one core, so two run at a time. More would cost memory.
fn run_all(
    scenario: &Scenario,
    workload: &Workload,
    strategies: &[Strategy],
) -> Result<Vec<Outcome>> {
    let bar = progress(strategies.len() as u64 * scenario.rounds, "rounds");
    // From the end, where the slowest usually are.
    let queue = Mutex::new(strategies.iter().enumerate().rev());
    let work = || {
        let mut outcomes = Vec::new();
        while let Some((at, &strategy)) = { lock(&queue).next() } {
            let shown = Mutex::new(0);
            let on_round = |round: u64| {
                bar.inc(round.saturating_sub(std::mem::replace(&mut lock(&shown), round)))
            };
            let outcome = sim::run(scenario, workload, strategy, &on_round)?;
            on_round(scenario.rounds);
            bar.suspend(|| {
                note(format!(
                    "  seed {}  {strategy:<12} {:.3}",
                    scenario.seed,
                    outcome.last().held_out
                ))
            });
            outcomes.push((at, outcome));
        }
        Ok::<_, Failure>(outcomes)
    };
    let mut outcomes = std::thread::scope(|scope| {
        let helper = (scenario.transport == Transport::Memory && !scenario.has_model())
            .then(|| scope.spawn(work));
        let mut outcomes = work()?;
        if let Some(helper) = helper {
            outcomes
                .extend(helper.join().map_err(|_| Failure::running("the simulation crashed"))??);
        }
        Ok::<_, Failure>(outcomes)
    })?;
    bar.finish_and_clear();
    outcomes.sort_by_key(|(at, _)| *at);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}
