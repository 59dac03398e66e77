use std::path::{Path, PathBuf};

use harness::hosts;
use protocol::{Entry, File, Harness, HarnessPath};
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    git::Repository,
    output::{Output, count},
    requests::{
        Request, ask,
        lineage::{Step, step},
    },
};

const MARK: &str = "evolvenet.history";

#[derive(clap::Subcommand)]
pub enum Git {
    /// Write the history as a Git repository, with a commit for each step and a tag for each version
    #[command(after_help = "Example:\n  evolvenet git history && git -C history log --stat")]
    Git {
        /// A new folder, or one that this command wrote
        #[arg(value_name = "DIR", default_value = "history")]
        to: PathBuf,
    },
    /// Print a version's card: how it was evolved, its scores, and where it was not tested
    #[command(after_help = "Example:\n  evolvenet card v3 > CARD.md")]
    Card {
        #[arg(value_parser = super::history::version)]
        version: Option<u64>,
    },
}

/// The commits that lead to a version: one for each author's new adaptations of one reason.
fn commits(step: &Step) -> Vec<(String, Harness)> {
    let Step { version, base, tags, card, .. } = step;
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
        commits.push((
            format!("Adopt from {authors}: {reason}\n"),
            hosts::guarded(base, &so_far, tags).files,
        ));
    }
    let (subject, mut files) = commits.pop().unwrap_or_else(|| {
        (
            format!("Version {}\n", version.number),
            hosts::guarded(base, &version.entries, tags).files,
        )
    });
    HarnessPath::new("CARD.md")
        .into_iter()
        .for_each(|path| files.insert(path, File::from_text(card)));
    commits.push((subject, files));
    commits
}

fn write_history(folder: &Path, to: &Path) -> Result<Output> {
    let is_new = to.read_dir().map_or(true, |mut entries| entries.next().is_none());
    let own = (!is_new && to.join(".git").exists()).then(|| Repository::open(to)).transpose()?;
    if !is_new && own.as_ref().is_none_or(|own| own.git(&["config", "--local", MARK]).is_err()) {
        return Err(Failure::input(format!(
            "{} has files that this command did not write; name a new folder",
            to.display()
        )));
    }
    let repository = own.map_or_else(|| Repository::create(to), Ok)?;
    repository.git(&["config", "--local", MARK, "true"])?;

    // Versions that are there already stay, since a member does not keep them all.
    let current = ask(folder, Request::Status)?.json["version"].as_u64().unwrap_or(0);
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
    Ok(Output::new(
        json!({"repository": to.to_string_lossy(), "commits": written, "version": current}),
        format!(
            "Wrote {} to {}, up to the tag v{current}.",
            count(written, "commit"),
            to.display()
        ),
    ))
}

impl Git {
    pub fn run(self, folder: &Path) -> Result<Output> {
        match self {
            Self::Git { to } => write_history(folder, &folder.join(to)),
            Self::Card { version } => {
                let step = step(folder, version)?.ok_or(Failure::input(
                    "that version is not kept here; `evolvenet log` lists the versions",
                ))?;
                Ok(Output::new(
                    json!({"version": step.version.number, "card": step.card}),
                    step.card,
                ))
            }
        }
    }
}
