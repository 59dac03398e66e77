//! `init`: a project that runs as it is.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness::{folder, import::Imported};
use protocol::Digest;
use serde_json::{Value, json};

use super::templates;
use crate::{
    error::{Error, Result, cannot},
    project::Project,
    requests::Installed,
    state::CONFIG,
    text::{Report, count},
};

const HARNESS: &str = "harness";

#[derive(Debug, thiserror::Error)]
enum Exists {
    #[error("{} exists already; edit it, or start in another folder with -C", .0.display())]
    Project(PathBuf),
    #[error("{} exists already; leave out --from to use it as it is", .0.display())]
    Harness(PathBuf),
}

pub struct Started {
    written: Vec<&'static str>,
    /// The template's files that the user had already.
    kept: Vec<&'static str>,
    imported: Option<Imported>,
    files: usize,
    hash: Digest,
}

/// `from` is a folder to copy the harness from.
pub fn init(project: &Path, template: &str, from: Option<PathBuf>) -> Result<Started> {
    if project.join(CONFIG).exists() {
        return Err(Error::input(Exists::Project(project.join(CONFIG))));
    }
    let (mut files, sample) = templates::files(template);
    let (target, mut imported) = (project.join(HARNESS), None);
    let harness = match &from {
        Some(from) if target.exists() && from.canonicalize().ok() != target.canonicalize().ok() => {
            return Err(Error::input(Exists::Harness(target)));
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
    let written = files.iter().map(|(name, _)| *name).collect();
    Ok(Started {
        written,
        kept,
        imported,
        files: installed.variant.base.files().len(),
        hash: installed.hash,
    })
}

impl Report for Started {
    fn text(&self) -> String {
        let mut text = format!(
            "Wrote {}. The harness has {}.\n",
            self.written.join(", "),
            count(self.files, "file")
        );
        text.extend(
            (!self.kept.is_empty()).then(|| format!("Kept your {}.\n", self.kept.join(", "))),
        );
        text.extend(self.imported.iter().flat_map(Imported::notes).map(|note| note + "\n"));
        text + "The agent and the tasks are samples; evolvenet.toml says how to put in your own.\n\
                Next: `evolvenet check`, then `evolvenet evolve`."
    }

    fn json(&self) -> Value {
        let imported = self.imported.as_ref();
        json!({
            "written": self.written,
            "kept": self.kept,
            "left_out": imported.map(|imported| imported.left_out.clone()).unwrap_or_default(),
            "redacted": imported.map(|imported| imported.redacted.clone()).unwrap_or_default(),
            "hash": self.hash,
        })
    }
}
