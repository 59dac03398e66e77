//! End-to-end tests of the binary. They are one program, so that it is linked once.
//!
//! Tests marked `ignore` need something that a fresh machine may lack, and say what. `.ci/run`
//! provides it and runs them.

mod approval;
mod briefings;
mod browser;
mod faults;
mod formats;
mod history;
mod hooks;
mod hosts;
mod imports;
mod leaks;
mod lean;
mod library;
mod links;
mod mining;
mod models;
mod money;
mod moving;
mod network;
mod one_machine;
mod one_team;
mod persistent;
mod processes;
mod promptfoo;
mod providers;
mod recordings;
mod released;
mod scenarios;
mod sets;
mod settings;
mod skill_evals;
mod standing;
mod stores;
mod streams;
mod support;
mod task_checks;
mod task_files;
mod transcripts;
mod trials;
mod vetoes;
