//! Improves an agent's harness (its instructions, skills and tools) on a team's own tasks.
//!
//! A [`Project`] is a folder with an `evolvenet.toml`, a harness and a task file. A program can score
//! it, evolve it with its own [`Agent`] and [`Evolver`], read its history and deploy the result:
//!
//! ```
//! use evolvenet::protocol::{Digest, Edit, HarnessPath, Kind, text_of};
//! use evolvenet::{Agent, Answer, Brief, Evolver, Fault, Project, Proposal, Request, Verdict};
//!
//! /// Shouts its input back, but only if the rules say so.
//! struct Echo;
//!
//! impl Agent for Echo {
//!     fn fingerprint(&self) -> Digest {
//!         Digest::of(b"echo 1")
//!     }
//!
//!     fn answer(&self, request: &Request) -> Result<Answer, Fault> {
//!         let rules = request.harness.harness.text("rules.md").unwrap_or_default();
//!         let input = text_of(request.input);
//!         let output = if rules.contains("Shout.") { input.to_uppercase() } else { input.into() };
//!         Ok(Answer { output, ..Answer::default() })
//!     }
//! }
//!
//! struct Coach;
//!
//! impl Evolver for Coach {
//!     fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
//!         let path = HarnessPath::new("rules.md").expect("a plain name");
//!         let edit = Edit::AddBlock { path, after: None, text: "Shout.\n".into() };
//!         let why = format!("{} answers were too quiet", brief.failures.len());
//!         Ok(Proposal { edits: vec![(Kind::Rule, edit)], why, ..Proposal::default() })
//!     }
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let temporary = tempfile::tempdir()?;
//! # let folder = temporary.path();
//! let task = |n| format!(r#"{{"input": "hello {n}", "expected": "HELLO {n}"}}"#);
//! std::fs::write(folder.join("tasks.jsonl"), Vec::from_iter((0..40).map(task)).join("\n"))?;
//! std::fs::write(folder.join("evolvenet.toml"), "[budget]\nrollouts = 200\n")?;
//! std::fs::create_dir(folder.join("harness"))?;
//! std::fs::write(folder.join("harness/rules.md"), "# Rules\n")?;
//!
//! let project = Project::open(folder)?.with_agent(Echo).with_evolver(Coach);
//! assert_eq!(project.eval(&Default::default())?.score, 0.0);
//! assert_eq!(project.evolve()?.verdict, Verdict::Gain);
//!
//! let history = project.history()?;
//! assert!(history.standings[&history.adaptations[0].id()].is_in_use());
//! assert_eq!(project.deploy(&Default::default())?.changes.written, ["rules.md"]);
//! # Ok(())
//! # }
//! ```
//!
//! Each call blocks until it is done, and prints nothing; an [`Observer`] can follow it. The types that
//! these signatures name are in [`protocol`] and [`node`].
//!
//! # Reading the source
//!
//! Each of these folders uses only those listed before it. `project/` reads the configuration and makes
//! the tools. `views/` takes structs such as the [`History`] from a node or an aggregator, and renders
//! them. `requests/` asks one of those for a view or gives it an order, whether or not it is running.
//! `operations/` has what each command does, and `commands/` parses the arguments and prints.

mod commands;
mod error;
mod http;
mod invite;
mod observer;
mod operations;
mod packed;
mod project;
mod requests;
mod state;
mod text;
mod views;

pub use commands::run_command_line;
pub use error::{Error, Refusal, Result};
pub use harness::{hosts::Host, input::Mistake};
pub use node::{
    self, Agent, Conclusion, Ended, Evolver, Fault, Verdict,
    agent::{Answer, Request},
    evolver::{Brief, Proposal},
    judge::{Judge, Judgement},
    work::Scratch,
};
pub use observer::Observer;
pub use operations::{
    deploy::{DeployOptions, Deployed},
    eval::{EvalOptions, Evaluation, TagScore},
    evolve::Evolved,
};
pub use project::{Project, deployment::Changes};
pub use protocol;
pub use views::{History, Standing, Suspension};
