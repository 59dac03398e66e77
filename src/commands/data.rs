use std::path::{Path, PathBuf};

use serde_json::json;
use sim::datasets::{self, DATASETS};

use super::{output::Output, terminal::note};
use crate::error::{Error, Result};

/// Download the public data that scenarios use
#[derive(clap::Subcommand)]
pub enum Data {
    /// Download CLINC150 and HWU64, check their SHA-256, and convert them to task files
    #[command(after_help = "Example:\n  evolvenet data fetch && evolvenet sim clinc-hwu")]
    Fetch {
        /// Where to put them [default: $EVOLVENET_DATA, else ~/.cache/evolvenet/data]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        /// A mirror that has the same paths
        #[arg(long, value_name = "URL", default_value = datasets::UPSTREAM)]
        from: String,
    },
}

impl Data {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let Self::Fetch { to, from } = self;
        let to = to.map_or_else(datasets::folder, |to| folder.join(to));
        let mut output = Output::new(json!({}), "");
        for dataset in &DATASETS {
            note(format!("fetching {}", dataset.credit));
            let (tasks, file) =
                (dataset.download(&from, &to).map_err(Error::failed)?, dataset.file(&to));
            output.text += &format!("{tasks} tasks in {}\n", file.display());
            output.json[dataset.name] = json!({"tasks": tasks, "file": file.to_string_lossy()});
        }
        Ok(output)
    }
}
