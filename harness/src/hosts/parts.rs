//! What each file of a harness is to a host.

use protocol::{Harness, HarnessPath, Manifest, capability};

use super::{
    Host,
    skill::{Document, slug},
};

const ROLES: [&str; 3] = [".claude/agents/", "roles/", "agents/"];
const COMMANDS: [&str; 3] = [".claude/commands/", ".pi/prompts/", "commands/"];
const MORE_INSTRUCTIONS: [&str; 3] = [".claude/rules/", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md"];
/// The folders that hold the manifest of a plugin or a marketplace.
pub(crate) const PACKAGING: [&str; 3] = [".claude-plugin/", ".codex-plugin/", ".agents/plugins/"];
/// How the names of a repository's papers start, in lower case.
const PAPERS: [&str; 16] = [
    "security.md",
    "readme",
    "license",
    "licence",
    "copying",
    "notice",
    "third_party",
    "third-party",
    "changelog",
    "release-notes",
    "contributing",
    "code_of_conduct",
    "cla.",
    "authors",
    "requirements.txt",
    ".git",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part<'a> {
    Instructions,
    /// The skill's folder, which is empty or ends in `/`, and the file's path in it.
    Skill(&'a str, &'a str),
    /// Each with its name, less `.md`.
    Role(&'a str),
    Command(&'a str),
    Mcp,
    /// Hooks, permissions and extensions, which mean nothing to another host.
    Settings,
    /// A plugin's hooks.
    Hooks,
    /// A plugin's or a marketplace's manifest.
    Packaging,
    /// What is about the harness, such as its README and licence.
    Paper,
    /// What only evolvenet and its own agent read.
    Own,
    Other,
}

/// Whether hosts read this file as instructions, in a project's top folder.
pub fn is_instructions(path: &str) -> bool {
    Host::ALL.iter().any(|host| host.instructions().contains(&path))
}

/// Whether a file or a folder belongs to some host.
pub(crate) fn is_of_a_host(path: &str) -> bool {
    let (first, last) =
        (path.split('/').next().unwrap_or(path), path.rsplit('/').next().unwrap_or(path));
    is_instructions(last)
        || [".mcp.json", ".agents"].contains(&first)
        || Host::ALL.iter().any(|host| host.folder().trim_end_matches('/') == first)
}

/// Whether a file is about a repository, as its README and its workflows are.
pub(crate) fn is_paper(path: &str) -> bool {
    PAPERS.iter().any(|start| path.to_lowercase().starts_with(start))
        && (!path.contains('/') || path.starts_with(".git") && !is_of_a_host(path))
}

/// Whether a harness is a plugin or a marketplace.
pub(super) fn is_packaged(harness: &Harness) -> bool {
    PACKAGING.iter().any(|manifests| harness.under(manifests).next().is_some())
}

/// The folder of the plugin that a file is in: it is empty or ends in `/`. `None` outside any.
pub(super) fn plugin_of<'a>(path: &'a HarnessPath, harness: &Harness) -> Option<&'a str> {
    let is_packaged = |folder: &str| {
        PACKAGING.iter().any(|name| harness.under(&format!("{folder}{name}")).next().is_some())
    };
    // A marketplace's plugins need no manifest of their own.
    let is_listed = |folder: &str| {
        folder.starts_with("plugins/") && folder.matches('/').count() == 2 && is_packaged("")
    };
    folders(path).rev().find(|folder| is_packaged(folder) || is_listed(folder))
}

/// The folders that a file is in, from the top one, which is empty, down.
fn folders(path: &HarnessPath) -> impl DoubleEndedIterator<Item = &str> {
    let path = path.as_str();
    [""].into_iter().chain(path.match_indices('/').map(|(end, _)| &path[..=end]))
}

pub(super) fn part<'a>(path: &'a HarnessPath, harness: &Harness) -> Part<'a> {
    let name = path.as_str();
    let is_skill = |folder: &&str| harness.get(&format!("{folder}SKILL.md")).is_some();
    // Hosts put skills into categories and plugins, so a skill is wherever its SKILL.md is.
    if let Some(folder) = folders(path).skip(1).find(is_skill) {
        return Part::Skill(folder, &name[folder.len()..]);
    }
    let plugin = plugin_of(path, harness);
    let local = &name[plugin.unwrap_or_default().len()..];
    let under = |folders: &[&str]| {
        folders.iter().find_map(|folder| local.strip_prefix(folder)?.strip_suffix(".md"))
    };
    // A harness that was written for no host has its instructions in its top folder.
    let is_plain = || {
        !name.contains('/')
            && ["md", "txt"].contains(&path.extension().as_str())
            && plugin.is_none()
            && harness.files().all(|(other, _)| !is_instructions(other.as_str()))
    };
    if [Manifest::FILE, capability::FILE, "parameters.toml"].contains(&name)
        || path.extension() == "rhai"
    {
        Part::Own
    } else if is_instructions(name) || MORE_INSTRUCTIONS.iter().any(|start| name.starts_with(start))
    {
        Part::Instructions
    } else if PACKAGING.iter().any(|folder| local.starts_with(folder)) {
        Part::Packaging
    } else if is_skill(&"") && !is_of_a_host(name) && !name.starts_with(".git") {
        Part::Skill("", name)
    } else if let Some(role) = under(&ROLES) {
        Part::Role(role)
    } else if let Some(command) = under(&COMMANDS) {
        Part::Command(command)
    } else if Host::ALL.iter().any(|host| host.mcp() == Some(local)) {
        Part::Mcp
    } else if plugin.is_some() && local == "hooks/hooks.json" {
        Part::Hooks
    } else if Host::ALL.iter().any(|host| name.starts_with(host.folder())) {
        Part::Settings
    } else if is_paper(name) {
        Part::Paper
    } else if is_plain() {
        Part::Instructions
    } else {
        Part::Other
    }
}

/// The files that hold for every task.
pub fn instruction_files(harness: &Harness) -> Vec<&HarnessPath> {
    let paths = harness.files().map(|(path, _)| path);
    paths.filter(|path| part(path, harness) == Part::Instructions).collect()
}

/// One skill of a harness.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skill {
    /// Its `SKILL.md`.
    pub path: HarnessPath,
    /// The name of its folder, in the form that every host takes.
    pub name: String,
    /// The `name` in its front matter, which may differ or be empty.
    pub declared: String,
    pub description: String,
    /// Whether only a person may start it, and the model is not told of it.
    pub is_manual: bool,
}

impl Skill {
    /// Its folder, which is empty or ends in `/`.
    pub fn folder(&self) -> &str {
        self.path.as_str().trim_end_matches("SKILL.md")
    }

    /// Whether a host that gives this name could mean it.
    pub fn is_called(&self, name: &str) -> bool {
        is_same_skill(name, &self.name) || is_same_skill(name, &self.declared)
    }
}

/// Whether two names are one skill's, with or without that of its plugin.
pub fn is_same_skill(one: &str, other: &str) -> bool {
    let bare = |name: &str| slug(name.rsplit(':').next().unwrap_or(name));
    bare(one) == bare(other)
}

/// The skills in a harness. Links are not followed, so each comes once.
pub fn skills(harness: &Harness) -> Vec<Skill> {
    let of = |(path, file): (&HarnessPath, &protocol::File)| {
        let Part::Skill(folder, "SKILL.md") = part(path, harness) else { return None };
        let document = Document::parse(file.text()?);
        let declared = document.text("name");
        let names = [folder.rsplit('/').nth(1).unwrap_or_default(), &declared, "skill"];
        Some(Skill {
            path: path.clone(),
            name: slug(names.into_iter().find(|name| !name.is_empty())?),
            description: document.text("description"),
            is_manual: document.is_manual(),
            declared: declared.clone(),
        })
    };
    harness.files().filter(|(path, _)| path.name() == "SKILL.md").filter_map(of).collect()
}

/// Whether a host reads a file where it is.
pub(super) fn is_read(host: Host, path: &str, part: Part) -> bool {
    match part {
        Part::Other | Part::Own => true,
        Part::Instructions if is_instructions(path) => host.instructions().contains(&path),
        Part::Skill(..) => host.skills().iter().any(|folder| path.starts_with(folder)),
        Part::Hooks | Part::Packaging | Part::Paper => false,
        Part::Mcp => host.mcp() == Some(path),
        _ => path.starts_with(host.folder()),
    }
}
