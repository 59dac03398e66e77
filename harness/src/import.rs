//! Taking a harness from someone's folder, without what is theirs alone.

use std::{collections::BTreeSet, fs, path::Path};

use protocol::{File, Harness, HarnessPath, Manifest, Syntax};

use crate::{folder, hosts, input::Mistake, secrets};

/// A folder that has a host's files and one of these is a code base, and most of it is no harness.
const CODE: [&str; 12] = [
    ".git",
    "src",
    "lib",
    "app",
    "node_modules",
    "package.json",
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "go.mod",
    "pom.xml",
    "Gemfile",
];
const NEVER_ENTERED: [&str; 5] = ["node_modules", "target", ".venv", "venv", "vendor"];
/// Where `evolvenet sync` keeps its records in a repository.
pub const LEDGER: &str = ".evolvenet-ledger";
/// As deep as Claude Code follows imports.
const HOPS: usize = 4;

pub struct Imported {
    pub harness: Harness,
    /// Secret or personal files, and links that lead elsewhere.
    pub left_out: Vec<String>,
    /// Files in which a variable now stands for a secret.
    pub redacted: Vec<String>,
    /// Whether only the hosts' files were taken, and those that they name.
    pub is_code_base: bool,
}

pub fn is_personal(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let is_env = (name == ".env" || name.starts_with(".env.") || name.ends_with(".env"))
        && !name.ends_with(".example");
    let credentials = [
        "auth.json",
        "credentials.json",
        ".credentials.json",
        ".claude.json",
        ".netrc",
        ".npmrc",
        ".pypirc",
        "id_rsa",
        "id_ed25519",
    ];
    let records = [
        "sessions",
        "history.jsonl",
        "projects",
        "todos",
        "memories",
        "logs",
        "worktrees",
        "shell-snapshots",
    ];
    is_env
        || credentials.contains(&name.as_str())
        || name.contains(".local.")
        || [".pem", ".key", ".p12"].iter().any(|ending| name.ends_with(ending))
        || path
            .split_once('/')
            .is_some_and(|(folder, rest)| folder.starts_with('.') && records.contains(&rest))
}

/// The files that a harness imports with `@`, or that its settings run.
fn named_in(harness: &Harness, root: &Path) -> BTreeSet<String> {
    let mut named = BTreeSet::new();
    for (path, text) in harness.files().filter_map(|(path, file)| Some((path, file.text()?))) {
        let words = text.split(|c: char| c.is_whitespace() || "\"'\\,[]".contains(c));
        let in_settings = words.map(|word| {
            word.rsplit("PROJECT_DIR")
                .next()
                .unwrap_or(word)
                .trim_start_matches(['}', '/'])
                .trim_start_matches("./")
                .to_owned()
        });
        match Syntax::of(path) {
            Some(_) => named.extend(in_settings),
            None => named.extend(hosts::imports(path, text).into_iter().map(|(_, file)| file)),
        }
    }
    named.retain(|name| HarnessPath::new(name).is_ok() && root.join(name).is_file());
    named
}

/// Reads a folder as a base.
pub fn read(root: &Path) -> Result<Imported, Mistake> {
    let names: Vec<_> = fs::read_dir(root)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    let is_code_base = names.iter().any(|name| hosts::is_of_a_host(name))
        && names.iter().any(|name| CODE.contains(&name.as_str()));
    let real_root = root.canonicalize().unwrap_or_default();
    let (mut left_out, mut named, mut harness) =
        (BTreeSet::new(), BTreeSet::new(), Harness::default());
    for _ in 0..=if is_code_base { HOPS } else { 0 } {
        harness = folder::read_some(root, |path| {
            let (name, full) = (path.to_string_lossy(), root.join(path));
            let is_part = hosts::is_of_a_host(&name)
                || name.starts_with("skills/")
                || name == Manifest::FILE
                || named.contains(&*name);
            let is_entered = full.is_dir()
                && !full.is_symlink()
                && NEVER_ENTERED.iter().all(|folder| !path.ends_with(folder));
            let leads_away = full.is_symlink()
                && !full
                    .canonicalize()
                    .is_ok_and(|real| real.starts_with(&real_root) && real.is_file());
            if is_personal(&name) || leads_away && (is_part || !is_code_base) {
                left_out.insert(name.into_owned());
                return false;
            }
            name != LEDGER && (!is_code_base || is_part || is_entered)
        })?;
        let more = named_in(&harness, root);
        if std::mem::replace(&mut named, more) == named {
            break;
        }
    }

    let mut redacted = Vec::new();
    for (path, file) in harness.clone().files() {
        if let Some(clean) = file.text().and_then(|text| secrets::redacted(path, text)) {
            harness.insert(path.clone(), File::new(clean, file.executable()));
            redacted.push(path.to_string());
        }
    }
    Ok(Imported {
        harness: folder::checked(harness, root)?,
        left_out: Vec::from_iter(left_out),
        redacted,
        is_code_base,
    })
}

impl Imported {
    /// What a person should be told.
    pub fn notes(&self) -> Vec<String> {
        let list = |what: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("{what}: {}.", names.join(", ")))
        };
        let code = self.is_code_base.then(|| "That is a code base, so only the hosts' files were taken, and those that they name.".into());
        [
            code,
            list("Left out, as secret or personal", &self.left_out),
            list("A variable now stands for each secret in", &self.redacted),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
