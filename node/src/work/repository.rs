//! Repository tasks: a fresh checkout for each rollout, judged by tests that the agent cannot edit.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use globset::{Glob, GlobSet, GlobSetBuilder};
use harness::git::{self, GitError};
use protocol::Repository;

use super::{
    Fault, Scratch, Shell,
    judge::{Judgement, Unjudgeable},
};

/// Where tests and the files that steer test runners usually are.
const USUAL_TESTS: [&str; 9] = [
    "**/{test,tests,spec,specs,__tests__,testdata}/**",
    "**/test_*",
    "**/test.*",
    "**/tests.*",
    "**/*_{test,tests,spec}.*",
    "**/*.{test,spec}.*",
    "**/*Test.*",
    "**/{conftest,sitecustomize}.py",
    "**/pytest.ini",
];
/// Programs that run the file after them, which is then a test and not the code under test.
const RUNNERS: [&str; 9] =
    ["sh", "bash", "python", "python3", "node", "ruby", "perl", "pytest", "bats"];

/// The checkout has no later commit, so it cannot hold the fix.
fn check_out(repository: &Repository, into: &Path) -> Result<(), Fault> {
    git::fetch_commit(&repository.repo, &repository.commit, into).map_err(|error| match error {
        GitError::CannotRun(_) => Fault::Fatal(error.to_string()),
        _ => Fault::Failed(format!("the task's repository cannot be fetched: {error}")),
    })
}

/// What is wrong with a repository task, as far as can be told without fetching it.
pub(crate) fn examine_repository(repository: &Repository) -> Result<(), Unjudgeable> {
    test_files(repository).map(drop).map_err(|error| Unjudgeable::TestFiles(error.to_string()))
}

#[deprecated(note = "use `Judge::examine` of `PerTask`")]
pub fn check_repository(repository: &Repository) -> Result<(), String> {
    examine_repository(repository).map_err(|flaw| flaw.to_string())
}

pub(super) fn prepare(
    repository: &Repository,
    scratch: &Scratch,
    shell: &Shell,
    timeout: Duration,
) -> Result<(), Fault> {
    let workspace = scratch.new_workspace()?;
    check_out(repository, &workspace)?;
    if let Some(setup) = &repository.setup {
        let mut call = shell.call(setup, timeout);
        call.writes("EVOLVENET_WORKSPACE", &workspace).inside(&workspace).keeps_end();
        call.run(&[])?.succeeded("the task's setup")?;
    }
    // Taken after setup, which may itself bring the tests. It is outside the agent's reach.
    let files = test_files(repository).map_err(|error| Fault::Failed(error.to_string()))?;
    let saved =
        matching(&workspace, &files).into_iter().filter(|name| !workspace.join(name).is_symlink());
    let read = |name: PathBuf| {
        let path = workspace.join(&name);
        std::io::Result::Ok((name, fs::read(&path)?, fs::metadata(path)?.permissions()))
    };
    scratch.keep_tests(saved.map(read).collect::<Result<_, _>>()?);
    Ok(())
}

fn test_files(repository: &Repository) -> Result<GlobSet, globset::Error> {
    let mut patterns = repository.test_files.clone();
    if patterns.is_empty() {
        patterns.extend(USUAL_TESTS.map(String::from));
        let words: Vec<_> =
            repository.test.split_whitespace().filter(|word| !word.starts_with('-')).collect();
        let scripts = (0..words.len()).filter(|&at| at == 0 || RUNNERS.contains(&words[at - 1]));
        let is_test = |name: &&str| {
            ["test", "check", "spec", "verify", "run"].iter().any(|word| name.contains(word))
        };
        patterns.extend(
            scripts
                .map(|at| words[at].trim_start_matches("./"))
                .filter(is_test)
                .map(globset::escape),
        );
    }
    let mut set = GlobSetBuilder::new();
    for pattern in &patterns {
        set.add(Glob::new(pattern)?);
    }
    set.build()
}

fn matching(root: &Path, files: &GlobSet) -> Vec<PathBuf> {
    let skipped = [".git", "node_modules", ".venv", "target"];
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
    let entries =
        walk.filter_entry(|entry| skipped.iter().all(|name| entry.file_name() != *name)).flatten();
    let names = entries
        .filter(|e| !e.file_type().is_dir())
        .filter_map(|e| Some(e.path().strip_prefix(root).ok()?.to_owned()));
    names.filter(|name| files.is_match(name)).collect()
}

pub(super) fn test(
    repository: &Repository,
    scratch: &Scratch,
    shell: &Shell,
    timeout: Duration,
) -> Result<Judgement, Fault> {
    let workspace = scratch.new_workspace()?;
    let files = test_files(repository).map_err(|error| Fault::Failed(error.to_string()))?;
    let restore = || {
        for name in
            matching(&workspace, &files).iter().filter(|name| !workspace.join(name).is_symlink())
        {
            fs::remove_file(workspace.join(name))?;
        }
        for (name, bytes, permissions) in scratch.kept_tests() {
            // A link that the agent left on the way would send the write elsewhere.
            for link in
                name.ancestors().map(|part| workspace.join(part)).collect::<Vec<_>>().iter().rev()
            {
                if link.is_symlink() {
                    fs::remove_file(link)?;
                }
            }
            let path = workspace.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&workspace))?;
            fs::write(&path, bytes)?;
            fs::set_permissions(path, permissions.clone())?;
        }
        std::io::Result::Ok(())
    };
    if let Err(error) = restore() {
        return Ok(Judgement::wrong(format!("the agent left the tests beyond repair: {error}")));
    }
    let mut call = shell.call(&repository.test, timeout);
    let finished =
        call.writes("EVOLVENET_WORKSPACE", &workspace).inside(&workspace).keeps_end().run(&[])?;
    Ok(if finished.status.success() {
        Judgement::right()
    } else {
        Judgement::wrong(finished.last_words())
    })
}
