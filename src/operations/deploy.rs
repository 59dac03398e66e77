//! `deploy`: writing the current version's files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use harness::hosts::{self, Host, Layout, Package};
use node::Variant;
use protocol::{Digest, Harness, HarnessPath, Scope, Skipped, TEAM, Tags};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    project::{
        Project,
        deployment::{Changes, Deployment},
    },
    requests::Installed,
    state::Home,
    text::{Report, count, nonzero, some_of},
};

const FILES_NAMED: usize = 3;

/// What [`Project::deploy`] writes, and where. Start from the default, which is the harness folder.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeployOptions {
    /// Another folder. A relative path starts at the working directory.
    pub to: Option<PathBuf>,
    /// Writes what this host reads, beside what is there already.
    pub host: Option<Host>,
    /// Resolves for tasks with these tags, besides the project's.
    pub tags: Tags,
    /// With a host: writes what these teams have in common, and a plugin for each.
    pub teams: Vec<String>,
    /// Moves edits that are in the way to the state folder.
    pub force: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("a plugin for each team needs a host; name one with --host")]
struct TeamsWithoutHost;

/// What a deployment has written.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Deployed {
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(flatten)]
    pub changes: Changes,
    pub version: u64,
    pub hash: Digest,
    /// What a host cannot be given as it is.
    pub notes: Vec<String>,
    /// The adaptations whose edits no longer fit the files.
    pub skipped: Vec<Skipped>,
    /// For a plugin, the host's command that installs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<String>,
    /// The scopes of this team's adaptations that other tags would select.
    #[serde(skip)]
    pub other_scopes: BTreeSet<Scope>,
}

impl Deployed {
    pub(super) fn new(
        installed: &Installed,
        folder: PathBuf,
        changes: Changes,
        notes: Vec<String>,
    ) -> Self {
        let (version, hash) = (installed.version, installed.hash);
        Self {
            folder,
            changes,
            version,
            hash,
            notes,
            skipped: Vec::new(),
            install: None,
            other_scopes: BTreeSet::new(),
        }
    }
}

/// The common files of a checkout that teams share, and under `plugins/` what each has beyond them.
fn for_teams(installed: &Installed, tags: &Tags, teams: &[String], host: Host) -> Layout {
    let of = |team: &String| {
        tags.clone().into_iter().chain([(TEAM.to_owned(), team.clone())]).collect::<Tags>()
    };
    let (variant, entries) = (&installed.variant, &installed.variant.entries);
    let is_common =
        |entry: &&protocol::Entry| teams.iter().all(|team| entry.scope.reaches(TEAM, team));
    let common =
        variant.with(entries.iter().filter(is_common).cloned().collect()).guarded(&of(&teams[0]));
    let (mut layout, mut names) = (hosts::workspace(&common.files, host), Vec::new());
    layout.notes.extend(common.notes);
    for team in teams {
        let extra = hosts::of_team(&common.files, &variant.guarded(&of(team)).files);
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
    let guarded = variant.guarded(tags);
    let mut layout = hosts::workspace(&guarded.files, host);
    layout.notes.extend(guarded.notes);
    layout
}

/// One workspace can serve several hosts. What an earlier deployment wrote for another stays, as
/// the first of this version's other `forms` has it.
fn keep_other_hosts(
    files: &mut Harness,
    deployment: &Deployment,
    mut forms: impl Iterator<Item = Harness>,
) {
    let mut earlier: Vec<_> =
        deployment.paths().filter(|path| files.get(path.as_str()).is_none()).collect();
    while !earlier.is_empty()
        && let Some(form) = forms.next()
    {
        for (path, file) in form.files() {
            if let Some(at) =
                earlier.iter().position(|known| *known == path).filter(|_| !files.obstructs(path))
            {
                files.insert(earlier.swap_remove(at).clone(), file.clone());
            }
        }
    }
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

impl Project {
    /// Writes the current version's files. If that would replace a person's edit, nothing is written.
    pub fn deploy(&self, options: &DeployOptions) -> Result<Deployed> {
        options.vet()?;
        let installed = match options.host {
            Some(_) => Installed::minding_folder(self)?,
            None => Installed::of(self)?,
        };
        let target = options.to.clone().unwrap_or_else(|| self.harness_folder());
        let own_folder = self.harness_folder().canonicalize();
        let is_own =
            target.canonicalize().is_ok_and(|target| own_folder.is_ok_and(|own| own == target));
        let tags = installed.tags(self).into_iter().chain(options.tags.clone()).collect();
        Delivery { home: &self.home, installed, tags, target, is_own }.write(options)
    }
}

impl DeployOptions {
    pub(super) fn vet(&self) -> Result<()> {
        let is_sound = self.host.is_some() || self.teams.is_empty();
        is_sound.then_some(()).ok_or(Error::input(TeamsWithoutHost))
    }
}

/// A version on its way into a folder, from a node or an aggregator.
pub(super) struct Delivery<'a> {
    pub home: &'a Home,
    pub installed: Installed,
    pub tags: Tags,
    pub target: PathBuf,
    /// Whether the target is the project's harness folder.
    pub is_own: bool,
}

impl Delivery<'_> {
    pub fn write(self, options: &DeployOptions) -> Result<Deployed> {
        let Self { home, installed, tags, target, is_own } = self;
        let (DeployOptions { host, teams, force, .. }, variant) = (options, &installed.variant);
        let resolved = variant.resolve(&tags);
        let mut deployment = Deployment::open(home, &target, &variant.entries)?;
        let is_source = !is_own && teams.is_empty() && hosts::is_source_of(&variant.base, &target);
        let deployed = if host.is_some() && is_source {
            let Layout { files, mut notes } = variant.guarded(&tags);
            notes.push("this is where the skills are kept, so they are updated in place and not translated".into());
            let changes = deployment.deploy_beside(&files, &variant.base, *force)?;
            Deployed::new(&installed, target, changes, notes)
        } else if let Some(host) = *host {
            let lay_out = |host| match teams.is_empty() {
                true => for_host(variant, &tags, host),
                false => for_teams(&installed, &tags, teams, host),
            };
            let Layout { mut files, mut notes } = lay_out(host);
            // The harness folder keeps its own files, with the host's beside them.
            if is_own {
                let both = resolved.harness.files().chain(files.files());
                files = both.map(|(path, file)| (path.clone(), file.clone())).collect();
            }
            let plain = || variant.guarded(&tags).files;
            let forms = std::iter::once_with(plain)
                .chain(Host::ALL.into_iter().map(|host| lay_out(host).files));
            keep_other_hosts(&mut files, &deployment, forms);
            let changes = deployment.deploy_beside(
                &files,
                &hosts::workspace(&variant.base, host).files,
                *force,
            )?;
            notes.extend(lint(&target, &files, host));
            Deployed::new(&installed, target, changes, notes)
        } else {
            let changes = deployment.deploy(&resolved.harness, &variant.base, *force)?;
            let is_elsewhere = |scope: &&Scope| {
                !scope.matches(&tags) && tags.get(TEAM).is_none_or(|team| scope.reaches(TEAM, team))
            };
            let other_scopes = variant
                .entries
                .iter()
                .map(|entry| &entry.scope)
                .filter(is_elsewhere)
                .cloned()
                .collect();
            Deployed { other_scopes, ..Deployed::new(&installed, target, changes, Vec::new()) }
        };
        Ok(Deployed { skipped: resolved.skipped.clone(), ..deployed })
    }
}

/// A marketplace has the same note for hundreds of files, which then share a line.
pub(super) fn grouped(notes: &[String]) -> impl Iterator<Item = String> {
    let mut groups = Vec::<(&str, Vec<&str>)>::new();
    for note in notes {
        let (subject, words) = note.split_once(": ").unwrap_or(("", note));
        match groups.iter_mut().find(|(known, _)| *known == words) {
            Some((_, subjects)) => subjects.push(subject),
            None => groups.push((words, vec![subject])),
        }
    }
    groups.into_iter().map(|(words, subjects)| match subjects[..] {
        ["", ..] => words.into(),
        _ if subjects.len() > FILES_NAMED => {
            format!("{} (--json names all): {words}", some_of(&subjects, FILES_NAMED))
        }
        _ => format!("{}: {words}", subjects.join(", ")),
    })
}

impl Report for Deployed {
    fn text(&self) -> String {
        let (Changes { written, removed, kept, saved_in }, version) = (&self.changes, self.version);
        let folder = self.folder.display();
        let done = [("wrote", written.len()), ("removed", removed.len())]
            .map(|(verb, files)| (files, format!("{verb} {}", count(files, "file"))));
        let mut text = match nonzero(done) {
            None => format!("{folder} already holds version {version}.\n"),
            Some(done) => format!("Deployed version {version} to {folder}: {done}.\n"),
        };
        if !kept.is_empty() {
            text += &format!(
                "Your edits to {} were kept; they are not in the version.\n",
                some_of(kept, 5)
            );
        }
        if let Some(aside) = saved_in {
            text += &format!("Your files that were replaced are in {}.\n", aside.display());
        }
        text.extend(grouped(&self.notes).map(|note| format!("note: {note}\n")));
        if !self.other_scopes.is_empty() {
            let scopes = some_of(
                &Vec::from_iter(self.other_scopes.iter().map(|scope| format!("`{scope}`"))),
                4,
            );
            text += &format!(
                "Adaptations that apply only to {scopes} are left out; `--tag KEY=VALUE` selects them.\n"
            );
        }
        for Skipped { id, why } in &self.skipped {
            text += &format!("Adaptation {} is skipped: {why}.\n", id.short());
        }
        text.extend(self.install.iter().map(|command| format!("To install it:\n  {command}\n")));
        text
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
