//! One commit, seen as a change to code and a change to tests.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use harness::git::{Commit, GitError, History};
use node::work::{code_and_tests, is_usual_test};
use regex::Regex;

/// A larger change is seldom one request, and seldom within one rollout's reach.
const MAX_FILES: usize = 20;
const MAX_LINES: usize = 600;
const PROSE: [&str; 5] = ["md", "rst", "txt", "adoc", "lock"];

static HUNK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@ ?(.*)").expect("valid regex"));
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:(?:pub\S*|export|default|async|static)\s+)*(?:def|class|func|fn|function|struct|enum|trait|type|interface)\b|^(?:export|pub|const|let|var|static) |^(?:module\.)?(?:exports\.)?\w+(?:: [^=]+)? = |^\s+(?:async |static )*\w+\([\w, ]*\) \{$")
        .expect("valid regex")
});

pub fn ending(path: &str) -> &str {
    Path::new(path).extension().and_then(|ending| ending.to_str()).unwrap_or_default()
}

fn is_code(path: &str) -> bool {
    !is_usual_test(path) && !PROSE.contains(&ending(path)) && !path.starts_with('.')
}

/// Whether a commit may change both code and tests, by its paths alone.
pub fn is_candidate(commit: &Commit) -> bool {
    let any = |holds: fn(&str) -> bool| commit.paths.iter().any(|path| holds(path));
    any(is_code) && any(|path| is_usual_test(path) || ending(path) == "rs")
}

pub fn is_definition(line: &str) -> bool {
    DEFINITION.is_match(line)
}

pub fn added_lines(diff: &str) -> impl Iterator<Item = &str> {
    diff.lines().filter(|line| !line.starts_with("+++ ")).filter_map(|line| line.strip_prefix('+'))
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 2)
}

/// A run of changed lines.
pub struct Hunk {
    /// Its lines in the new file, from 1.
    pub lines: std::ops::Range<usize>,
    /// The line that Git takes for the start of the function around it.
    pub heading: String,
}

pub struct Change<'a> {
    history: &'a History,
    pub commit: &'a Commit,
    /// All paths after it.
    pub tree: BTreeSet<String>,
    pub code: Vec<String>,
    /// Those that it adds or changes. A Rust file can be in both lists.
    pub tests: Vec<String>,
    pub code_diff: String,
}

impl<'a> Change<'a> {
    pub fn of(history: &'a History, commit: &'a Commit) -> Result<Self, GitError> {
        let tree = BTreeSet::from_iter(history.paths(&commit.id)?);
        let (mut code, mut tests) = (Vec::new(), Vec::new());
        for path in &commit.paths {
            let (mut has_code, mut has_tests) = (is_code(path), is_usual_test(path));
            if has_code && ending(path) == "rs" && commit.paths.len() <= 2 * MAX_FILES {
                let parts = |id| code_and_tests(&history.text(id, path).unwrap_or_default());
                let (old, new) = (parts(&commit.parent), parts(&commit.id));
                (has_code, has_tests) =
                    (old.0.trim() != new.0.trim(), old.1 != new.1 && !new.1.is_empty());
            }
            code.extend(has_code.then(|| path.clone()));
            tests.extend((has_tests && tree.contains(path)).then(|| path.clone()));
        }
        let code_diff = history.diff(commit, &code[..code.len().min(MAX_FILES)], 3)?;
        Ok(Self { history, commit, tree, code, tests, code_diff })
    }

    pub fn is_too_large(&self) -> bool {
        let lines = self.code_diff.lines().filter(|line| line.starts_with(['+', '-'])).count();
        self.code.len().max(self.tests.len()) > MAX_FILES || lines > MAX_LINES
    }

    /// Whether code imports one of the files that are taken for tests. At judging, that part of the fix
    /// would be handed to the agent.
    pub fn has_code_among_tests(&self) -> bool {
        let is_imported = |path: &String| {
            let mut ends = path.match_indices('/').map(|(at, _)| at);
            let folder = ends
                .find(|at| is_usual_test(&format!("{}/file", &path[..*at])))
                .map(|at| &path[..at]);
            let name =
                Path::new(folder.unwrap_or(path)).file_stem().unwrap_or_default().to_string_lossy();
            let pattern = format!(
                r#"^\s*(from|import) +(\S*\.)?{0}\b|(from|import|require\() *['"][^'"]*/{0}['"/.]|^from \S+ import.*\b{0}\b"#,
                regex::escape(&name)
            );
            let is_apart = folder.is_some_and(|folder| !folder.contains('/'))
                || !is_usual_test(path)
                || ending(path) == "go";
            !is_apart
                && self
                    .history
                    .files_with(&self.commit.id, &pattern)
                    .iter()
                    .any(|file| is_code(file))
        };
        self.tests.iter().any(is_imported)
    }

    /// A file as it is in the newest commit.
    pub fn latest_text(&self, path: &str) -> Option<String> {
        self.history.text("HEAD", path)
    }

    /// A file after the change, or nothing.
    pub fn text(&self, path: &str) -> String {
        self.tree
            .contains(path)
            .then(|| self.history.text(&self.commit.id, path))
            .flatten()
            .unwrap_or_default()
    }

    pub fn test_diff(&self) -> String {
        self.history.diff(self.commit, &self.tests, 3).unwrap_or_default()
    }

    pub fn hunks(&self, path: &str) -> Vec<Hunk> {
        let diff = self.history.diff(self.commit, &[path.to_owned()], 0).unwrap_or_default();
        let hunk = |line| {
            let found = HUNK.captures(line)?;
            let first: usize = found[1].parse().ok()?;
            let length = found.get(2).map_or(Some(1), |length| length.as_str().parse().ok())?;
            Some(Hunk { lines: first..first + length, heading: found[3].to_owned() })
        };
        diff.lines().filter_map(hunk).collect()
    }

    /// The top-level tests in a file that have changed lines. `start` matches a test's first line, and
    /// its one group that takes part is the name.
    pub fn changed_tests(&self, path: &str, start: &Regex) -> BTreeSet<String> {
        let (text, hunks, mut names) = (self.text(path), self.hunks(path), BTreeSet::new());
        let (mut inside, mut is_changed, mut is_decorated) = (None, false, false);
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            if line.starts_with(|c: char| c.is_alphabetic() || c == '@') {
                // A decorator, with the cases in it, belongs to what follows.
                is_changed &= std::mem::replace(&mut is_decorated, line.starts_with('@'));
                inside =
                    start.captures(line).and_then(|found| found.iter().skip(1).flatten().next());
            }
            is_changed |= hunks.iter().any(|hunk| hunk.lines.contains(&number));
            names.extend(inside.filter(|_| is_changed).map(|name| name.as_str().into()));
        }
        names
    }

    /// The nearest folder above a path that has this file. It is empty or ends in `/`.
    pub fn nearest<'p>(&self, path: &'p str, file: &str) -> Option<&'p str> {
        let folders = path.rmatch_indices('/').map(|(at, _)| &path[..=at]).chain([""]);
        folders.into_iter().find(|folder| self.tree.contains(&format!("{folder}{file}")))
    }

    /// The names that it defines and its tests use. Nobody could guess them.
    pub fn new_names(&self) -> Vec<String> {
        let old: String = self
            .code
            .iter()
            .filter_map(|path| self.history.text(&self.commit.parent, path))
            .collect();
        let parted = |path: &String| match ending(path) {
            "rs" if !is_usual_test(path) => code_and_tests(&self.text(path)).1,
            _ => added_lines(
                &self.history.diff(self.commit, std::slice::from_ref(path), 0).unwrap_or_default(),
            )
            .collect(),
        };
        let tests = Vec::from_iter(self.tests.iter().map(parted)).join("\n");
        let [old, used] = [&old, &tests].map(|text| BTreeSet::from_iter(identifiers(text)));
        let definitions = added_lines(&self.code_diff)
            .filter(|line| is_definition(line) && !tests.contains(line.trim()));
        let defined: BTreeSet<_> = definitions.flat_map(identifiers).collect();
        let is_new = |name: &&str| {
            used.contains(name) && !old.contains(name) && !is_definition(&format!("{name} "))
        };
        defined.into_iter().filter(is_new).map(Into::into).collect()
    }
}
