use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::Output;
use crate::{
    error::{Result, cannot},
    requests::{Request, ask},
    views::page,
};

/// Write one HTML file about this project, or run a scenario and write one about that
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  evolvenet report\n  evolvenet report helpdesk --out helpdesk.html"
)]
pub struct Report {
    /// A scenario file, or the name of a built-in one
    scenario: Option<PathBuf>,
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    out: PathBuf,
}

impl Report {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let data = match self.scenario {
            Some(scenario) => super::sim::page(scenario, folder)?,
            None => ask(folder, Request::Page)?,
        };
        let file = folder.join(self.out);
        harness::folder::write_atomically(&file, page::html(Some(&data)).as_bytes(), 0o644)
            .map_err(cannot("write", &file))?;
        Ok(Output::new(
            json!({"file": file.to_string_lossy()}),
            format!("Wrote {}. It shows every adaptation, private ones too.", file.display()),
        ))
    }
}
