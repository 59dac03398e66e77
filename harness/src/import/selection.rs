//! What kind of folder a harness is taken from, and which of its files belong to the harness.

use std::{collections::BTreeSet, fs, path::Path};

use protocol::{Harness, HarnessPath, Manifest, Syntax, capability};
use serde::Serialize;

use crate::{folder, hosts};

const BUILD_FILES: [&str; 12] = [
    "package.json",
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "CMakeLists.txt",
    "composer.json",
    "Gemfile",
    "node_modules",
];
const CODE_FOLDERS: [&str; 3] = ["src", "lib", "app"];
const PLUGIN_FOLDERS: [&str; 5] = ["skills/", "agents/", "commands/", "hooks/", "output-styles/"];
/// What else a plugin that is the top folder may have.
const PLUGIN_FILES: [&str; 6] =
    ["bin/", "scripts/", "lib/", "templates/", ".lsp.json/", "settings.json/"];
/// Beside code, folders of these names are more likely part of the code.
const HARNESS_FOLDERS: [&str; 5] = ["roles/", "tools/", "cards/", "examples/", "data/"];

/// What a folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Origin {
    /// All of it is the harness.
    Harness,
    /// One skill, or a collection of skills and nothing that a host reads in place. All is taken.
    Skills,
    /// A plugin, or a marketplace of plugins.
    Plugins,
    /// A repository in which hosts work.
    CodeBase,
}

pub(super) struct Selection<'a> {
    root: &'a Path,
    pub origin: Origin,
    has_code: bool,
    /// Files and folders that something already taken names.
    named: BTreeSet<String>,
}

impl<'a> Selection<'a> {
    pub fn of(root: &'a Path, is_repository: bool) -> Self {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&name.as_str()));
        let any = |holds: fn(&str) -> bool| names.iter().any(|name| holds(name));
        let has_code = has(&BUILD_FILES) || has(&CODE_FOLDERS);
        let is_prompt = |name: &str| name.ends_with(".md") && !hosts::is_paper(name);
        let has_own_harness = has(&[Manifest::FILE, "prompts", "skills"])
            || any(is_prompt)
            || names.iter().any(|name| root.join(name).join("SKILL.md").exists());
        let has_hosts_files = any(hosts::is_of_a_host);
        let origin = if hosts::PACKAGING.iter().any(|folder| root.join(folder).is_dir()) {
            Origin::Plugins
        } else if has(&["SKILL.md"]) && !(has_hosts_files && has_code) {
            Origin::Skills
        } else if has_hosts_files && (has_code || is_repository)
            || is_repository && has(&BUILD_FILES) && !has_own_harness
        {
            Origin::CodeBase
        } else {
            Origin::Harness
        };
        Self { root, origin, has_code, named: BTreeSet::new() }
    }

    pub fn takes_all(&self) -> bool {
        matches!(self.origin, Origin::Harness | Origin::Skills)
            || self.origin == Origin::Plugins && self.root.join("SKILL.md").exists()
    }

    pub fn takes(&self, path: &str) -> bool {
        let is_code = self.has_code && self.origin == Origin::CodeBase;
        let is_under =
            |folders: &[&str]| folders.iter().any(|folder| format!("{path}/").starts_with(folder));
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        let is_whole = |folder: &str| {
            let has = |name: &str| self.root.join(folder).join(name).exists();
            self.named.contains(folder)
                || [".agents/skills", ".claude/skills"].iter().any(|end| folder.ends_with(end))
                || !is_code && (has("SKILL.md") || hosts::PACKAGING.into_iter().any(has))
        };
        self.takes_all()
            || hosts::is_of_a_host(path)
            || [Manifest::FILE, capability::FILE].contains(&path)
            || is_under(&["skills/"])
            || is_under(&hosts::PACKAGING)
            || !is_code && is_under(&PLUGIN_FOLDERS)
            || !is_code && self.origin == Origin::CodeBase && is_under(&HARNESS_FOLDERS)
            || is_under(&PLUGIN_FILES) && self.root.join(".claude-plugin/plugin.json").exists()
            || self.named.contains(path)
            || folders.any(is_whole)
    }

    /// Adds what the files so far lead to, and says whether there was anything new.
    pub fn follow(&mut self, taken: &Harness) -> bool {
        let (before, root) = (self.named.len(), self.root);
        for (path, file) in taken.files() {
            let text = file.text().unwrap_or_default();
            let mut named = Vec::new();
            if let Some(target) = file.link_target() {
                named.extend(hosts::beside(path, target));
            } else if hosts::PACKAGING.iter().any(|folder| path.as_str().starts_with(folder)) {
                // A manifest names its plugins' folders and their parts.
                let strings = text.split('"').filter(|word| word.starts_with("./"));
                named.extend(strings.map(|word| word[2..].trim_end_matches('/').to_owned()));
            } else if Syntax::of(path).is_some() {
                named.extend(in_settings(text).filter(|name| root.join(name).is_file()));
            } else {
                let imports = hosts::imports(path, text).into_iter().map(|(_, name)| name);
                named.extend(imports.filter(|name| root.join(name).is_file()));
                let rooted = text.split_whitespace().filter(|word| word.contains("PLUGIN_ROOT"));
                named.extend(rooted.flat_map(in_settings).filter(|name| root.join(name).exists()));
                // Beside code, a skill's links lead to the code, which is the agent's work.
                if !self.has_code || self.origin == Origin::Plugins {
                    named.extend(hosts::links_out(path, text).map(|(_, name)| name));
                }
            }
            for name in named.into_iter().filter(|name| HarnessPath::new(name).is_ok()) {
                self.named.extend(folder::real_path(root, &name).map(|real| real.to_string()));
                let links = name.match_indices('/').map(|(end, _)| &name[..end]);
                self.named
                    .extend(links.filter(|step| root.join(step).is_symlink()).map(Into::into));
                self.named.insert(name);
            }
        }
        self.named.len() > before
    }
}

/// The words of a settings file that could be paths from the top folder.
fn in_settings(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| c.is_whitespace() || "\"'\\,[]`()".contains(c)).map(|word| {
        let starts = ["PROJECT_DIR", "PLUGIN_ROOT"];
        let path =
            starts.iter().fold(word, |word, start| word.rsplit(start).next().unwrap_or(word));
        path.trim_start_matches(['}', '/']).trim_start_matches("./").to_owned()
    })
}
