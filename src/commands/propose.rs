use std::path::Path;

use protocol::Scope;

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::propose::propose};

/// Turn your own edits of the harness folder into adaptations, unless they harm the hidden tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet propose --why \"refunds need an order number\" \
                        --scope \"topic in {refunds}\"")]
pub struct Propose {
    /// Your reason
    #[arg(long, short = 'm', default_value = "edited by the owner")]
    why: String,
    /// Where the edits apply
    #[arg(long, default_value = "global")]
    scope: Scope,
    /// Adopt them untried
    #[arg(long)]
    force: bool,
}

impl Propose {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&propose(&open(folder)?, self.why, self.scope, self.force)?))
    }
}
