//! Lending the user's login to sessions. A renewal token works once, so a session that renewed a
//! private copy would log the user out.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::{Duration, Instant},
};

use harness::folder::write_atomically;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::lock;

// A login is the user's, and so one for all teams in this process.
static LAST_REPLY: Mutex<Option<Instant>> = Mutex::new(None);
static MIRRORS: Mutex<Vec<Weak<Mirror>>> = Mutex::new(Vec::new());
/// A login that worked this lately is unlikely to need renewing.
const FRESH: Duration = Duration::from_secs(300);

/// `None` for a file that is half written.
fn read_whole(file: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(file).ok()?;
    serde_json::from_slice::<Map<String, Value>>(&bytes).is_ok().then_some(bytes)
}

/// Whether `new` has any key of `old`. A session's commands can write anything to a login that it was lent.
fn is_renewal(old: &[u8], new: &[u8]) -> bool {
    let [old, new] =
        [old, new].map(|json| serde_json::from_slice(json).unwrap_or_else(|_| Map::new()));
    old.is_empty() || old.keys().any(|key| new.get(key).is_some_and(|value| !value.is_null()))
}

/// The one copy that all sandboxed sessions share, kept the same as the user's file. Hosts renew a
/// login by replacing its file, and a sandbox must not write to the folder that the user's is in.
struct Mirror {
    real: PathBuf,
    folder: TempDir,
    /// What both had when they were last compared.
    agreed: Mutex<Vec<u8>>,
}

impl Mirror {
    fn of(real: &Path) -> io::Result<Arc<Self>> {
        let mut all = lock(&MIRRORS);
        all.retain(|mirror| mirror.strong_count() > 0);
        if let Some(known) = all.iter().filter_map(Weak::upgrade).find(|known| known.real == real) {
            return Ok(known);
        }
        let folder = tempfile::Builder::new().prefix("evolvenet-login-").tempdir()?;
        let new = Arc::new(Self { real: real.into(), folder, agreed: Mutex::default() });
        all.push(Arc::downgrade(&new));
        Ok(new)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("login.json")
    }

    fn agree(&self) -> io::Result<()> {
        let (mut agreed, copy) = (lock(&self.agreed), self.file());
        for (from, to) in [(&self.real, &copy), (&copy, &self.real)] {
            // A link there would be the agent's, and could name any file of the user's.
            let changed = read_whole(from).filter(|bytes| *bytes != *agreed && !from.is_symlink());
            if let Some(bytes) =
                changed.filter(|bytes| *from == self.real || is_renewal(&agreed, bytes))
            {
                write_atomically(to, &bytes, 0o600)?;
                *agreed = bytes;
            }
        }
        Ok(())
    }
}

/// A link in a session's home, to the user's login or its mirror.
pub(super) struct Login {
    link: PathBuf,
    target: PathBuf,
    mirror: Option<Arc<Mirror>>,
    /// Held until the first reply, by a session that may have to renew the login.
    turn: Option<MutexGuard<'static, Option<Instant>>>,
}

impl Login {
    /// `None` if the user has no such file.
    pub fn lend(login: &Path, home: &Path, is_sandboxed: bool) -> io::Result<Option<Self>> {
        let (Ok(real), Some(name)) = (login.canonicalize(), login.file_name()) else {
            return Ok(None);
        };
        // Two sessions that renewed at once would spend the token twice.
        let turn = lock(&LAST_REPLY);
        let turn = turn.is_none_or(|last| last.elapsed() > FRESH).then_some(turn);
        let mirror = is_sandboxed.then(|| Mirror::of(&real)).transpose()?;
        let (link, target) =
            (home.join(name), mirror.as_ref().map_or(real, |mirror| mirror.file()));
        symlink(&target, &link)?;
        let login = Self { link, target, mirror, turn };
        login.pass_on().map(|()| Some(login))
    }

    /// The folder that a sandbox has to be able to write.
    pub fn shared_folder(&self) -> Option<&Path> {
        self.mirror.as_ref().map(|mirror| mirror.folder.path())
    }

    /// Brings a renewal to the user's file, wherever the host wrote it.
    pub fn pass_on(&self) -> io::Result<()> {
        if let Some(renewed) = read_whole(&self.link).filter(|_| !self.link.is_symlink()) {
            if is_renewal(&fs::read(&self.target).unwrap_or_default(), &renewed) {
                write_atomically(&self.target, &renewed, 0o600)?;
            }
            fs::remove_file(&self.link)?;
            symlink(&self.target, &self.link)?;
        }
        self.mirror.iter().try_for_each(|mirror| mirror.agree())
    }

    /// Lets the sessions that wait for this one start.
    pub fn had_reply(&mut self) {
        let turn = self.turn.take().or_else(|| LAST_REPLY.try_lock().ok());
        turn.into_iter().for_each(|mut last| *last = Some(Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_login_reaches_the_user_however_the_host_writes_it() {
        for is_sandboxed in [false, true] {
            let [users, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let [own, lent] = [&users, &home].map(|folder| folder.path().join("auth.json"));
            fs::write(&own, "{}").unwrap();
            let login = Login::lend(&own, home.path(), is_sandboxed).unwrap().unwrap();
            let after = |write: &dyn Fn()| {
                write();
                login.pass_on().unwrap();
                [&own, &lent].map(|file| fs::read_to_string(file).unwrap())
            };
            let replace =
                |file: &Path, text: &str| write_atomically(file, text.as_bytes(), 0o600).unwrap();
            assert_eq!(after(&|| fs::write(&lent, r#"{"n":1}"#).unwrap()), [r#"{"n":1}"#; 2]);
            assert_eq!(
                after(&|| replace(&lent.canonicalize().unwrap(), r#"{"n":2}"#)),
                [r#"{"n":2}"#; 2]
            );
            assert_eq!(after(&|| replace(&lent, r#"{"n":3}"#)), [r#"{"n":3}"#; 2]);
            assert_eq!(after(&|| replace(&own, r#"{"n":4}"#)), [r#"{"n":4}"#; 2]);
            assert_eq!(after(&|| replace(&lent, r#"{"other":5}"#)), [r#"{"n":4}"#; 2]);
            assert_eq!(after(&|| replace(&lent, r#"{"n":"#))[0], r#"{"n":4}"#);
        }
    }
}
