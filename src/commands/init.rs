use std::{
    fs,
    path::{Path, PathBuf},
};

use harness::folder;
use serde_json::json;

use crate::{
    failure::{Failure, Result, cannot},
    output::{Output, count},
    project::{CONFIG, Project},
    requests::node::Installed,
    templates,
};

const HARNESS: &str = "harness";

/// Start a project that runs as it is
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  evolvenet init\n  evolvenet -C support-bot init --from ~/prompts"
)]
pub struct Init {
    /// Copy the harness from this folder, or from this project of Claude Code, Codex, Pi or Hermes
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Where the agent, the evolver and the sample tasks come from
    #[arg(long, value_name = "NAME", default_value = templates::NAMES[0], value_parser = templates::NAMES)]
    template: String,
}

impl Init {
    pub fn run(self, project: &Path) -> Result<Output> {
        if project.join(CONFIG).exists() {
            return Err(Failure::input(format!(
                "{} exists already; edit it, or start in another folder with -C",
                project.join(CONFIG).display()
            )));
        }
        let (mut files, sample) = templates::files(&self.template);
        let (target, mut imported) = (project.join(HARNESS), None);
        let from = self.from.map(|from| super::beside(project, &from));
        let harness = match &from {
            Some(from)
                if target.exists() && from.canonicalize().ok() != target.canonicalize().ok() =>
            {
                return Err(Failure::input(format!(
                    "{} exists already; leave out --from to use it as it is",
                    target.display()
                )));
            }
            _ if target.exists() => None,
            Some(from) => Some(imported.insert(harness::import::read(from)?).harness.clone()),
            None => Some(sample),
        };
        // What is there already is the user's.
        let kept: Vec<_> = files
            .extract_if(.., |(name, _)| project.join(name).exists())
            .map(|(name, _)| name)
            .collect();
        fs::create_dir_all(project).map_err(cannot("make", project))?;
        harness
            .iter()
            .try_for_each(|harness| folder::write(harness, &target))
            .map_err(cannot("write", &target))?;
        for (name, text) in &files {
            fs::write(project.join(name), text).map_err(cannot("write", &project.join(name)))?;
        }
        let installed = Installed::minding_folder(&Project::open(project)?)?;
        let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
        let mut text = format!(
            "Wrote {}. The harness has {}.\n",
            names.join(", "),
            count(installed.variant.base.files().len(), "file")
        );
        text.extend((!kept.is_empty()).then(|| format!("Kept your {}.\n", kept.join(", "))));
        text.extend(imported.iter().flat_map(|imported| imported.notes()).map(|note| note + "\n"));
        let (left_out, redacted) =
            imported.map(|imported| (imported.left_out, imported.redacted)).unwrap_or_default();
        text += "The agent and the tasks are samples; evolvenet.toml says how to put in your \
                 own.\nNext: `evolvenet check`, then `evolvenet evolve`.";
        Ok(Output::new(
            json!({"written": names, "kept": kept, "left_out": left_out, "redacted": redacted, "hash": installed.hash}),
            text,
        ))
    }
}
