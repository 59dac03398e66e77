//! Reading a store of the first release, which is a sled database.

use std::{fs, io, path::Path};

use bytes::Bytes;
use protocol::Stored;

use crate::Error;

/// Sled writes a snapshot when it opens, and hangs for good if that fails.
const HEADROOM: u64 = 2 << 20;
const CACHE_BYTES: u64 = 1 << 20;

pub(super) fn exists(folder: &Path) -> bool {
    folder.join("db").exists()
}

fn names(folder: &Path) -> io::Result<impl Iterator<Item = String>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()))
}

pub(super) fn read(folder: &Path) -> Result<Stored, Error> {
    let name = || folder.display().to_string();
    let unwritable = |error: io::Error| Error::Write(name(), error.to_string());
    // The last user has let go of our lock, but sled's threads may not have let go of theirs yet.
    if fs::File::open(folder.join("db")).is_ok_and(|db| db.try_lock().is_err()) {
        return Err(Error::Busy);
    }
    // A process that was ended while it opened the store leaves one of these, which sled trips over.
    for draft in names(folder).map_err(unwritable)?.filter(|name| name.ends_with(".generating")) {
        fs::remove_file(folder.join(draft)).map_err(unwritable)?;
    }
    let disk = rustix::fs::statvfs(folder).map_err(|error| unwritable(error.into()))?;
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < HEADROOM {
        return Err(unwritable(io::Error::other("the disk is full")));
    }
    let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    let read = || {
        let own = |(key, value): (sled::IVec, sled::IVec)| {
            (String::from_utf8_lossy(&key).into(), Bytes::copy_from_slice(&value))
        };
        config.open()?.iter().map(|entry| entry.map(own)).collect::<sled::Result<_>>()
    };
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
        Ok(Ok(entries)) => Ok(Stored(entries)),
        Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => Err(unwritable(error)),
        Ok(Err(error)) => Err(Error::Damaged(name(), error.to_string())),
        Err(_) => Err(Error::Damaged(name(), "it cannot be read".into())),
    }
}

/// Deletes its files, with last the one that shows that there are any.
pub(super) fn remove(folder: &Path) -> io::Result<()> {
    if folder.join("blobs").exists() {
        fs::remove_dir_all(folder.join("blobs"))?;
    }
    let small = names(folder)?.filter(|name| name == "conf" || name.starts_with("snap."));
    small.chain(["db".into()]).try_for_each(|name| fs::remove_file(folder.join(name)))
}
