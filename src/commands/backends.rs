use std::{path::Path, time::Instant};

use node::model::Chat;
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    output::Output,
    project::Project,
};

/// The models that a project uses
#[derive(clap::Subcommand)]
pub enum Backends {
    /// Send each model one short request
    #[command(after_help = "Example:\n  evolvenet backends check")]
    Check,
}

impl Backends {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let mut output = Output::new(json!({}), "");
        for (table, model) in Project::open(folder)?.models()? {
            let started = Instant::now();
            let reply = model
                .ask(&Chat::new("", "Reply with the word: ready"))
                .map_err(|fault| Failure::running(format!("[{table}]: {fault}")))?;
            let (millis, tokens) =
                (started.elapsed().as_millis(), reply.usage.map(|_| reply.tokens()));
            let usage = tokens.map_or(
                "it reports no usage, so budgets count the most that each request can cost".into(),
                |tokens| format!("{tokens} tokens"),
            );
            let cut_off = if reply.cut_off { "; the reply was cut off" } else { "" };
            output.text += &format!("[{table}] answered in {millis} ms; {usage}{cut_off}\n");
            output.json[table] = json!({"millis": millis, "tokens": tokens, "cut_off": reply.cut_off, "reply": reply.text});
        }
        Ok(output)
    }
}
