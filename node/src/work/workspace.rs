//! What a task puts into the agent's workspace, and what a grader is shown of it afterwards.

use std::fs;

use harness::hosts;
use protocol::{Digest, Harness};

use super::{Fault, Scratch};
use crate::extras::{Extras, InputFile};

/// A grader has room for no more.
const MAX_FILES: usize = 20;
const MAX_BYTES: u64 = 200_000;

pub(super) fn furnish(extras: &Extras, scratch: &Scratch) -> Result<(), Fault> {
    if let Some((folder, _)) = &extras.harbor {
        scratch.harbor.get_or_init(|| folder.clone());
    }
    for InputFile { name, source, digest } in &extras.files {
        let bytes = fs::read(source).ok().filter(|bytes| Digest::of(bytes) == *digest);
        let changed = || {
            Fault::Fatal(format!("{} has changed during the run; start it again", source.display()))
        };
        let place = scratch.new_workspace()?.join(name);
        place.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(place, bytes.ok_or_else(changed)?)?;
    }
    Ok(())
}

/// Keeps the files that the agent wrote in a workspace that is no checkout, as artifacts.
pub(super) fn keep_written(
    extras: &Extras,
    harness: &Harness,
    scratch: &Scratch,
) -> Result<(), Fault> {
    let Some(workspace) = scratch.workspace() else { return Ok(()) };
    let walk = walkdir::WalkDir::new(&workspace).min_depth(1).sort_by_file_name().into_iter();
    let shown = walk
        .filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .flatten();
    let written = shown.filter(|entry| entry.file_type().is_file()).filter_map(|entry| {
        let name = entry.path().strip_prefix(&workspace).ok()?.to_str()?.to_owned();
        let is_given = harness.get(&name).is_some() || hosts::is_instructions(&name);
        let bytes = (!is_given && fs::metadata(entry.path()).ok()?.len() <= MAX_BYTES)
            .then(|| fs::read(entry.path()))?
            .ok()?;
        extras.files.iter().all(|input| input.digest != Digest::of(&bytes)).then_some((name, bytes))
    });
    for (name, bytes) in written.take(MAX_FILES) {
        let place = scratch.artifacts()?.join("written").join(name);
        place.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(place, bytes)?;
    }
    Ok(())
}
