//! Repository tasks: a fresh checkout for each rollout, judged by tests that the agent cannot edit.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use globset::GlobSet;
use harness::git::{self, GitError};
use protocol::{Hasher, Repository};

use super::{
    Fault, Scratch, Shell,
    folders::SavedFile,
    judge::{Judgement, Unjudgeable},
    test_files::{code_and_tests, test_files},
};

/// What is wrong with a repository task, as far as can be told without fetching it.
pub(crate) fn examine_repository(repository: &Repository) -> Result<(), Unjudgeable> {
    test_files(repository, false)
        .map(drop)
        .map_err(|error| Unjudgeable::TestFiles(error.to_string()))
}

#[deprecated(note = "use `Judge::examine` of `PerTask`")]
pub fn check_repository(repository: &Repository) -> Result<(), String> {
    examine_repository(repository).map_err(|flaw| flaw.to_string())
}

/// The files and links under `root`, without Git's and those that are installed or built.
fn files_in(root: &Path) -> BTreeSet<PathBuf> {
    let skipped = [".git", "node_modules", ".venv", "target"];
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    let entries =
        walk.filter_entry(|entry| skipped.iter().all(|name| entry.file_name() != *name)).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_owned())).collect()
}

fn read_all(root: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<SavedFile>> {
    let names =
        files_in(root).into_iter().filter(|name| is_wanted(name) && !root.join(name).is_symlink());
    let read = |name: PathBuf| {
        let path = root.join(&name);
        Ok((name, fs::read(&path)?, fs::metadata(path)?.permissions()))
    };
    names.map(read).collect()
}

/// Where a file is to go, without the links on the way that would send the write elsewhere.
fn safe_place(workspace: &Path, name: &Path) -> io::Result<PathBuf> {
    for link in name.ancestors().map(|part| workspace.join(part)).collect::<Vec<_>>().iter().rev() {
        if link.is_symlink() {
            fs::remove_file(link)?;
        }
    }
    let path = workspace.join(name);
    fs::create_dir_all(path.parent().unwrap_or(workspace))?;
    Ok(path)
}

/// One rollout's checkout.
pub(super) struct Checkout<'a> {
    pub repository: &'a Repository,
    /// The commit whose tests judge it, if not its own.
    pub fix_commit: Option<String>,
    pub scratch: &'a Scratch,
    pub shell: &'a Shell,
    pub timeout: Duration,
}

impl Checkout<'_> {
    /// It comes with no other commit, so a task's own cannot hold the fix.
    fn fetch(&self, commit: &str, into: &Path) -> Result<(), Fault> {
        git::fetch_commit(&self.repository.repo, commit, into).map_err(|error| match error {
            GitError::CannotRun(_) => Fault::Fatal(error.to_string()),
            _ => Fault::Failed(format!("the task's repository cannot be fetched: {error}")),
        })
    }

    fn test_files(&self) -> Result<GlobSet, Fault> {
        test_files(self.repository, self.fix_commit.is_some())
            .map_err(|error| Fault::Failed(error.to_string()))
    }

    fn run(&self, command: &str) -> Result<super::shell::Finished, Fault> {
        let (workspace, mut call) =
            (self.scratch.new_workspace()?, self.shell.call(command, self.timeout));
        call.writes("EVOLVENET_WORKSPACE", &workspace).inside(&workspace).keeps_end().run(&[])
    }

    /// Fills the workspace, and returns the files that it had before its setup.
    fn set_up(&self) -> Result<BTreeSet<PathBuf>, Fault> {
        let (Repository { repo, commit, setup, .. }, scratch) = (self.repository, self.scratch);
        let key = Hasher::new("setup").value(&(repo, commit, setup)).finish();
        if scratch.workspace().is_none() {
            self.shell.setups.take(key).into_iter().for_each(|lease| scratch.hold(lease));
        }
        if let Some(lease) = scratch.lease.get() {
            return Ok(lease.restore()?);
        }
        let workspace = scratch.new_workspace()?;
        self.fetch(commit, &workspace)?;
        let checked_out = files_in(&workspace);
        if let Some((setup, folder)) = setup.as_ref().zip(scratch.shared_workspace()) {
            self.run(setup)?.succeeded("the task's setup")?;
            let lease = self.shell.setups.keep(key, folder, checked_out.clone());
            lease.into_iter().for_each(|lease| scratch.hold(lease));
        }
        Ok(checked_out)
    }

    pub fn prepare(&self) -> Result<(), Fault> {
        let (checked_out, tests) = (self.set_up()?, self.test_files()?);
        // Taken after setup, which may itself bring tests. It is outside the agent's reach.
        let is_kept = |name: &Path| {
            tests.is_match(name) && (self.fix_commit.is_none() || !checked_out.contains(name))
        };
        self.scratch.keep_tests(read_all(&self.scratch.new_workspace()?, is_kept)?);
        Ok(())
    }

    /// The fix's test files, and its Rust files, which may have tests in them. They are fetched only
    /// once the agent has ended.
    fn later_files(&self, tests: &GlobSet) -> Result<Vec<SavedFile>, Fault> {
        let Some(commit) = &self.fix_commit else { return Ok(Vec::new()) };
        let later = tempfile::tempdir()?;
        self.fetch(commit, later.path())?;
        Ok(read_all(later.path(), |name| {
            tests.is_match(name) || name.extension().is_some_and(|it| it == "rs")
        })?)
    }

    fn restore_tests(&self, tests: &GlobSet, later: &[SavedFile]) -> io::Result<()> {
        let workspace = self.scratch.new_workspace()?;
        let present = files_in(&workspace).into_iter().filter(|name| tests.is_match(name));
        present
            .map(|name| workspace.join(name))
            .filter(|path| !path.is_symlink())
            .try_for_each(fs::remove_file)?;
        for (name, bytes, permissions) in self.scratch.kept_tests().iter().chain(later) {
            if tests.is_match(name) {
                let path = safe_place(&workspace, name)?;
                fs::write(&path, bytes)?;
                fs::set_permissions(path, permissions.clone())?;
                continue;
            }
            let (_, wanted) = code_and_tests(&String::from_utf8_lossy(bytes));
            if !wanted.is_empty() {
                let path = safe_place(&workspace, name)?;
                let (code, own) = code_and_tests(&fs::read_to_string(&path).unwrap_or_default());
                if own != wanted {
                    fs::write(path, format!("{code}\n{wanted}"))?;
                }
            }
        }
        Ok(())
    }

    pub fn test(&self) -> Result<Judgement, Fault> {
        let tests = self.test_files()?;
        if let Err(error) = self.restore_tests(&tests, &self.later_files(&tests)?) {
            return Ok(Judgement::wrong(format!(
                "the agent left the tests beyond repair: {error}"
            )));
        }
        let finished = self.run(&self.repository.test)?;
        Ok(if finished.status.success() {
            Judgement::right()
        } else {
            Judgement::wrong(finished.last_words())
        })
    }

    /// What the agent has changed, as a diff. Git runs as the agent did, since the agent could set it up.
    pub fn changes(&self) -> Result<String, Fault> {
        // A host's harness is committed on top of the task's commit, and is no work of the agent's.
        let command = "start=$(git log -1 --author=evolvenet@localhost --format=%H); git add --intent-to-add .; \
                       git diff --no-ext-diff \"${start:-FETCH_HEAD}\" -- . ':!.venv' ':!node_modules' | head -c 200000";
        Ok(self.run(command)?.stdout)
    }
}
