//! The `evolvenet` command. Each subcommand is a file under `commands/`.

mod commands;
mod estimate;
mod failure;
mod git;
mod invite;
mod metrics;
mod output;
mod page;
mod project;
mod requests;
mod running;
mod signals;
mod state;
mod templates;
mod unit;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};
use commands::Command;
use failure::Failure;
use tracing_subscriber::EnvFilter;

/// Teams evolve one agent harness together, and no task leaves its node.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:\n  evolvenet sim     see a network at work\n  evolvenet init    improve your own harness"
)]
struct Arguments {
    /// The project folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        display_order = 100
    )]
    folder: PathBuf,
    /// Print one JSON document on standard output
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    /// The form of the log on standard error; $EVOLVENET_LOG sets its level
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORM",
        display_order = 102
    )]
    log_format: LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

fn start_log(format: LogFormat, level: &str) {
    let level = std::env::var("EVOLVENET_LOG").unwrap_or_else(|_| level.to_owned());
    let own = [
        "evolvenet",
        "evolvenet_node",
        "evolvenet_aggregator",
        "evolvenet_net",
        "evolvenet_protocol",
    ];
    let filter = if level.contains('=') {
        level
    } else {
        own.map(|name| format!("{name}={level}")).join(",")
    };
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr);
    let log = log.with_target(false).with_ansi(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error)
            if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") =>
        {
            return Failure::input(error.to_string().trim_start_matches("error: ").trim())
                .report(true);
        }
        Err(error) => error.exit(),
    };
    start_log(arguments.log_format, arguments.command.log_level());
    match arguments.command.run(&arguments.folder, arguments.json) {
        Ok(output) => output.print(arguments.json),
        Err(failure) => failure.report(arguments.json),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_help_has_an_example() {
        let mut open = vec![super::Arguments::command()];
        while let Some(command) = open.pop() {
            assert!(
                command
                    .get_after_help()
                    .is_some_and(|help| help.to_string().contains("  evolvenet ")
                        || help.to_string().contains("-- evolvenet ")),
                "{command}"
            );
            open.extend(command.get_subcommands().cloned());
        }
    }
}
