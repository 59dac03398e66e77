//! Opening a pull request through GitHub's `gh`.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
};

use crate::error::{Result, errors_of};

/// GitHub takes 65,536 characters.
const MAX_BODY: usize = 60_000;

#[derive(Debug, thiserror::Error)]
enum NoRequest {
    #[error(
        "the branch is pushed, but `gh` cannot be run: {0}\n  fix: install it, or open the pull request yourself"
    )]
    CannotRun(io::Error),
    #[error(
        "the branch is pushed, but `gh` failed: {0}\n  fix: see `gh auth status`, and run this again"
    )]
    Failed(String),
}

errors_of!(failed: NoRequest);

fn gh(clone: &Path, arguments: &[&str]) -> Result<String, NoRequest> {
    let mut gh = Command::new("gh");
    gh.args(arguments).current_dir(clone).env("GH_PROMPT_DISABLED", "1").stdin(Stdio::null());
    let output = gh.output().map_err(NoRequest::CannotRun)?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    output
        .status
        .success()
        .then(|| text(&output.stdout))
        .ok_or_else(|| NoRequest::Failed(text(&output.stderr)))
}

/// The address of the branch's pull request, which is opened unless it has one, even a closed one.
/// It is in the repository at `address`. The first line of `description` is its title.
pub fn open(
    clone: &Path,
    address: &str,
    branch: &str,
    base: &str,
    description: &str,
) -> Result<String> {
    let listed = [
        "pr", "list", "--repo", address, "--head", branch, "--state", "all", "--json", "url",
        "--jq", ".[].url",
    ];
    if let Some(known) = gh(clone, &listed)?.lines().next() {
        return Ok(known.into());
    }
    let (title, body) = description.split_once("\n\n").unwrap_or((description, ""));
    let body = body[..body.floor_char_boundary(MAX_BODY)].replace('\0', "");
    let created = [
        "pr", "create", "--repo", address, "--head", branch, "--base", base, "--title", title,
        "--body", &body,
    ];
    Ok(gh(clone, &created)?.lines().next_back().unwrap_or_default().into())
}
