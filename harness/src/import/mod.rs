//! Taking a harness from someone's folder, without what is theirs alone.

mod personal;
mod selection;

use std::{collections::BTreeSet, path::Path};

pub use personal::is_personal;
use protocol::{File, Harness};
pub use selection::Origin;
use selection::Selection;

use crate::{folder, hosts, input::Mistake, secrets};

/// Installed dependencies and build output.
const NEVER_ENTERED: [&str; 5] = ["node_modules", "target", ".venv", "venv", "vendor"];
/// Where `evolvenet sync` keeps its records in a repository.
pub const LEDGER: &str = ".evolvenet-ledger";
/// As deep as Claude Code follows imports, and one more for a link.
const HOPS: usize = 5;

pub struct Imported {
    pub harness: Harness,
    /// Secret or personal files, and links that lead elsewhere.
    pub left_out: Vec<String>,
    /// Files in which a variable now stands for a secret.
    pub redacted: Vec<String>,
    /// Whether only the hosts' files were taken, and those that they name.
    pub is_code_base: bool,
    pub origin: Origin,
    /// The names in the top folder of which some or all is no part of the harness.
    pub not_taken: Vec<String>,
}

/// Reads a folder as a base.
pub fn read(root: &Path) -> Result<Imported, Mistake> {
    take(root, Selection::of(root, root.join(".git").exists()))
}

/// The same for the top folder of a repository, checked out with no `.git` in it.
pub fn read_repository(root: &Path) -> Result<Imported, Mistake> {
    take(root, Selection::of(root, true))
}

fn take(root: &Path, mut selection: Selection) -> Result<Imported, Mistake> {
    let real_root = root.canonicalize().unwrap_or_default();
    let (mut left_out, mut not_taken, mut harness) =
        (BTreeSet::new(), BTreeSet::new(), Harness::default());
    for _ in 0..=HOPS {
        not_taken.clear();
        harness = folder::read_some(root, |path| {
            let (name, full) = (path.to_string_lossy(), root.join(path));
            let is_part = selection.takes(&name);
            let is_entered = full.is_dir()
                && !full.is_symlink()
                && NEVER_ENTERED.iter().all(|folder| !path.ends_with(folder));
            let is_dependency = selection.origin != Origin::Harness
                && (path.ends_with("node_modules") || NEVER_ENTERED.contains(&&*name));
            let stays_inside = || match folder::real_path(root, &name) {
                Some(_) => full.exists(),
                None => {
                    full.is_file() && full.canonicalize().is_ok_and(|at| at.starts_with(&real_root))
                }
            };
            if name == LEDGER {
                false
            } else if is_personal(&name) && (is_part || !name.contains('/'))
                || is_part && full.is_symlink() && !stays_inside()
            {
                left_out.insert(name.into_owned());
                false
            } else if is_entered && !is_personal(&name) || is_part && !is_dependency {
                true
            } else {
                let top = name.split('/').next().unwrap_or_default();
                not_taken
                    .insert(format!("{top}{}", if root.join(top).is_dir() { "/" } else { "" }));
                false
            }
        })?;
        if selection.takes_all() || !selection.follow(&harness) {
            break;
        }
    }

    let mut redacted = Vec::new();
    let all = harness.clone();
    for (path, file) in all.files() {
        if file.link_target().is_some() && all.behind_link(path).is_empty() {
            harness.remove(path.as_str());
            left_out.insert(path.to_string());
        } else if let Some(clean) = file.text().and_then(|text| secrets::redacted(path, text)) {
            harness.insert(path.clone(), File::new(clean, file.executable()));
            redacted.push(path.to_string());
        }
    }
    let is_only_skills =
        || !hosts::skills(&all).is_empty() && hosts::instruction_files(&all).is_empty();
    let origin = match selection.origin {
        Origin::Harness if is_only_skills() => Origin::Skills,
        origin => origin,
    };
    Ok(Imported {
        harness: folder::checked(harness, root)?,
        left_out: Vec::from_iter(left_out),
        redacted,
        is_code_base: !selection.takes_all(),
        origin,
        not_taken: Vec::from_iter(not_taken),
    })
}

impl Imported {
    /// What a person should be told.
    pub fn notes(&self) -> Vec<String> {
        let list = |what: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("{what}: {}.", names.join(", ")))
        };
        let kind = match self.origin {
            _ if !self.is_code_base => None,
            Origin::Plugins => Some("a plugin or a marketplace, so its plugins' files"),
            _ => Some("a code base, so only the files that coding agents read"),
        };
        let partly = |name: &String| match self.harness.under(name).next() {
            Some(_) if name.ends_with('/') => format!("the rest of {name}"),
            _ => name.clone(),
        };
        [
            kind.map(|kind| format!("That is {kind} were taken, and those that they name.")),
            list("Not taken", &Vec::from_iter(self.not_taken.iter().map(partly))),
            list("Left out, as secret, personal or a link to elsewhere", &self.left_out),
            list("A variable now stands for each secret in", &self.redacted),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
