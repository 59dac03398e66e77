//! `harness.toml`: what may be learnt, and within which limits.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Deserializer, de};

use crate::{Adaptation, Harness, HarnessPath, Syntax};

/// The rules that a harness sets for its own adaptations.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// What the harness is for. Evolvers read it.
    pub goal: String,
    #[serde(deserialize_with = "globs")]
    learnable: GlobSet,
    /// Passages that must stay in every file that has them.
    pub protected: Vec<String>,
    pub max_file_bytes: usize,
    /// The most that the learnable files of a resolved harness may hold together.
    pub max_bytes: usize,
    /// A shell command that must pass in a changed harness.
    pub check: Option<String>,
}

/// Why a change to a harness is not allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("{0} is not learnable; list it under `learnable` in harness.toml to allow that")]
    Fixed(HarnessPath),
    #[error("it removes the protected passage {1:?} from {0}")]
    Protected(HarnessPath, String),
    #[error("{0} would be {1} bytes, over `max_file_bytes` = {2}")]
    FileSize(HarnessPath, usize, usize),
    #[error("the learnable files would be {0} bytes, over `max_bytes` = {1}")]
    Size(usize, usize),
    #[error("{0} would no longer parse: {1}")]
    Syntax(HarnessPath, String),
}

impl Default for Manifest {
    fn default() -> Self {
        Self {
            goal: String::new(),
            learnable: glob_set(&["**/*.md", "**/*.txt"]).expect("the default globs are valid"),
            protected: Vec::new(),
            max_file_bytes: 128 << 10,
            max_bytes: 1 << 20,
            check: None,
        }
    }
}

impl Manifest {
    pub const FILE: &str = "harness.toml";

    /// The manifest of a harness, or the defaults where it has none.
    pub fn of(harness: &Harness) -> Result<Self, toml::de::Error> {
        let bytes = harness.get(Self::FILE).map_or(&[][..], |file| file.bytes());
        toml::from_str(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}'))
    }

    pub fn is_learnable(&self, path: &HarnessPath) -> bool {
        !path.as_str().eq_ignore_ascii_case(Self::FILE) && self.learnable.is_match(path.as_str())
    }

    /// Checks what can be told from an adaptation alone.
    pub fn admits(&self, adaptation: &Adaptation) -> Result<(), Violation> {
        match adaptation.paths().find(|path| !self.is_learnable(path)) {
            Some(path) => Err(Violation::Fixed(path.clone())),
            None => Ok(()),
        }
    }

    /// Checks a changed harness. A limit that `before` already broke only forbids further growth.
    pub fn allows(&self, before: &Harness, after: &Harness) -> Result<(), Violation> {
        for (path, _) in before.files().chain(after.files()) {
            if before.get(path.as_str()) != after.get(path.as_str()) {
                self.allows_file(path, before, after)?;
            }
        }
        let size = self.learnable_size(after);
        if size > self.max_bytes && size > self.learnable_size(before) {
            return Err(Violation::Size(size, self.max_bytes));
        }
        Ok(())
    }

    fn allows_file(
        &self,
        path: &HarnessPath,
        before: &Harness,
        after: &Harness,
    ) -> Result<(), Violation> {
        if !self.is_learnable(path) {
            return Err(Violation::Fixed(path.clone()));
        }
        let size = |harness: &Harness| harness.get(path.as_str()).map_or(0, |f| f.bytes().len());
        if size(after) > self.max_file_bytes.max(size(before)) {
            return Err(Violation::FileSize(path.clone(), size(after), self.max_file_bytes));
        }
        let (old, new) = (before.text(path.as_str()), after.text(path.as_str()));
        let has = |text: Option<&str>, passage: &str| text.is_some_and(|t| t.contains(passage));
        if let Some(lost) = self.protected.iter().find(|p| has(old, p) && !has(new, p)) {
            return Err(Violation::Protected(path.clone(), lost.clone()));
        }
        if let (Some(syntax), Some(new)) = (Syntax::of(path), new)
            && let Err(problem) = syntax.read(new)
            && old.is_none_or(|old| syntax.read(old).is_ok())
        {
            return Err(Violation::Syntax(path.clone(), problem.to_string()));
        }
        Ok(())
    }

    pub fn learnable_size(&self, harness: &Harness) -> usize {
        let learnable = harness.files().filter(|(path, _)| self.is_learnable(path));
        learnable.map(|(_, file)| file.bytes().len()).sum()
    }
}

fn glob_set(patterns: &[impl AsRef<str>]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern.as_ref()).case_insensitive(true).build()?);
    }
    set.build()
}

fn globs<'de, D: Deserializer<'de>>(from: D) -> Result<GlobSet, D::Error> {
    glob_set(&Vec::<String>::deserialize(from)?).map_err(de::Error::custom)
}
