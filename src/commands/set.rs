use std::path::Path;

use super::output::Output;
use crate::{error::Result, operations::set::set};

/// Change keys of evolvenet.toml, and keep its comments
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet set budget.rollouts=300 gate.adopt=likely judge.kind=null"
)]
pub struct Set {
    /// A value is JSON, or else text; null removes the key
    #[arg(value_name = "KEY=VALUE", required = true, value_parser = super::values::tag)]
    keys: Vec<(String, String)>,
}

impl Set {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&set(folder, &self.keys)?))
    }
}
