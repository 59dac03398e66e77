//! Reading a repository's past.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{GitError, Result, plain_git, printed, run_in};

pub struct History {
    folder: PathBuf,
    /// Where a remote repository has been cloned to.
    _clone: Option<TempDir>,
}

/// A commit with one parent.
#[non_exhaustive]
pub struct Commit {
    pub id: String,
    pub parent: String,
    pub message: String,
    pub paths: Vec<String>,
}

impl History {
    /// The repository that a folder is in.
    pub fn around(folder: &Path) -> Result<Self> {
        let top = run_in(folder, &["rev-parse", "--show-toplevel"]);
        match top.or_else(|_| run_in(folder, &["rev-parse", "--absolute-git-dir"])) {
            Ok(top) => Ok(Self { folder: top.into(), _clone: None }),
            Err(GitError::Failed(complaint)) => {
                Err(GitError::NoRepository { folder: folder.into(), complaint })
            }
            Err(other) => Err(other),
        }
    }

    pub fn cloned(url: &str) -> Result<Self> {
        let clone = tempfile::tempdir()?;
        run_in(clone.path(), &["clone", "--quiet", "--bare", "--", url, "."])?;
        Ok(Self { folder: clone.path().into(), _clone: Some(clone) })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        printed(
            plain_git().arg("--literal-pathspecs").arg("-C").arg(&self.folder).args(arguments),
            &[],
        )
    }

    /// Those among the newest `most` commits of the current branch, the newest first.
    pub fn commits(&self, most: usize) -> Result<Vec<Commit>> {
        let Some(head) = self.commit_named("HEAD") else { return Ok(Vec::new()) };
        let options = "log --no-merges --no-renames --no-show-signature --no-color --name-only -z --format=%x00%x00%H%x20%P%n%B";
        let most = format!("--max-count={most}");
        let log = self.git(&Vec::from_iter(options.split(' ').chain([&*most, &head])))?;
        let commit = |record: &str| {
            let mut fields = record.trim_start_matches('\0').split('\0');
            let (ids, message) = fields.next()?.split_once('\n')?;
            let (id, parent) = ids.split_once(' ').filter(|(_, parent)| !parent.is_empty())?;
            let paths = fields
                .map(|path| path.trim_start_matches('\n').to_owned())
                .filter(|path| !path.is_empty());
            Some(Commit {
                id: id.into(),
                parent: parent.into(),
                message: message.trim().into(),
                paths: paths.collect(),
            })
        };
        Ok(log.split("\0\0").filter_map(commit).collect())
    }

    pub fn commit_named(&self, name: &str) -> Option<String> {
        let id =
            self.git(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]);
        Some(id.ok()?.trim().to_owned())
    }

    /// Where a branch stood at a time, or the current one if that branch is gone.
    pub fn commit_at(&self, branch: Option<&str>, time: &str) -> Option<String> {
        let tip = branch
            .and_then(|branch| self.commit_named(branch))
            .or_else(|| self.commit_named("HEAD"))?;
        let id = self
            .git(&["rev-list", "-1", "--first-parent", &format!("--before={time}"), &tip])
            .ok()?;
        Some(id.trim().to_owned()).filter(|id| !id.is_empty())
    }

    pub fn paths(&self, commit: &str) -> Result<Vec<String>> {
        let listed = self.git(&["ls-tree", "-r", "-z", "--name-only", commit])?;
        Ok(listed.split_terminator('\0').map(Into::into).collect())
    }

    pub fn text(&self, commit: &str, path: &str) -> Option<String> {
        self.git(&["cat-file", "blob", &format!("{commit}:{path}")]).ok()
    }

    /// The files at a commit that have a line which matches an extended regular expression.
    pub fn files_with(&self, commit: &str, pattern: &str) -> Vec<String> {
        let found =
            self.git(&["grep", "-I", "-l", "-z", "-E", "-e", pattern, commit]).unwrap_or_default();
        found
            .split_terminator('\0')
            .filter_map(|name| Some(name.split_once(':')?.1.into()))
            .collect()
    }

    /// Whether it was cloned without all of its history.
    pub fn is_shallow(&self) -> bool {
        self.git(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|word| word.trim() == "true")
    }

    /// What a commit does to these paths, with this many lines around each change.
    pub fn diff(&self, commit: &Commit, paths: &[String], context: usize) -> Result<String> {
        let options =
            ["diff-tree", "-p", &format!("-U{context}"), &commit.parent, &commit.id, "--"];
        match paths {
            [] => Ok(String::new()),
            _ => self
                .git(&Vec::from_iter(options.into_iter().chain(paths.iter().map(String::as_str)))),
        }
    }
}
