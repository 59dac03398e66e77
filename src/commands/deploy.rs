use std::path::{Path, PathBuf};

use protocol::TEAM;
use serde_json::json;

use crate::{
    failure::Result,
    output::{Output, count, some_of},
    project::{Project, deployment::Deployment},
    requests::node::Installed,
};

/// Write the current version's files. A person's edit is never overwritten
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  evolvenet deploy\n  evolvenet deploy --to ../refunds-bot \
                        --tag topic=refunds")]
pub struct Deploy {
    /// Where to write [default: the harness folder]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Resolve for tasks with this tag; may be repeated
    #[arg(long, value_name = "K=V", value_parser = super::tag)]
    tag: Vec<(String, String)>,
    /// Move edits that are in the way to the state folder
    #[arg(long)]
    force: bool,
}

impl Deploy {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = Project::open(folder)?;
        let Installed { variant, version, hash, team, .. } = Installed::of(&project)?;
        let tags = project.tags(team.as_deref()).into_iter().chain(self.tag).collect();
        let (resolved, target) = (
            variant.resolve(&tags),
            self.to.map_or_else(|| project.harness_folder(), |to| folder.join(to)),
        );
        let changes = Deployment::open(&project.home, &target, &variant.entries)?.deploy(
            &resolved.harness,
            &variant.base,
            self.force,
        )?;
        let mut text = match changes.written.len() + changes.removed.len() {
            0 => format!("{} already holds version {version}.\n", target.display()),
            _ => format!(
                "Version {version} is in {}: {} written, {} removed.\n",
                target.display(),
                count(changes.written.len(), "file"),
                changes.removed.len()
            ),
        };
        if !changes.kept.is_empty() {
            text += &format!(
                "Your edits to {} were kept; they are not in the version.\n",
                some_of(&changes.kept, 5)
            );
        }
        text.extend(
            changes.saved_in.as_ref().map(|aside| {
                format!("Your files that were replaced are in {}.\n", aside.display())
            }),
        );
        let elsewhere = variant.entries.iter().filter(|entry| {
            !entry.scope.matches(&tags)
                && tags.get(TEAM).is_none_or(|team| entry.scope.reaches(TEAM, team))
        });
        let scopes: std::collections::BTreeSet<_> =
            elsewhere.map(|entry| format!("`{}`", entry.scope)).collect();
        if !scopes.is_empty() {
            text += &format!(
                "Adaptations for {} are not in it; --tag selects them.\n",
                some_of(&Vec::from_iter(scopes), 4)
            );
        }
        text.extend(resolved.skipped.iter().map(|skipped| {
            format!("Adaptation {} is skipped: {}.\n", skipped.id.short(), skipped.why)
        }));
        let mut json = json!(changes);
        (json["version"], json["hash"], json["skipped"]) =
            (version.into(), hash, json!(resolved.skipped));
        Ok(Output::new(json, text))
    }
}
