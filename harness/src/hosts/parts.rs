//! What each file of a harness is to a host.

use protocol::{Harness, HarnessPath, Manifest, capability};

use super::Host;

const ROLES: [&str; 3] = [".claude/agents/", "roles/", "agents/"];
const COMMANDS: [&str; 3] = [".claude/commands/", ".pi/prompts/", "commands/"];
const MORE_INSTRUCTIONS: [&str; 3] = [".claude/rules/", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part<'a> {
    Instructions,
    /// The name of the skill's folder, and the file's path in it.
    Skill(&'a str, &'a str),
    /// Each with its name, less `.md`.
    Role(&'a str),
    Command(&'a str),
    Mcp,
    /// Hooks, permissions and extensions, which mean nothing to another host.
    Settings,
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

pub(super) fn part<'a>(path: &'a HarnessPath, harness: &Harness) -> Part<'a> {
    let name = path.as_str();
    let under = |folders: &[&str]| {
        folders.iter().find_map(|folder| name.strip_prefix(folder)?.strip_suffix(".md"))
    };
    let in_skills = Host::ALL
        .iter()
        .flat_map(|host| host.skills())
        .chain(&["skills/"])
        .any(|folder| name.starts_with(folder));
    // Hermes puts skills into categories, so a skill is wherever its SKILL.md is.
    let skill = name.match_indices('/').find(|(end, _)| {
        in_skills && harness.get(&format!("{}/SKILL.md", &name[..*end])).is_some()
    });
    // A harness that was written for no host has its instructions in its top folder.
    let is_plain = || {
        !name.contains('/')
            && ["md", "txt"].contains(&path.extension().as_str())
            && name != "README.md"
            && harness.files().all(|(other, _)| !is_instructions(other.as_str()))
    };
    if let Some((end, _)) = skill {
        Part::Skill(name[..end].rsplit('/').next().unwrap_or_default(), &name[end + 1..])
    } else if [Manifest::FILE, capability::FILE, "parameters.toml"].contains(&name)
        || path.extension() == "rhai"
    {
        Part::Own
    } else if is_instructions(name)
        || MORE_INSTRUCTIONS.iter().any(|start| name.starts_with(start))
        || is_plain()
    {
        Part::Instructions
    } else if let Some(role) = under(&ROLES) {
        Part::Role(role)
    } else if let Some(command) = under(&COMMANDS) {
        Part::Command(command)
    } else if Host::ALL.iter().any(|host| host.mcp() == Some(name)) {
        Part::Mcp
    } else if Host::ALL.iter().any(|host| name.starts_with(host.folder())) {
        Part::Settings
    } else {
        Part::Other
    }
}

/// Whether a host reads a file where it is.
pub(super) fn is_read(host: Host, path: &str, part: Part) -> bool {
    match part {
        Part::Other | Part::Own => true,
        Part::Instructions if is_instructions(path) => host.instructions().contains(&path),
        Part::Skill(..) => host.skills().iter().any(|folder| path.starts_with(folder)),
        Part::Mcp => host.mcp() == Some(path),
        _ => path.starts_with(host.folder()),
    }
}
