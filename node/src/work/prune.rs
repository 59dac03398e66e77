//! Keeping the log of runs within a size.

use std::{collections::BTreeMap, fs, io, path::Path, time::SystemTime};

use serde::Serialize;

/// This file in the folder of runs shows that some have been pruned.
pub(super) const MARK: &str = "pruned";
/// A file takes about this much of a disk, however small it is.
pub(super) const BLOCK: u64 = 4096;

/// What pruning has removed and left.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    pub removed: usize,
    pub removed_bytes: u64,
    pub kept: usize,
    pub kept_bytes: u64,
}

/// Removes the oldest runs with their artifacts, until the rest take at most `room` bytes.
pub(super) fn prune(folder: &Path, room: u64) -> io::Result<Pruned> {
    let mut runs: BTreeMap<_, (SystemTime, u64)> = BTreeMap::new();
    let now = SystemTime::now();
    for entry in walkdir::WalkDir::new(folder).min_depth(2).into_iter().flatten() {
        let Some(run) = entry.path().ancestors().nth(entry.depth() - 2) else { continue };
        // A name with a dot in front is of a file that is being written.
        let is_draft =
            run.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let Some(file) = entry.metadata().ok().filter(|_| !is_draft) else { continue };
        let (time, bytes) =
            runs.entry(run.with_extension("")).or_insert((SystemTime::UNIX_EPOCH, 0));
        // A date in the future is of a wrong clock, and must not keep a run for ever.
        let is_past = |written: &SystemTime| *written <= now.max(SystemTime::now());
        *time = file.modified().ok().filter(is_past).map_or(*time, |written| written.max(*time));
        *bytes += file.len().next_multiple_of(BLOCK);
    }
    let mut runs = Vec::from_iter(runs);
    runs.sort_by_key(|(_, (time, _))| *time);
    let kept_bytes = runs.iter().map(|(_, (_, bytes))| bytes).sum();
    let mut pruned = Pruned { kept: runs.len(), kept_bytes, ..Pruned::default() };
    for (run, (_, bytes)) in runs {
        if pruned.kept_bytes <= room {
            break;
        }
        let results = [fs::remove_file(run.with_extension("json")), fs::remove_dir_all(&run)];
        let is_there = |error: &io::Error| error.kind() != io::ErrorKind::NotFound;
        results.into_iter().filter_map(Result::err).find(is_there).map_or(Ok(()), Err)?;
        (pruned.removed, pruned.removed_bytes) = (pruned.removed + 1, pruned.removed_bytes + bytes);
        (pruned.kept, pruned.kept_bytes) = (pruned.kept - 1, pruned.kept_bytes - bytes);
    }
    if pruned.removed > 0 {
        fs::write(folder.join(MARK), "")?;
    }
    Ok(pruned)
}
