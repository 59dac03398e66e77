//! Every call of Git.
//!
//! A [`Repository`] is changed through Git's plumbing, so that no one's checkout, index or hooks are
//! touched. [`fetch_commit`] makes a new checkout, and a [`History`] only reads.

mod history;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub use history::{Commit, History};
use protocol::Harness;
use tempfile::TempDir;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GitError {
    #[error("cannot run git: {0}")]
    CannotRun(#[from] io::Error),
    /// What Git printed.
    #[error("git: {0}")]
    Failed(String),
    #[error("{} is no Git repository (git: {complaint}); clone it first", folder.display())]
    NoRepository { folder: PathBuf, complaint: String },
}

type Result<T> = std::result::Result<T, GitError>;

pub struct Repository {
    git_dir: PathBuf,
    /// Holds an index and a work tree of our own.
    scratch: TempDir,
}

fn run(command: &mut Command, input: &[u8]) -> Result<String> {
    Ok(printed(command, input)?.trim().to_owned())
}

fn printed(command: &mut Command, input: &[u8]) -> Result<String> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input));
    let output = child.wait_with_output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(GitError::Failed(text(&output.stderr).trim().into())),
    }
}

fn plain_git() -> Command {
    let mut git = Command::new("git");
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.env("GIT_TERMINAL_PROMPT", "0").args(["-c", "protocol.ext.allow=never"]);
    git
}

/// Git as it writes commits of ours, whatever the user's settings.
fn own_git() -> Command {
    let mut git = plain_git();
    for setting in [
        "core.autocrlf=false",
        "core.hooksPath=/dev/null",
        "core.bare=false",
        "core.fsmonitor=false",
        "user.name=evolvenet",
        "user.email=evolvenet@localhost",
        "commit.gpgSign=false",
    ] {
        git.args(["-c", setting]);
    }
    git
}

fn run_in(folder: &Path, arguments: &[&str]) -> Result<String> {
    run(plain_git().arg("-C").arg(folder).args(arguments), &[])
}

/// Checks out one commit of `origin` in an empty folder. No later commit comes with it.
pub fn fetch_commit(origin: &str, commit: &str, into: &Path) -> Result<()> {
    let fetch = |origin: &str, name: &str| {
        run_in(into, &["fetch", "--quiet", "--depth=1", "--no-tags", "--", origin, name])
    };
    run_in(into, &["init", "--quiet"])?;
    if fetch(origin, commit).is_err() {
        // A short hash or `HEAD~2` can only be worked out in a full clone.
        let (mirror, branch) = (tempfile::tempdir()?, "refs/heads/evolvenet-task");
        run_in(mirror.path(), &["clone", "--quiet", "--bare", "--", origin, "."])?;
        run_in(mirror.path(), &["update-ref", "--", branch, &format!("{commit}^{{commit}}")])?;
        fetch(&mirror.path().to_string_lossy(), branch)?;
    }
    run_in(into, &["checkout", "--quiet", "--detach", "FETCH_HEAD"]).map(drop)
}

/// Makes the changes between two commits of `origin` in a folder. Git does not run in that folder.
pub fn apply_changes(origin: &str, [from, to]: [&str; 2], folder: &Path) -> Result<()> {
    let later = tempfile::tempdir()?;
    fetch_commit(origin, from, later.path())?;
    let from = run_in(later.path(), &["rev-parse", "HEAD"])?;
    fetch_commit(origin, to, later.path())?;
    let changed = run_in(later.path(), &["diff-tree", "-r", "-z", "--name-only", &from, "HEAD"])?;
    let names = || changed.split('\0').filter(|name| !name.is_empty());
    // A name that is new, or is a folder's, has no file to remove.
    names().for_each(|name| drop(std::fs::remove_file(folder.join(name))));
    for name in names()
        .filter(|name| later.path().join(name).symlink_metadata().is_ok_and(|it| !it.is_dir()))
    {
        let place = folder.join(name);
        place.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        std::fs::rename(later.path().join(name), place)?;
    }
    Ok(())
}

/// Commits these paths in a checkout that [`fetch_commit`] made, even if they are ignored there.
pub fn commit_paths(checkout: &Path, paths: &[&str], message: &str) -> Result<()> {
    let git = |arguments: &[&str], input: String| {
        run(own_git().arg("-C").arg(checkout).args(arguments), input.as_bytes()).map(drop)
    };
    let paths = paths.iter().map(|path| format!("{path}\0")).collect();
    git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], paths)?;
    git(&["commit", "--quiet", "--allow-empty", "--message", message], String::new())
}

impl Repository {
    /// Where a clone's remote is.
    pub fn address(clone: &Path, remote: &str) -> Result<String> {
        run_in(clone, &["config", "--default", remote, "--get", &format!("remote.{remote}.url")])
    }

    /// Pushes a branch from a clone, with its owner's login and settings. One that the remote has
    /// already is left as it is, since it may have a reviewer's commits.
    pub fn push(clone: &Path, remote: &str, branch: &str) -> Result<()> {
        let branch = format!("refs/heads/{branch}");
        if !run_in(clone, &["ls-remote", "--", remote, &branch])?.is_empty() {
            return Ok(());
        }
        run_in(clone, &["push", "--quiet", "--", remote, &format!("{branch}:{branch}")]).map(drop)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let git_dir =
            run_in(folder, &["rev-parse", "--absolute-git-dir"]).map_err(|error| match error {
                GitError::Failed(complaint) => {
                    GitError::NoRepository { folder: folder.into(), complaint }
                }
                other => other,
            })?;
        let repository = Self { git_dir: git_dir.into(), scratch: tempfile::tempdir()? };
        repository.empty_tree().map(|()| repository)
    }

    pub fn create(folder: &Path) -> Result<Self> {
        run(plain_git().args(["init", "--quiet", "--initial-branch=main", "--"]).arg(folder), &[])?;
        Self::open(folder)
    }

    /// Moves a checkout on to a later commit. Git refuses if that would lose anything.
    pub fn fast_forward(folder: &Path, commit: &str) -> Result<()> {
        run_in(folder, &["merge", "--quiet", "--ff-only", commit]).map(drop)
    }

    /// Our work tree.
    pub fn tree(&self) -> PathBuf {
        self.scratch.path().join("tree")
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut git = own_git();
        git.env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", self.tree())
            .env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        git.current_dir(self.tree()).args(arguments);
        git
    }

    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        run(&mut self.command(arguments), &[])
    }

    fn empty_tree(&self) -> Result<()> {
        let _ = std::fs::remove_dir_all(self.tree());
        Ok(std::fs::create_dir(self.tree())?)
    }

    pub fn check_out(&self, commit: &str) -> Result<()> {
        self.git(&["read-tree", commit])?;
        self.git(&["checkout-index", "--all", "--force"]).map(drop)
    }

    /// Takes the files under `folder` from `before` to `after`, in the index only. No file is
    /// written by its name, so no link in the repository can lead a write elsewhere.
    pub fn stage(&self, folder: &str, before: &Harness, after: &Harness) -> Result<()> {
        let mut lines = String::new();
        for path in crate::diff::changed_paths(before, after) {
            lines += &match after.get(path.as_str()) {
                Some(file) => {
                    let (mode, bytes) = match after.link(path.as_str()) {
                        Some(target) => ("120000", target.as_bytes()),
                        None if file.executable() => ("100755", file.bytes()),
                        None => ("100644", file.bytes()),
                    };
                    let mut store = self.command(&["hash-object", "-w", "--stdin", "--no-filters"]);
                    format!("{mode} {}\t{folder}{path}\0", run(&mut store, bytes)?)
                }
                None => format!("0 {}\t{folder}{path}\0", "0".repeat(40)),
            };
        }
        run(
            &mut self.command(&["update-index", "-z", "--add", "--replace", "--index-info"]),
            lines.as_bytes(),
        )
        .map(drop)
    }

    /// Commits the index. With a time in milliseconds, the same commit has the same id every time.
    pub fn commit(&self, parent: Option<&str>, message: &str, time: Option<u64>) -> Result<String> {
        let mut git = self.command(&["commit-tree", &self.git(&["write-tree"])?]);
        git.args(parent.iter().flat_map(|parent| ["-p", parent]));
        git.envs(time.iter().flat_map(|time| {
            ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"]
                .map(|name| (name, format!("@{} +0000", time / 1000)))
        }));
        run(&mut git, message.replace('\0', "").as_bytes())
    }
}
