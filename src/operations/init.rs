//! `init`: a project that runs as it is.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness::{
    folder,
    git::History,
    import::{Imported, Origin},
};
use node::model::Program;
use protocol::Digest;
use serde_json::{Value, json};

use super::{host_project, templates};
use crate::{
    error::{Error, Result, cannot},
    project::Project,
    requests::Installed,
    state::CONFIG,
    text::{Report, count, listed, some_of},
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
    /// The host that is its agent and evolver, if it has no samples.
    host: Option<Program>,
    /// The files of evals and triggers that its task file names.
    evals: Vec<String>,
    has_commits: bool,
    files: usize,
    skills: usize,
    hash: Digest,
}

/// `from` is a folder to copy the harness from. With no `template`, one that hosts work in gets a
/// project for its host.
pub fn init(project: &Path, template: Option<&str>, from: Option<PathBuf>) -> Result<Started> {
    if project.join(CONFIG).exists() {
        return Err(Error::input(Exists::Project(project.join(CONFIG))));
    }
    let (samples, sample) = templates::files(template.unwrap_or(templates::NAMES[0]));
    let (target, mut imported) = (project.join(HARNESS), None);
    let mut harness = match &from {
        Some(from) if target.exists() && from.canonicalize().ok() != target.canonicalize().ok() => {
            return Err(Error::input(Exists::Harness(target)));
        }
        _ if target.exists() => None,
        Some(from) => Some(imported.insert(harness::import::read(from)?).harness.clone()),
        None => Some(sample),
    };
    let for_hosts =
        imported.as_ref().filter(|it| template.is_none() && it.origin != Origin::Harness);
    let host = for_hosts.map(|imported| host_project::likeliest(&imported.harness));
    let evals = harness
        .as_mut()
        .filter(|_| host.is_some())
        .map(host_project::take_evals)
        .unwrap_or_default();
    fs::create_dir_all(project).map_err(cannot("make", project))?;
    let mut files = match host.zip(from.as_ref()) {
        Some((program, from)) => host_project::files(program, project, from, &evals),
        None => samples.into_iter().map(|(name, text)| (name, text.to_owned())).collect(),
    };
    // What is there already is the user's.
    let kept: Vec<_> = files
        .extract_if(.., |(name, _)| project.join(name).exists())
        .map(|(name, _)| name)
        .collect();
    harness
        .iter()
        .try_for_each(|harness| folder::write(harness, &target))
        .map_err(cannot("write", &target))?;
    for (name, text) in &files {
        fs::write(project.join(name), text).map_err(cannot("write", &project.join(name)))?;
    }
    let project = Project::open(project)?;
    let installed = Installed::minding_folder(&project)?;
    let written = files.iter().map(|(name, _)| *name).collect();
    Ok(Started {
        written,
        kept,
        imported,
        host,
        evals,
        has_commits: from.is_some_and(|from| {
            History::around(&from).is_ok_and(|history| history.commit_named("HEAD~").is_some())
        }),
        files: installed.variant.base.files().len(),
        skills: harness::hosts::skills(&installed.variant.base).len(),
        hash: installed.hash,
    })
}

impl Started {
    /// Where a project for a host can get its tasks.
    fn offers(&self) -> String {
        let mut text = match &self.evals[..] {
            [] => "\nIt has no tasks yet. These make some, and evolvenet.toml shows how to write your own:\n".into(),
            evals => format!(
                "\nIts tasks are in {}. Those folders stay out of the harness, since they hold answers. For more:\n",
                some_of(evals, 3)
            ),
        };
        if self.has_commits {
            text +=
                "  evolvenet tasks mine --git           from commits that change code and tests\n";
        }
        text + "  evolvenet tasks mine --transcripts   from sessions in which the agent went wrong\n\
                Next: `evolvenet check`, then `evolvenet evolve`."
    }
}

impl Report for Started {
    fn text(&self) -> String {
        let skills = (self.skills > 0).then(|| format!(", with {}", count(self.skills, "skill")));
        let mut text = format!(
            "Wrote {}. The harness has {}{}.\n",
            listed(&self.written),
            count(self.files, "file"),
            skills.unwrap_or_default()
        );
        text.extend(
            (!self.kept.is_empty()).then(|| format!("Kept your {}.\n", listed(&self.kept))),
        );
        text.extend(self.imported.iter().flat_map(Imported::notes).map(|note| note + "\n"));
        let next = match self.host.map(Program::name) {
            Some(host) => format!(
                "The agent and the evolver are `{host}`, with your login; `evolvenet backends check` \
                 tries it.\n{}",
                self.offers()
            ),
            None => {
                "The agent and the tasks are samples; evolvenet.toml says how to put in your own.\n\
                     Next: `evolvenet check`, then `evolvenet evolve`."
                    .into()
            }
        };
        text + next.as_str()
    }

    fn json(&self) -> Value {
        let imported = self.imported.as_ref();
        json!({
            "written": self.written,
            "kept": self.kept,
            "left_out": imported.map(|imported| imported.left_out.clone()).unwrap_or_default(),
            "redacted": imported.map(|imported| imported.redacted.clone()).unwrap_or_default(),
            "not_taken": imported.map(|imported| imported.not_taken.clone()).unwrap_or_default(),
            "origin": imported.map(|imported| imported.origin),
            "agent": self.host.map(Program::name),
            "skills": self.skills,
            "evals": self.evals,
            "hash": self.hash,
        })
    }
}
