//! Checkouts whose `setup` has run, kept for later rollouts.
//!
//! A virtual environment or a build holds the path that it was made at. So a checkout is never used
//! at another path: a copy is put aside after its setup, and put back in the same place.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use protocol::Digest;
use tempfile::TempDir;

use crate::lock;

/// Past this, the copies that have been idle longest are deleted.
const MAX_BYTES: u64 = 4 << 30;

struct SetUp {
    key: Digest,
    workspace: Arc<TempDir>,
    copy: TempDir,
    bytes: u64,
    checked_out: BTreeSet<PathBuf>,
}

/// Those that no rollout is using.
#[derive(Clone, Default)]
pub(super) struct Setups(Arc<Mutex<Vec<SetUp>>>);

/// One rollout's use of a checkout, which goes back when this is dropped.
pub(super) struct Lease {
    setups: Setups,
    held: Option<SetUp>,
}

/// Keeps times, modes and links, which build tools go by.
fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let done = Command::new("cp").arg("-a").arg(from.join(".")).arg(to).output()?;
    let complaint = || io::Error::other(String::from_utf8_lossy(&done.stderr).trim().to_owned());
    done.status.success().then_some(()).ok_or_else(complaint)
}

fn empty(folder: &Path) -> io::Result<()> {
    let remove = |entry: fs::DirEntry| match entry.file_type()?.is_dir() {
        true => fs::remove_dir_all(entry.path()),
        false => fs::remove_file(entry.path()),
    };
    fs::read_dir(folder)?.try_for_each(|entry| remove(entry?))
}

impl Setups {
    pub fn take(&self, key: Digest) -> Option<Lease> {
        let mut idle = lock(&self.0);
        let at = idle.iter().rposition(|one| one.key == key)?;
        Some(Lease { setups: self.clone(), held: Some(idle.remove(at)) })
    }

    /// Puts a copy of a workspace aside. `checked_out` are the files that it had before its setup.
    /// One that cannot be copied, as on a full disk, is set up again next time.
    pub fn keep(
        &self,
        key: Digest,
        workspace: Arc<TempDir>,
        checked_out: BTreeSet<PathBuf>,
    ) -> Option<Lease> {
        let entries = walkdir::WalkDir::new(workspace.path()).into_iter().flatten();
        let bytes =
            entries.filter_map(|entry| Some(fs::symlink_metadata(entry.path()).ok()?.len())).sum();
        let copy = tempfile::Builder::new()
            .prefix("evolvenet-setup-")
            .tempdir()
            .ok()
            .filter(|_| bytes <= MAX_BYTES)?;
        copy_all(workspace.path(), copy.path()).ok()?;
        Some(Lease {
            setups: self.clone(),
            held: Some(SetUp { key, workspace, copy, bytes, checked_out }),
        })
    }
}

impl Lease {
    fn held(&self) -> &SetUp {
        self.held.as_ref().expect("it is held until the lease is dropped")
    }

    pub fn workspace(&self) -> Arc<TempDir> {
        self.held().workspace.clone()
    }

    /// Fills the empty workspace, and returns the files that it had before its setup.
    pub fn restore(&self) -> io::Result<BTreeSet<PathBuf>> {
        let SetUp { copy, workspace, checked_out, .. } = self.held();
        copy_all(copy.path(), workspace.path()).map(|()| checked_out.clone())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let is_clear = |held: &SetUp| {
            !held.workspace.path().is_symlink() && empty(held.workspace.path()).is_ok()
        };
        if let Some(held) = self.held.take().filter(is_clear) {
            let mut idle = lock(&self.setups.0);
            idle.push(held);
            while idle.iter().map(|one| one.bytes).sum::<u64>() > MAX_BYTES {
                idle.remove(0);
            }
        }
    }
}
