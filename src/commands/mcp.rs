use std::path::Path;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::mcp::serve};

/// Serve the harness to any agent, as an MCP server on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  claude mcp add harness -- evolvenet -C ~/triage mcp")]
pub struct Mcp {}

impl Mcp {
    pub fn run(self, folder: &Path) -> Result<Output> {
        serve(&open(folder)?).map(|()| Output::none())
    }
}
