use clap::CommandFactory;
use serde_json::json;

use super::output::Output;
use crate::error::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet completions bash > ~/.local/share/bash-completion/completions/evolvenet"
)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<Output> {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut super::Arguments::command(),
            "evolvenet",
            &mut script,
        );
        let script = String::from_utf8_lossy(&script);
        Ok(Output::new(json!({"script": script}), script))
    }
}
