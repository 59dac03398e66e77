//! Evolves a harness with an agent and an evolver that are written in Rust.
//!
//! ```text
//! evolvenet -C triage init
//! cargo run --example own_agent -- triage
//! ```

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use evolvenet::{
    Agent, Answer, Brief, DeployOptions, EvalOptions, Evolver, Fault, Observer, Project, Proposal,
    Request, Verdict,
    node::Record,
    protocol::{Digest, Edit, HarnessPath, Kind, text_of},
};

const RULES: &str = "instructions.md";

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 4).map(str::to_lowercase)
}

/// Answers by the first rule, such as `- parcel: shipping`, whose word is in the ticket.
struct Router;

impl Agent for Router {
    /// Results are cached under this, so it has to change whenever `answer` does.
    fn fingerprint(&self) -> Digest {
        Digest::of(b"router 1")
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let rules = request.harness.harness.text(RULES);
        let rules = rules.ok_or_else(|| Fault::Fatal(format!("the harness has no {RULES}")))?;
        let ticket: Vec<_> = words(&text_of(request.input)).collect();
        let mut rules = rules.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(": "));
        let found = rules.find(|(word, _)| ticket.iter().any(|given| given == word));
        Ok(Answer {
            output: found.map_or("unknown", |(_, queue)| queue).into(),
            ..Answer::default()
        })
    }
}

/// Writes a rule for each word that went with one queue only, and in more than one ticket.
struct RuleWriter;

impl Evolver for RuleWriter {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let mut queues: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for episode in brief.failures.iter().chain(&brief.successes) {
            for word in words(&text_of(&episode.input)) {
                queues.entry(word).or_default().push(text_of(&episode.expected).into());
            }
        }
        queues.retain(|_, seen| seen.len() > 1 && seen.iter().all(|queue| *queue == seen[0]));
        let text: String =
            queues.iter().map(|(word, seen)| format!("- {word}: {}\n", seen[0])).collect();
        let path = HarnessPath::new(RULES).map_err(|error| Fault::Fatal(error.to_string()))?;
        let edit =
            (!text.is_empty()).then_some((Kind::Rule, Edit::AddBlock { path, after: None, text }));
        Ok(Proposal {
            edits: Vec::from_iter(edit),
            why: "words that tell the queue".into(),
            ..Proposal::default()
        })
    }
}

struct Printer;

impl Observer for Printer {
    fn decided(&self, record: &Record) {
        println!("{:?}: {}", record.action, record.text);
    }
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name a project's folder")?);
    let project =
        Project::open(folder)?.with_agent(Router).with_evolver(RuleWriter).with_observer(Printer);

    println!("The score is {:.2}.", project.eval(&EvalOptions::default())?.score);
    let conclusion = project.evolve()?;
    let held_out = &conclusion.held_out;
    println!(
        "The verdict is {}: {:.2} to {:.2}.",
        conclusion.verdict, held_out.before, held_out.after
    );

    let history = project.history()?;
    for adaptation in &history.adaptations {
        println!("{} is {}.", adaptation.id().short(), history.standings[&adaptation.id()]);
    }
    if conclusion.verdict == Verdict::Gain {
        let deployed = project.deploy(&DeployOptions::default())?;
        println!("Version {} is in {}.", deployed.version, deployed.folder.display());
    }
    Ok(())
}
