use node::model::Endpoint;

use super::output::Output;
use crate::{error::Result, operations::merge::merge, state::Home};

/// Have a model rewrite each pair of conflicting adaptations into one, which the next round tries
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet aggregator merge --url http://127.0.0.1:11434/v1 --name llama3.3"
)]
pub struct Merge {
    #[arg(long)]
    url: String,
    /// The model's name
    #[arg(long)]
    name: String,
    /// The variable that holds its key
    #[arg(long, value_name = "NAME")]
    key_env: Option<String>,
    /// Its context, in tokens
    #[arg(long, value_name = "N")]
    context: Option<usize>,
}

impl Merge {
    pub fn run(self, home: &Home) -> Result<Output> {
        let Self { url, name, key_env, context } = self;
        let endpoint =
            Endpoint { url: Some(url), name: Some(name), key_env, context, ..Endpoint::default() };
        Ok(Output::of(&merge(home, endpoint)?))
    }
}
