//! The history: as a value, as a Git repository, and as the card of one version.

use std::path::{Path, PathBuf};

use harness::{git::Repository, hosts};
use node::Variant;
use protocol::{Entry, File, Harness, HarnessPath};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    packed::Packed,
    project::Project,
    requests::{self, Request, ask},
    text::{Report, count, printable},
    views::{History, Log, Status, Step},
};

const MARK: &str = "evolvenet.history";

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{} has files that this command did not write; name a new folder", .0.display())]
    NotOurs(PathBuf),
    #[error("that version is not kept here; `evolvenet log` lists the versions")]
    NotKept,
}

pub struct Written {
    repository: PathBuf,
    commits: usize,
    version: u64,
}

impl Project {
    /// What was adopted, rejected and installed, and where each adaptation stands now. It can be read
    /// while a node runs.
    pub fn history(&self) -> Result<History> {
        Ok(requests::node::ask::<Log>(self, Request::Log { all: true })?.history)
    }
}

/// `None` if that version is no longer kept.
fn step(folder: &Path, number: Option<u64>) -> Result<Option<Step>> {
    ask(folder, Request::Step(number)).map(|Packed(step)| step)
}

/// The version with this number, or else the one that waits or the current one, with its card.
pub fn card(folder: &Path, number: Option<u64>) -> Result<Step> {
    step(folder, number)?.ok_or(Error::input(Problem::NotKept))
}

/// The commits that lead to a version: one for each author's new adaptations of one reason.
fn commits(step: &Step) -> Vec<(String, Harness)> {
    let Step { version, base, tags, card, approved, .. } = step;
    let files_of = |entries: &[Entry]| match approved {
        Some(approved) => {
            Variant::new(base.clone(), entries.to_vec(), approved.clone()).guarded(tags).files
        }
        None => hosts::guarded(base, entries, tags).files,
    };
    let label = |entry: &Entry| {
        (entry.since == version.number)
            .then(|| (entry.authors.clone(), entry.adaptation.reason.clone()))
    };
    let labels = std::collections::BTreeSet::from_iter(version.entries.iter().filter_map(label));
    let mut commits = Vec::new();
    for last in &labels {
        let so_far: Vec<_> = version
            .entries
            .iter()
            .filter(|entry| label(entry).is_none_or(|own| own <= *last))
            .cloned()
            .collect();
        let (authors, reason) = (
            Vec::from_iter(last.0.iter().cloned()).join(", "),
            last.1.lines().next().unwrap_or("no reason given"),
        );
        commits.push((printable(&format!("Adopt from {authors}: {reason}\n")), files_of(&so_far)));
    }
    let (subject, mut files) = commits
        .pop()
        .unwrap_or_else(|| (format!("Version {}\n", version.number), files_of(&version.entries)));
    HarnessPath::new("CARD.md")
        .into_iter()
        .for_each(|path| files.insert(path, File::from_text(card)));
    commits.push((subject, files));
    commits
}

pub fn write_history(folder: &Path, to: &Path) -> Result<Written> {
    let is_new = to.read_dir().map_or(true, |mut entries| entries.next().is_none());
    let own = (!is_new && to.join(".git").exists()).then(|| Repository::open(to)).transpose()?;
    if !is_new && own.as_ref().is_none_or(|own| own.git(&["config", "--local", MARK]).is_err()) {
        return Err(Error::input(Problem::NotOurs(to.into())));
    }
    let repository = own.map_or_else(|| Repository::create(to), Ok)?;
    repository.git(&["config", "--local", MARK, "true"])?;

    // Versions that are there already stay, since a member does not keep them all.
    let current = ask::<Status>(folder, Request::Status)?.version;
    let tagged = repository
        .git(&["tag", "--list", "v*"])?
        .lines()
        .filter_map(|tag| tag[1..].parse::<u64>().ok())
        .max();
    let mut head = tagged
        .map(|number| repository.git(&["rev-parse", &format!("refs/tags/v{number}")]))
        .transpose()?;
    let (mut staged, mut written) = (Harness::default(), 0);
    for number in tagged.map_or(0, |last| last + 1)..=current {
        let Some(step) = step(folder, Some(number))? else { continue };
        for (message, files) in commits(&step) {
            repository.stage("", &staged, &files)?;
            (head, staged, written) = (
                Some(repository.commit(head.as_deref(), &message, Some(step.time))?),
                files,
                written + 1,
            );
        }
        repository.git(&[
            "update-ref",
            &format!("refs/tags/v{number}"),
            head.as_deref().unwrap_or_default(),
        ])?;
    }
    if let Some(head) = head.filter(|_| written > 0) {
        Repository::fast_forward(to, &head)?;
    }
    Ok(Written { repository: to.into(), commits: written, version: current })
}

impl Report for Written {
    fn text(&self) -> String {
        let (repository, version) = (self.repository.display(), self.version);
        match self.commits {
            0 => format!("{repository} already has the history up to version {version}."),
            commits => format!(
                "Wrote {} to the Git repository {repository}, up to the tag v{version}.",
                count(commits, "commit")
            ),
        }
    }

    fn json(&self) -> Value {
        json!({"repository": self.repository.to_string_lossy(), "commits": self.commits, "version": self.version})
    }
}

impl Report for Step {
    fn text(&self) -> String {
        self.card.clone()
    }

    fn json(&self) -> Value {
        json!({"version": self.version.number, "card": self.card})
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use protocol::{Adaptation, Edit, Kind, Version};

    use super::*;

    #[test]
    fn a_nodes_commits_have_nothing_executable_before_its_approval() {
        let path = HarnessPath::new("rules.md").unwrap();
        let base = Arc::new(Harness::from_iter([(path.clone(), File::from_text("# Rules\n"))]));
        let edit = Edit::AddBlock { path, after: None, text: "!`make`\n".into() };
        let entry = Entry::new(Adaptation::new(Kind::Rule, vec![edit], Default::default()), "b", 1);
        let version = Version::first(base.digest()).next(base.digest(), vec![entry.clone()]);
        let is_written = [None, Some(entry.id())].map(|approved| {
            let step = Step {
                version: Arc::new(version.clone()),
                base: base.clone(),
                card: String::new(),
                time: 0,
                tags: Default::default(),
                approved: Some(Arc::new(approved.into_iter().collect())),
                waits: false,
            };
            commits(&step).iter().any(|(_, files)| files.text("rules.md").unwrap().contains("make"))
        });
        assert_eq!(is_written, [false, true]);
    }
}
