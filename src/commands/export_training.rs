use std::path::{Path, PathBuf};

use super::{output::Output, terminal::open};
use crate::{error::Result, operations::training::export_training};

/// Write the successful runs, with their cards and examples, as chat JSONL for fine-tuning
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet eval && evolvenet export-training train.jsonl")]
pub struct ExportTraining {
    #[arg(default_value = "training.jsonl")]
    file: PathBuf,
    /// Use the hidden tasks too. They cannot then judge the fine-tuned model's harness
    #[arg(long)]
    hidden: bool,
}

impl ExportTraining {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Ok(Output::of(&export_training(&open(folder)?, &folder.join(self.file), self.hidden)?))
    }
}
