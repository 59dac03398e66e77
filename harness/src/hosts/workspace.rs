//! A harness as the files of one host's workspace.

use std::{collections::BTreeSet, path::Path};

use protocol::{File, Harness, HarnessPath, Manifest, Syntax};

use super::{
    Host, Layout,
    hooks::{Hooks, SETTINGS},
    inert::keep_inert,
    instructions,
    parts::{Part, instruction_files, is_of_a_host, is_packaged, is_read, part, skills},
    references::imports,
    translate::{Places, Translation},
};

/// Whether `folder` is where a plugin, a marketplace or a collection of skills is kept. Hosts install
/// from such a folder and do not work in it, so nothing in it needs translating.
pub fn is_source_of(harness: &Harness, folder: &Path) -> bool {
    let mut loose = skills(harness);
    loose.retain(|skill| !is_of_a_host(skill.path.as_str()));
    let is_translated = |name: &str| {
        let mut places = Host::ALL.iter().map(|host| format!("{}{name}", host.skills()[0]));
        places.any(|place| folder.join(&place).exists() && harness.under(&place).next().is_none())
    };
    (is_packaged(harness) || instruction_files(harness).is_empty())
        && !loose.is_empty()
        && loose.iter().all(|skill| folder.join(skill.path.as_str()).is_file())
        && !loose.iter().any(|skill| is_translated(&skill.name))
}

/// What the host reads where it is, by itself or through a link, stays as it is. Each other part is
/// translated. A harness that has the host's own folder also keeps the files of other hosts.
pub fn workspace(harness: &Harness, host: Host) -> Layout {
    let seen = &harness.without_links();
    let reads = |path: &HarnessPath| is_read(host, path.as_str(), part(path, seen));
    let read: BTreeSet<_> = seen
        .files()
        .filter(|(path, _)| reads(path))
        .filter_map(|(path, _)| harness.real_path(path.as_str()))
        .collect();
    let is_read = |path: &HarnessPath| {
        harness.real_path(path.as_str()).is_some_and(|real| read.contains(&real))
    };
    let has =
        |wanted: Part| seen.files().any(|(path, _)| part(path, seen) == wanted && reads(path));
    let is_home = [Some(host.folder()), host.packaging()]
        .into_iter()
        .any(|folder| folder.is_some_and(|folder| seen.under(folder).next().is_some()));
    let has_instructions = host.instructions().iter().any(|name| seen.get(name).is_some());
    let keeps_instructions = has_instructions || is_home && has(Part::Instructions);
    let keeps_servers = has(Part::Mcp);
    // Where a harness serves several hosts, its owner chose which get a role or a command.
    let is_translated = |path: &HarnessPath, part: Part| match part {
        Part::Skill(..) => !is_read(path),
        Part::Role(_) | Part::Command(_) => {
            !(is_read(path) || is_home && is_of_a_host(path.as_str()))
        }
        _ => false,
    };
    let imported: BTreeSet<_> = seen
        .files()
        .flat_map(|(path, file)| imports(path, file.text().unwrap_or_default()))
        .map(|(_, name)| name)
        .collect();

    let mut layout = Layout::default();
    for (path, file) in harness.files().filter(|(_, file)| file.link_target().is_none()) {
        let (name, part) = (path.as_str(), part(path, seen));
        let loss = match part {
            Part::Own if name != Manifest::FILE => {
                Some(format!("only evolvenet reads this, so {host} goes without it"))
            }
            Part::Own if !is_home && !has_instructions => None,
            _ if is_read(path) || part == Part::Paper && imported.contains(name) => {
                layout.put(name, file.clone());
                None
            }
            Part::Paper => Some("it is about the harness, and is left out of a workspace".into()),
            Part::Instructions if !keeps_instructions => None,
            Part::Settings | Part::Hooks if !is_home => Some(format!(
                "hooks, permissions and extensions have no counterpart in {host}, so this is left out"
            )),
            Part::Mcp if !keeps_servers && !is_home => None,
            Part::Packaging if !is_home => None,
            // The files of a skill that is the whole harness would lie loose in the workspace.
            _ if is_translated(path, part) && (!is_home || matches!(part, Part::Skill("", _))) => {
                None
            }
            _ => {
                layout.put(name, file.clone());
                let is_used = match part {
                    Part::Packaging => true,
                    Part::Hooks => host == Host::ClaudeCode,
                    Part::Mcp => !keeps_servers,
                    _ => {
                        is_translated(path, part)
                            || host == Host::ClaudeCode && imported.contains(name)
                    }
                };
                (!is_used).then(|| format!("it is written, but {host} does not read it"))
            }
        };
        layout.lose(path, loss);
    }
    for (path, link) in harness.files().filter(|(_, file)| file.link_target().is_some()) {
        let is_written = |real: HarnessPath| {
            layout.files.get(real.as_str()).is_some() || layout.files.obstructs(&real)
        };
        if harness.real_path(path.as_str()).is_some_and(is_written) {
            layout.put(path.as_str(), link.clone());
        }
    }

    let places = Places {
        host,
        skills: host.skills()[0],
        roles: (host == Host::ClaudeCode).then_some(".claude/agents/"),
        commands: host.commands(),
        top: ".",
    };
    Translation::new(seen, &places, &mut layout).write(is_translated);
    let text = instructions::joined(seen);
    if !keeps_instructions && !text.is_empty() {
        layout.put(host.instructions()[0], File::from_text(text));
    }
    if !keeps_servers {
        let servers = layout.servers(seen, places.top);
        layout.put_servers(host, host, host.mcp(), &servers);
    }
    if host == Host::ClaudeCode && is_home {
        add_plugins_hooks(seen, &mut layout);
    }
    keep_inert(seen, places.top, &mut layout);
    layout
}

fn add_plugins_hooks(harness: &Harness, layout: &mut Layout) {
    if harness.files().all(|(path, _)| part(path, harness) != Part::Hooks) {
        return;
    }
    let (mut hooks, text) = (Hooks::default(), harness.text(SETTINGS).unwrap_or("{}\n"));
    hooks.add(&Syntax::Json.read(text).unwrap_or_default());
    hooks.add_plugins(harness, "${CLAUDE_PROJECT_DIR}", layout);
    let set = Syntax::Json.set(text, &["hooks".into()], hooks.into_value());
    match set.zip(layout.files.real_path(SETTINGS)) {
        Some((text, path)) => layout.files.insert(path, File::from_text(text)),
        None => layout.lose(SETTINGS, ["the plugins' hooks cannot be added to it".into()]),
    }
}
