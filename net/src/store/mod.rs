//! The durable store: one table in SQLite, with a checksum that shows when something is lost.
//!
//! Opening it writes nothing that matters, so it can be read on a full disk and a kill cannot harm it.

mod first;

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use protocol::{Digest, Hasher, Stored};
use rusqlite::{Connection, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::Error;

const STORE_FORMAT: u32 = 2;
const FILE: &str = "state.sqlite";
/// Where it is built. It gets its name only when it is whole.
const DRAFT: &str = "draft.sqlite";
/// No machine writes a key that starts like this.
const LEDGER: &str = "!ledger";
/// With one user, the log needs no shared memory, which would take room on the disk.
const SETTINGS: &str = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; \
                        PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 1048576;";
const LAYOUT: &str = "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; \
                      CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL);";

type Writes = BTreeMap<String, Option<Bytes>>;

/// Written with every batch. A database drops a damaged end of its log without a word; this makes it show.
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

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open(file)?;
    db.execute_batch(SETTINGS).map(|()| db)
}

fn select_all(db: &Connection) -> rusqlite::Result<Stored> {
    let mut all = db.prepare("SELECT key, value FROM entries")?;
    let rows = all.query_map([], |row| Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?.into())))?;
    rows.collect::<Result<_, _>>().map(Stored)
}

fn write_all(db: &mut Connection, writes: &Writes) -> rusqlite::Result<()> {
    let batch = db.transaction()?;
    for (key, value) in writes {
        match value {
            Some(value) => batch.execute("REPLACE INTO entries VALUES (?1, ?2)", (key, &value[..])),
            None => batch.execute("DELETE FROM entries WHERE key = ?1", [key]),
        }?;
    }
    batch.commit()
}

enum Content {
    Database(Connection),
    /// Of a new store, or one of the first release. The first write makes the database.
    Unwritten(Stored),
}

pub struct Store {
    folder: PathBuf,
    content: Content,
    ledger: Ledger,
    digests: BTreeMap<String, Digest>,
    /// Holds the count of commits outside the database. It is also the lock, and so is dropped last.
    witness: fs::File,
}

impl Store {
    /// Opens or creates the store in `folder`, and reads all of it.
    pub fn open(folder: &Path) -> Result<(Self, Stored), Error> {
        let name = || folder.display().to_string();
        let unwritable = |error: io::Error| Error::Write(name(), error.to_string());
        let damaged = |why: String| Error::Damaged(name(), why);
        fs::create_dir_all(folder).map_err(unwritable)?;
        let mut options = fs::File::options();
        options.read(true).write(true).create(true).truncate(false);
        let witness = options.open(folder.join("commits")).map_err(unwritable)?;
        witness.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => Error::Busy,
            fs::TryLockError::Error(error) => unwritable(error),
        })?;
        let (mut witnessed, has_database) = ([0; 8], folder.join(FILE).exists());
        if witness.read_exact_at(&mut witnessed, 0).is_err() {
            if has_database || first::exists(folder) {
                return Err(damaged("its count of writes is missing".into()));
            }
            witness
                .write_all_at(&[0; 8], 0)
                .and_then(|()| witness.sync_all())
                .map_err(unwritable)?;
        }
        let (db, mut stored) = if has_database {
            let read = connect(&folder.join(FILE)).and_then(|db| Ok((select_all(&db)?, db)));
            let (stored, db) = read.map_err(|error| match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => Error::Busy,
                Some(ErrorCode::DiskFull | ErrorCode::CannotOpen | ErrorCode::SystemIoFailure) => {
                    Error::Write(name(), error.to_string())
                }
                _ => damaged(error.to_string()),
            })?;
            (Some(db), stored)
        } else {
            (
                None,
                first::exists(folder).then(|| first::read(folder)).transpose()?.unwrap_or_default(),
            )
        };

        let ledger = stored.load(LEDGER).map_err(|error| damaged(error.problem))?;
        let ledger =
            ledger.unwrap_or(Ledger { format: STORE_FORMAT, commits: 0, sum: Digest::default() });
        if !(1..=STORE_FORMAT).contains(&ledger.format) {
            return Err(Error::Format(name(), ledger.format));
        }
        stored.0.remove(LEDGER);
        let digests: BTreeMap<_, _> =
            stored.0.iter().map(|(key, value)| (key.clone(), entry_digest(key, value))).collect();
        let (mut rest, witnessed) = (ledger, u64::from_le_bytes(witnessed));
        digests.values().for_each(|digest| rest.toggle(*digest));
        if rest.sum != Digest::default() {
            return Err(damaged("its content does not match its checksum".into()));
        } else if ledger.commits < witnessed {
            return Err(damaged(format!("it holds {} of its {witnessed} writes", ledger.commits)));
        }
        let content = db.map_or_else(|| Content::Unwritten(stored.clone()), Content::Database);
        Ok((Self { folder: folder.to_owned(), content, ledger, digests, witness }, stored))
    }

    /// Applies all of the writes or none, and returns once they would survive a power cut.
    pub fn commit(&mut self, writes: &BTreeMap<String, Option<Bytes>>) -> Result<(), Error> {
        let (mut batch, mut digests, mut ledger) = (Writes::new(), Vec::new(), self.ledger);
        for (key, value) in writes {
            let new = value.as_ref().map(|value| entry_digest(key, value));
            let old = self.digests.get(key).copied();
            if old != new {
                old.into_iter().chain(new).for_each(|digest| ledger.toggle(digest));
                batch.insert(key.clone(), value.clone());
                digests.push((key, new));
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        (ledger.commits, ledger.format) = (ledger.commits + 1, STORE_FORMAT);
        let written = self.write(batch, ledger);
        written
            .map_err(|error| Error::Write(self.folder.display().to_string(), error.to_string()))?;
        self.ledger = ledger;
        for (key, new) in digests {
            self.digests.remove(key);
            self.digests.extend(new.map(|new| (key.clone(), new)));
        }
        Ok(())
    }

    /// Writes all of `stored` into a new store.
    pub fn fill(&mut self, stored: &Stored) -> Result<(), Error> {
        self.commit(
            &stored.0.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect(),
        )
    }

    fn write(
        &mut self,
        mut batch: Writes,
        ledger: Ledger,
    ) -> Result<(), Box<dyn std::error::Error>> {
        batch.insert(LEDGER.into(), Some(serde_json::to_vec(&ledger)?.into()));
        // Past this limit the system would end the process, with no message.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        let size = || {
            let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            let present: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
            present + batch.values().flatten().map(|value| 2 * value.len() as u64).sum::<u64>()
        };
        if limit.is_some_and(|limit| limit < size() + (64 << 10)) {
            return Err("it would pass the limit on the size of a file".into());
        }
        match &mut self.content {
            Content::Database(db) => write_all(db, &batch)?,
            Content::Unwritten(earlier) => {
                let earlier =
                    earlier.0.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
                self.content =
                    Content::Database(create(&self.folder, &earlier.chain(batch).collect())?);
            }
        }
        if first::exists(&self.folder) {
            first::remove(&self.folder)?;
        }
        Ok(self.witness.write_all_at(&ledger.commits.to_le_bytes(), 0)?)
    }

    /// Everything that is stored, for a backup.
    pub fn read_all(&self) -> Result<Stored, Error> {
        let mut all = match &self.content {
            Content::Database(db) => select_all(db).map_err(|error| {
                Error::Damaged(self.folder.display().to_string(), error.to_string())
            })?,
            Content::Unwritten(stored) => stored.clone(),
        };
        all.0.remove(LEDGER);
        Ok(all)
    }
}

fn create(folder: &Path, entries: &Writes) -> Result<Connection, Box<dyn std::error::Error>> {
    for ending in ["", "-wal", "-journal"] {
        let _ = fs::remove_file(folder.join(format!("{DRAFT}{ending}")));
    }
    let mut draft = connect(&folder.join(DRAFT))?;
    draft.execute_batch(LAYOUT)?;
    write_all(&mut draft, entries)?;
    // Closing would move the log into the file too, but would not say if that failed.
    draft.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    draft.close().map_err(|(_, error)| error)?;
    fs::rename(folder.join(DRAFT), folder.join(FILE))?;
    fs::File::open(folder)?.sync_all()?;
    Ok(connect(&folder.join(FILE))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reopen(folder: &Path) -> Result<Stored, Error> {
        Store::open(folder).map(|(_, stored)| stored)
    }

    fn put(key: &str, size: usize, byte: u8) -> Writes {
        [(key.to_owned(), Some(Bytes::from(vec![byte; size])))].into()
    }

    #[test]
    fn damage_is_an_error_and_never_an_older_state() {
        let [folder, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (mut store, mut expected) = Store::open(folder.path()).unwrap();
        assert!(matches!(Store::open(folder.path()), Err(Error::Busy)));
        for writes in [put("a", 10, 1), put("b", 300_000, 2), put("c", 10, 3)] {
            store.commit(&writes).unwrap();
            expected.apply(writes);
        }
        // Without its log, which has the later writes.
        for name in [FILE, "commits"] {
            fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
        }
        drop(store);
        assert_eq!(reopen(folder.path()).unwrap(), expected);
        assert!(matches!(reopen(copy.path()), Err(Error::Damaged(..))));
        let mut bytes = fs::read(folder.path().join(FILE)).unwrap();
        let middle = bytes.len() / 2 + 100;
        bytes[middle] ^= 1;
        fs::write(folder.path().join(FILE), bytes).unwrap();
        assert!(matches!(reopen(folder.path()), Err(Error::Damaged(..))));
        fs::write(copy.path().join("commits"), "").unwrap();
        assert!(matches!(reopen(copy.path()), Err(Error::Damaged(..))));
    }

    #[test]
    fn what_is_written_over_takes_no_room() {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, _) = Store::open(folder.path()).unwrap();
        (0..40).for_each(|byte| store.commit(&put("a", 500_000, byte)).unwrap());
        let files = fs::read_dir(folder.path()).unwrap();
        assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 4 << 20);
    }
}
