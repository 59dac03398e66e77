//! The durable store: sled, made to sync, and to notice when it has lost something.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    fs, io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use protocol::{Digest, Hasher, Stored};
use serde::{Deserialize, Serialize};

use crate::Error;

/// Format 2 adds keys and records to format 1, so an older store needs no other change.
const STORE_FORMAT: u32 = 2;
/// No machine writes a key that starts like this.
const LEDGER: &str = "!ledger";
/// Machines keep what they need in memory, so sled's own cache can be small.
const CACHE_BYTES: u64 = 1 << 20;

/// Room for sled to start a segment and take a snapshot.
const HEADROOM: u64 = 2 << 20;
/// A write that takes longer has met an error that sled will never return from.
const LONGEST_WRITE: Duration = Duration::from_secs(120);

/// Written with every batch. Sled drops a damaged tail without a word; this makes it show.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Ledger {
    format: u32,
    commits: u64,
    /// The digests of all entries, XORed.
    sum: Digest,
}

impl Ledger {
    fn toggle(&mut self, entry: Digest) {
        self.sum.0.iter_mut().zip(entry.0).for_each(|(sum, byte)| *sum ^= byte);
    }
}

fn entry_digest(key: &str, value: &[u8]) -> Digest {
    Hasher::new("entry").bytes(key).bytes(value).finish()
}

/// Sled hangs for good when a write fails, so it is only handed one that will fit.
fn require_room(folder: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(folder)?;
    let log = fs::metadata(folder.join("db")).map_or(0, |log| log.len());
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes + HEADROOM {
        Err(io::Error::other("the disk is full"))
    } else if limit.is_some_and(|limit| limit < log + bytes + HEADROOM) {
        Err(io::Error::other("it would pass the limit on the size of a file"))
    } else {
        Ok(())
    }
}

pub struct Store {
    folder: PathBuf,
    db: sled::Db,
    ledger: Ledger,
    digests: BTreeMap<String, Digest>,
    /// Holds the count of commits outside sled. It is also the lock.
    witness: fs::File,
    synced_blobs: HashSet<OsString>,
}

impl Store {
    /// Opens or creates the store in `folder`, and reads all of it.
    pub fn open(folder: &Path) -> Result<(Self, Stored), Error> {
        let name = || folder.display().to_string();
        let unwritable = |error: io::Error| Error::Write(name(), error.to_string());
        fs::create_dir_all(folder).map_err(unwritable)?;
        let witness = fs::File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(folder.join("commits"));
        let witness = witness.map_err(unwritable)?;
        let lock = |file: &fs::File| {
            file.try_lock().map_err(|error| match error {
                fs::TryLockError::WouldBlock => Error::Busy,
                fs::TryLockError::Error(error) => unwritable(error),
            })
        };
        lock(&witness)?;
        // The last user has let go of our lock, but sled's threads may not have let go of theirs yet.
        if let Ok(db) = fs::File::open(folder.join("db")) {
            lock(&db)?;
            db.unlock().map_err(unwritable)?;
        }
        require_room(folder, 0).map_err(unwritable)?;
        let mut witnessed = [0; 8];
        if witness.read_exact_at(&mut witnessed, 0).is_err() {
            if folder.join("db").exists() {
                return Err(Error::Damaged(name(), "its count of writes is missing".into()));
            }
            witness
                .write_all_at(&[0; 8], 0)
                .and_then(|()| witness.sync_all())
                .map_err(unwritable)?;
        }
        let witnessed = u64::from_le_bytes(witnessed);
        let config =
            sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let read = || {
            let db = config.open()?;
            let entries = db.iter().map(|entry| {
                entry.map(|(key, value)| {
                    (String::from_utf8_lossy(&key).into(), Bytes::copy_from_slice(&value))
                })
            });
            Ok((Stored(entries.collect::<sled::Result<_>>()?), db))
        };
        let (mut stored, db) = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
            Ok(Ok(opened)) => opened,
            Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => {
                return Err(unwritable(error));
            }
            Ok(Err(error)) => return Err(Error::Damaged(name(), error.to_string())),
            Err(_) => return Err(Error::Damaged(name(), "it cannot be read".into())),
        };
        let ledger = stored.load(LEDGER).map_err(|error| Error::Damaged(name(), error.problem))?;
        let ledger =
            ledger.unwrap_or(Ledger { format: STORE_FORMAT, commits: 0, sum: Digest::default() });
        if !(1..=STORE_FORMAT).contains(&ledger.format) {
            return Err(Error::Format(name(), ledger.format));
        }
        stored.0.remove(LEDGER);
        let digests: BTreeMap<_, _> =
            stored.0.iter().map(|(key, value)| (key.clone(), entry_digest(key, value))).collect();
        let mut rest = ledger;
        digests.values().for_each(|digest| rest.toggle(*digest));

        if rest.sum != Digest::default() {
            return Err(Error::Damaged(name(), "its content does not match its checksum".into()));
        } else if ledger.commits < witnessed {
            return Err(Error::Damaged(
                name(),
                format!("it holds {} of its {witnessed} writes", ledger.commits),
            ));
        }
        Ok((
            Self {
                folder: folder.to_owned(),
                db,
                ledger,
                digests,
                witness,
                synced_blobs: HashSet::new(),
            },
            stored,
        ))
    }

    /// Applies all of the writes or none, and returns once they would survive a power cut.
    pub fn commit(&mut self, writes: &BTreeMap<String, Option<Bytes>>) -> Result<(), Error> {
        let mut batch = sled::Batch::default();
        let mut changed = false;
        for (key, value) in writes {
            let new = value.as_ref().map(|value| entry_digest(key, value));
            let old = self.digests.remove(key);
            self.digests.extend(new.map(|new| (key.clone(), new)));
            if old != new {
                changed = true;
                old.into_iter().chain(new).for_each(|digest| self.ledger.toggle(digest));
                match value {
                    Some(value) => batch.insert(key.as_str(), &value[..]),
                    None => batch.remove(key.as_str()),
                }
            }
        }
        if changed {
            (self.ledger.commits, self.ledger.format) = (self.ledger.commits + 1, STORE_FORMAT);
            let bytes = writes.values().flatten().map(|value| value.len() as u64).sum();
            require_room(&self.folder, bytes).and_then(|()| self.write(batch)).map_err(
                |error| Error::Write(self.folder.display().to_string(), error.to_string()),
            )?;
        }
        Ok(())
    }

    /// Writes all of `stored` into a new store.
    pub fn fill(&mut self, stored: &Stored) -> Result<(), Error> {
        self.commit(
            &stored.0.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect(),
        )
    }

    fn write(&mut self, mut batch: sled::Batch) -> io::Result<()> {
        batch.insert(LEDGER, serde_json::to_vec(&self.ledger)?);
        let (db, (done, result)) = (self.db.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let written = db.apply_batch(batch).and_then(|()| db.flush());
            drop(db);
            done.send(written)
        });
        let written = result
            .recv_timeout(LONGEST_WRITE)
            .map_err(|_| io::Error::other("the disk does not answer"));
        // Closing it would flush again, and hang.
        written
            .and_then(|written| Ok(written?))
            .inspect_err(|_| std::mem::forget(self.db.clone()))?;
        // Sled's flush hands its log to the kernel, and no further.
        let blobs = self.folder.join("blobs");
        let present: HashSet<_> =
            fs::read_dir(&blobs)?.flatten().map(|entry| entry.file_name()).collect();
        let new = present.difference(&self.synced_blobs).map(|name| blobs.join(name));
        let folders = (present != self.synced_blobs || self.ledger.commits == 1)
            .then(|| [blobs.clone(), self.folder.clone()]);
        for path in new.chain(folders.into_iter().flatten()).chain([self.folder.join("db")]) {
            match fs::File::open(path) {
                // Sled has collected it meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => file?.sync_all()?,
            }
        }
        self.synced_blobs = present;
        self.witness.write_all_at(&self.ledger.commits.to_le_bytes(), 0)
    }

    /// Everything that is stored, for a backup.
    pub fn read_all(&self) -> Result<Stored, Error> {
        let entry =
            |key: &String| Some((key.clone(), Bytes::copy_from_slice(&self.db.get(key).ok()??)));
        let all = self.digests.keys().map(entry).collect::<Option<_>>();
        all.map(Stored).ok_or_else(|| {
            Error::Damaged(self.folder.display().to_string(), "an entry cannot be read".into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reopen(folder: &Path) -> Result<Stored, Error> {
        loop {
            match Store::open(folder) {
                Err(Error::Busy) => std::thread::yield_now(),
                opened => return opened.map(|(_, stored)| stored),
            }
        }
    }

    #[test]
    fn damage_is_an_error_and_never_an_older_state() {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, mut expected) = Store::open(folder.path()).unwrap();
        assert!(matches!(Store::open(folder.path()), Err(Error::Busy)));
        for (n, size) in [10, 300_000, 10].into_iter().enumerate() {
            let writes =
                BTreeMap::from([(format!("k{n}"), Some(Bytes::from(vec![b'a' + n as u8; size])))]);
            store.commit(&writes).unwrap();
            expected.apply(writes);
        }
        drop(store);
        let log = fs::read(folder.path().join("db")).unwrap();
        let copy = tempfile::tempdir().unwrap();
        fs::copy(folder.path().join("commits"), copy.path().join("commits")).unwrap();
        fs::write(copy.path().join("db"), &log[..200]).unwrap();
        assert_eq!(reopen(folder.path()).unwrap(), expected);
        assert!(matches!(reopen(copy.path()), Err(Error::Damaged(..))));
        fs::write(copy.path().join("commits"), "").unwrap();
        assert!(matches!(reopen(copy.path()), Err(Error::Damaged(..))));
    }
}
