use std::path::{Path, PathBuf};

use harness::hosts::{self, Host, Layout, Package};
use node::Variant;
use protocol::{Harness, HarnessPath, TEAM, Tags};
use serde_json::json;

use crate::{
    failure::Result,
    output::{Output, count, some_of},
    project::{
        Project,
        deployment::{Changes, Deployment},
    },
    requests::node::Installed,
};

/// Write the current version's files. A person's edit is never overwritten
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  evolvenet deploy\n  evolvenet deploy --to ../refunds-bot --tag topic=refunds\n  evolvenet deploy --to ../shop --host codex --team payments --team search"
)]
pub struct Deploy {
    /// Where to write [default: the harness folder]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Write what claude-code, codex, pi or hermes reads, beside what is there already
    #[arg(long)]
    host: Option<Host>,
    /// Resolve for tasks with this tag; may be repeated
    #[arg(long, value_name = "K=V", value_parser = super::tag)]
    tag: Vec<(String, String)>,
    /// Write what these teams have in common, and a plugin for each; may be repeated
    #[arg(long, value_name = "NAME", requires = "host")]
    team: Vec<String>,
    /// Move edits that are in the way to the state folder
    #[arg(long)]
    force: bool,
}

/// The common files of a checkout that teams share, and under `plugins/` what each has beyond them.
fn for_teams(installed: &Installed, tags: &Tags, teams: &[String], host: Host) -> Layout {
    let of = |team: &String| {
        tags.clone().into_iter().chain([(TEAM.to_owned(), team.clone())]).collect::<Tags>()
    };
    let (variant, entries) = (&installed.variant, installed.variant.runnable());
    let is_common =
        |entry: &&protocol::Entry| teams.iter().all(|team| entry.scope.reaches(TEAM, team));
    let common = hosts::guarded(
        &variant.base,
        &Vec::from_iter(entries.iter().filter(is_common).cloned()),
        &of(&teams[0]),
    );
    let (mut layout, mut names) = (hosts::workspace(&common.files, host), Vec::new());
    layout.notes.extend(common.notes);
    for team in teams {
        let extra = hosts::of_team(
            &common.files,
            &hosts::guarded(&variant.base, &entries, &of(team)).files,
        );
        let package = Package::new(
            team,
            installed.version,
            &format!("What the team {team} has beyond the common harness."),
        );
        let plugin = hosts::plugin(&extra, host, &package);
        let inside = |(path, file): (&HarnessPath, &protocol::File)| {
            Some((
                HarnessPath::new(&format!("plugins/{}/{path}", package.name())).ok()?,
                file.clone(),
            ))
        };
        plugin
            .files
            .files()
            .filter_map(inside)
            .for_each(|(path, file)| layout.files.insert(path, file));
        layout.notes.extend(plugin.notes.iter().map(|note| format!("{team}: {note}")));
        names.push(package.name().to_owned());
    }
    if let Some((Ok(path), file)) =
        hosts::marketplace(host, &names).map(|(path, file)| (HarnessPath::new(path), file))
    {
        layout.files.insert(path, file);
    }
    layout
}

/// The files that a host gets, for all tasks with these tags.
pub fn for_host(variant: &Variant, tags: &Tags, host: Host) -> Layout {
    let guarded = hosts::guarded(&variant.base, &variant.runnable(), tags);
    let mut layout = hosts::workspace(&guarded.files, host);
    layout.notes.extend(guarded.notes);
    layout
}

/// Codex counts the instructions that are there already too.
fn lint(target: &Path, files: &Harness, host: Host) -> Vec<String> {
    let mut present = files.clone();
    let walk = walkdir::WalkDir::new(target).max_depth(6).into_iter();
    let entered = walk.filter_entry(|entry| {
        ["node_modules", "target", ".git", ".evolvenet"]
            .iter()
            .all(|name| entry.file_name() != *name)
    });
    for entry in entered
        .flatten()
        .take(50_000)
        .filter(|entry| hosts::is_instructions(&entry.file_name().to_string_lossy()))
    {
        let path = entry
            .path()
            .strip_prefix(target)
            .ok()
            .and_then(|path| HarnessPath::new(path.to_str()?).ok());
        path.zip(std::fs::read(entry.path()).ok())
            .into_iter()
            .for_each(|(path, bytes)| present.insert(path, protocol::File::new(bytes, false)));
    }
    hosts::lint(&present, host)
}

pub fn describe(
    changes: &Changes,
    installed: &Installed,
    target: &Path,
    notes: &[String],
) -> Output {
    let version = installed.version;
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
        changes
            .saved_in
            .as_ref()
            .map(|aside| format!("Your files that were replaced are in {}.\n", aside.display())),
    );
    text.extend(notes.iter().map(|note| format!("note: {note}\n")));
    let mut json = json!(changes);
    (json["version"], json["hash"], json["notes"]) =
        (version.into(), installed.hash.clone(), json!(notes));
    Output::new(json, text)
}

impl Deploy {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = Project::open(folder)?;
        let installed = if self.host.is_some() {
            Installed::minding_folder(&project)
        } else {
            Installed::of(&project)
        }?;
        let variant = &installed.variant;
        let tags = project.tags(installed.team.as_deref()).into_iter().chain(self.tag).collect();

        let (resolved, target) = (
            variant.resolve(&tags),
            self.to.map_or_else(|| project.harness_folder(), |to| folder.join(to)),
        );
        let mut deployment = Deployment::open(&project.home, &target, &variant.entries)?;

        let mut output = match self.host {
            Some(host) => {
                let Layout { mut files, mut notes } = if self.team.is_empty() {
                    for_host(variant, &tags, host)
                } else {
                    for_teams(&installed, &tags, &self.team, host)
                };
                // The harness folder keeps its own files, with the host's beside them.
                if target.canonicalize().is_ok_and(|target| {
                    project.harness_folder().canonicalize().is_ok_and(|own| own == target)
                }) {
                    files = resolved
                        .harness
                        .files()
                        .chain(files.files())
                        .map(|(path, file)| (path.clone(), file.clone()))
                        .collect();
                }
                let changes = deployment.deploy_beside(
                    &files,
                    &hosts::workspace(&variant.base, host).files,
                    self.force,
                )?;
                notes.extend(lint(&target, &files, host));
                describe(&changes, &installed, &target, &notes)
            }
            None => {
                let mut output = describe(
                    &deployment.deploy(&resolved.harness, &variant.base, self.force)?,
                    &installed,
                    &target,
                    &[],
                );
                let elsewhere = variant.entries.iter().filter(|entry| {
                    !entry.scope.matches(&tags)
                        && tags.get(TEAM).is_none_or(|team| entry.scope.reaches(TEAM, team))
                });
                let scopes: std::collections::BTreeSet<_> =
                    elsewhere.map(|entry| format!("`{}`", entry.scope)).collect();
                output.text.extend((!scopes.is_empty()).then(|| {
                    format!(
                        "Adaptations for {} are not in it; --tag selects them.\n",
                        some_of(&Vec::from_iter(&scopes), 4)
                    )
                }));
                output
            }
        };
        output.text.extend(resolved.skipped.iter().map(|skipped| {
            format!("Adaptation {} is skipped: {}.\n", skipped.id.short(), skipped.why)
        }));
        output.json["skipped"] = json!(resolved.skipped);
        Ok(output)
    }
}
