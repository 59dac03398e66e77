use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    time::Duration,
};

use clap::value_parser;
use harness::input::{MAX_SETTINGS, Source};
use node::{
    config::{EvolverKind, Setup, SetupError},
    model::{Endpoint, EndpointError},
    work::Shell,
};
use sim::{Scenario, Strategy};

use super::super::{
    output::Output,
    terminal::{Terminal, note},
    values::{jobs, strategy, variant},
};
use crate::{
    error::{Error, Result, cannot},
    operations::sim::settings::Plan,
    text::Report,
};

const SETTINGS: [&str; 5] = ["sql", "data-science", "programming", "repair", "tool-calling"];

/// Run the five settings with one model, after stating what that can cost
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  evolvenet data fetch --all\n  \
    evolvenet sim settings --model-url http://127.0.0.1:11434/v1 --model-name smollm2:360m --out results\n  \
    evolvenet sim settings --model-url https://openrouter.ai/api/v1 --model-name NAME --key-env MY_KEY \\\n      \
    --input-price 0.4 --output-price 1.6 --context 16384 --bird MINIDEV --dry-run")]
pub struct Settings {
    /// Run only this setting; may be repeated
    #[arg(long, value_name = "SETTING", value_parser = SETTINGS)]
    only: Vec<String>,
    /// Run only this strategy; may be repeated [default: static, local-only, select-best and scoped]
    #[arg(long, value_name = "NAME", value_parser = strategy)]
    strategy: Vec<Strategy>,
    /// The kind of every team's evolver [default: toolbox, and reflect for SWE-bench]
    #[arg(long, value_name = "KIND", value_parser = variant::<EvolverKind>)]
    evolver: Option<EvolverKind>,
    /// Each team's rollouts for each strategy [default: 300, and 100 for SWE-bench]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1_000_000))]
    budget: Option<u64>,
    /// Each team's held-out tasks, if its set has as many [default: the scenario's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    held_out: Option<u16>,
    /// The seed that deals the tasks
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Keep the model's replies at temperature 0 here, so that a second run resumes
    #[arg(long, value_name = "DIR")]
    replies: Option<PathBuf>,
    /// How many of a team's rollouts run at once [default: 1]
    #[arg(long, value_name = "N", value_parser = jobs())]
    jobs: Option<u16>,
    /// Write settings.json here, and a folder for each setting as soon as it ends
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Do not ask before spending
    #[arg(long)]
    yes: bool,
    /// Only state the cost
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    benchmarks: Benchmarks,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
struct Model {
    /// Its server
    #[arg(long, value_name = "URL")]
    model_url: String,
    /// Its name there
    #[arg(long, value_name = "NAME")]
    model_name: String,
    /// The variable that holds the key
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
    /// The price of a million tokens of prompt
    #[arg(long, value_name = "PRICE", requires = "output_price", value_parser = price)]
    input_price: Option<f64>,
    /// The price of a million tokens of reply
    #[arg(long, value_name = "PRICE", requires = "input_price", value_parser = price)]
    output_price: Option<f64>,
    /// The tokens that a request and its reply may take [default: the scenario's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    context: Option<u32>,
    /// The longest reply [default: the scenario's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    max_tokens: Option<u32>,
    /// A TOML file with other keys of [model], such as `headers` or `reasoning_effort`
    #[arg(long, value_name = "FILE")]
    model_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Harder benchmarks")]
struct Benchmarks {
    /// For `sql`: BIRD's dev or mini-dev folder
    #[arg(long, value_name = "DIR")]
    bird: Option<PathBuf>,
    /// For `programming`: a JSONL file of LiveCodeBench's code_generation_lite, or a folder of them
    #[arg(long, value_name = "PATH")]
    livecodebench: Option<PathBuf>,
    /// For `repair`: SWE-bench Verified, as a folder of Harbor's tasks
    #[arg(long, value_name = "DIR")]
    swe_bench: Option<PathBuf>,
    /// The agent that Harbor runs with the model [default: terminus-2]
    #[arg(long, value_name = "NAME", requires = "swe_bench")]
    harbor_agent: Option<String>,
    /// One more argument for `harbor run`, as in --harbor-arg=--env=daytona; may be repeated
    #[arg(long, value_name = "WORD", requires = "swe_bench", allow_hyphen_values = true)]
    harbor_arg: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum Refused {
    #[error("a price is a number from 0 to 1000000")]
    Price,
    #[error(
        "--model-url is not a plain web address\n  fix: write it like http://127.0.0.1:11434/v1"
    )]
    Url,
    #[error(
        "the variable for the model's key is not set\n  fix: export the key, and give the variable's name as --key-env"
    )]
    NoKey,
    #[error("--{0} is for the setting `{1}`, which --only leaves out\n  fix: add `--only {1}`")]
    LeftOut(&'static str, &'static str),
    #[error(
        "nothing was run, because there is no terminal to ask on\n  fix: add --yes to spend this"
    )]
    NoTerminal,
}

fn price(text: &str) -> Result<f64, Refused> {
    text.parse().ok().filter(|price| (0.0..=1e6).contains(price)).ok_or(Refused::Price)
}

impl Model {
    /// What is wrong here would fail every setting, so it is found first.
    fn endpoint(&self, folder: &Path) -> Result<Endpoint> {
        let mut endpoint = Endpoint {
            key_env: self.key_env.clone(),
            input_price: self.input_price,
            output_price: self.output_price,
            context: self.context.map(|tokens| tokens as usize),
            max_tokens: self.max_tokens.map(|tokens| tokens as usize),
            ..Endpoint::default()
        };
        if let Some(file) = &self.model_file {
            let source = Source::read(&folder.join(file), MAX_SETTINGS)?;
            let more: Endpoint = source.toml()?;
            let flagged = [
                ("url", more.url.is_some(), "--model-url"),
                ("name", more.name.is_some(), "--model-name"),
                ("input_price", more.input_price.is_some(), "--input-price"),
                ("output_price", more.output_price.is_some(), "--output-price"),
            ];
            if let Some((key, _, flag)) = flagged.into_iter().find(|(_, is_given, _)| *is_given) {
                let problem = format!("`{key}` is not read from this file");
                return Err(source.mistake_in(key, problem, format!("give it as {flag}")).into());
            }
            endpoint = endpoint.over(&more);
        }
        (endpoint.url, endpoint.name) =
            (Some(self.model_url.clone()), Some(self.model_name.clone()));
        let setup = Setup::new(Shell::new(folder.into(), None), endpoint);
        match setup.model(None, Duration::ZERO) {
            Err(SetupError::Model { error: EndpointError::Url, .. }) => {
                Err(Error::input(Refused::Url))
            }
            Err(SetupError::Model { error: EndpointError::NoKey, .. }) => {
                Err(Error::input(Refused::NoKey))
            }
            Err(error) => Err(Error::input(error)),
            Ok(_) => Ok(setup.model),
        }
    }
}

impl Benchmarks {
    /// The scenario that takes a setting's place, which is also the flag, and its tasks.
    fn replacing(&self, setting: &str) -> Option<(&'static str, &PathBuf)> {
        match setting {
            "sql" => Some(("bird", self.bird.as_ref()?)),
            "programming" => Some(("livecodebench", self.livecodebench.as_ref()?)),
            "repair" => Some(("swe-bench", self.swe_bench.as_ref()?)),
            _ => None,
        }
    }
}

fn is_agreed() -> Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(Error::input(Refused::NoTerminal));
    }
    note("Run this? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(Error::failed)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

impl Settings {
    fn plan(&self, folder: &Path) -> Result<Plan> {
        let (endpoint, mut scenarios) = (self.model.endpoint(folder)?, Vec::new());
        let Benchmarks { harbor_agent, harbor_arg, .. } = &self.benchmarks;
        for setting in SETTINGS {
            let is_chosen = self.only.is_empty() || self.only.contains(&setting.into());
            let harder = self.benchmarks.replacing(setting);
            let name = match (is_chosen, harder) {
                (false, None) => continue,
                (false, Some((flag, _))) => {
                    return Err(Error::input(Refused::LeftOut(flag, setting)));
                }
                (true, _) => harder.map_or(setting, |(name, _)| name),
            };
            let mut scenario = Scenario::built_in(name)?;
            if let Some(path) = harder.map(|(_, path)| folder.join(path)) {
                scenario.read_from(std::path::absolute(&path).map_err(cannot("find", &path))?);
            }
            scenario.use_model(&endpoint, harbor_agent.as_deref(), harbor_arg);
            scenario.resize(self.budget, self.held_out.map(usize::from));
            self.evolver.into_iter().for_each(|kind| scenario.evolve_with(kind));
            (scenario.seed, scenario.jobs) = (self.seed, self.jobs);
            scenario.replies = self.replies.as_ref().map(|kept| folder.join(kept));
            scenarios.push((setting, name, scenario));
        }
        Plan::new(scenarios, &self.strategy)
    }

    pub fn run(self, folder: &Path) -> Result<Output> {
        let plan = self.plan(folder)?;
        if self.dry_run {
            return Ok(Output::of(&plan));
        }
        note(plan.text());
        if !self.yes && !is_agreed()? {
            return Ok(Output::new(plan.json(), "Nothing was run."));
        }
        let out = self.out.map(|out| folder.join(out));
        let mut output = Output::of(&plan.run(out.as_deref(), || Terminal::counting("rounds"))?);
        if let Some(out) = out {
            output.text +=
                &format!("\nsettings.json and each setting's files are in {}.\n", out.display());
        }
        Ok(output)
    }
}
