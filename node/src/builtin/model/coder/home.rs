//! A host's home for one session: the user's login, and nothing else of theirs.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use harness::input::{MAX_SETTINGS, Source};
use protocol::Syntax;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::{Fault, lock, work::Call};

/// When a session with a lent login last had a reply. The login is the user's, and so one for all
/// teams in this process.
static LAST_REPLY: Mutex<Option<Instant>> = Mutex::new(None);
/// A login that worked this lately is unlikely to need renewing.
const FRESH: Duration = Duration::from_secs(300);
/// Besides a host's own, the variables that reaching a model can take.
const NETWORK: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_", "NODE_EXTRA_CA_CERTS"];

/// The folder that `variable` names, or else `usual` in the user's home.
pub(super) fn users_folder(variable: &str, usual: &str) -> PathBuf {
    let named = env::var_os(variable).filter(|folder| !folder.is_empty());
    named.map_or_else(|| env::home_dir().unwrap_or_default().join(usual), PathBuf::from)
}

/// The keys of a settings file, or none if there is no such file.
pub(super) fn settings(file: &Path, syntax: Syntax) -> Result<Map<String, Value>, Fault> {
    if !file.is_file() {
        return Ok(Map::new());
    }
    let source =
        Source::read(file, MAX_SETTINGS).map_err(|mistake| Fault::Fatal(mistake.to_string()))?;
    match syntax.read(&source.text) {
        Ok(keys) => Ok(keys.as_object().cloned().unwrap_or_default()),
        Err(_) if source.text.trim().is_empty() => Ok(Map::new()),
        Err(problem) => Err(Fault::Fatal(format!("{} cannot be read: {problem}", file.display()))),
    }
}

pub(super) struct Home {
    folder: TempDir,
    /// The user's own file, and the link to it in this home.
    login: Option<(PathBuf, PathBuf)>,
    /// Held until the first reply, by a session that may have to renew the login.
    turn: Option<MutexGuard<'static, Option<Instant>>>,
}

impl Home {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("evolvenet-home-").tempdir()?;
        Ok(Self { folder, login: None, turn: None })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        let file = self.path().join(name);
        fs::write(&file, text).map(|()| file)
    }

    /// Links to the user's login, if there is one. A copy would not do: a renewal token works once,
    /// so a copy that is renewed logs the user out.
    pub fn lend(&mut self, login: &Path) -> io::Result<()> {
        let (Ok(real), Some(name)) = (login.canonicalize(), login.file_name()) else {
            return Ok(());
        };
        let link = self.path().join(name);
        std::os::unix::fs::symlink(&real, &link)?;
        self.login = Some((real, link));
        // Two sessions that renewed at once would spend the token twice.
        let turn = lock(&LAST_REPLY);
        self.turn = turn.is_none_or(|last| last.elapsed() > FRESH).then_some(turn);
        Ok(())
    }

    /// Passes a renewed login on, from a host that replaces the file and so the link.
    pub fn return_login(&self) -> io::Result<()> {
        let Some((real, link)) =
            self.login.as_ref().filter(|(_, link)| link.is_file() && !link.is_symlink())
        else {
            return Ok(());
        };
        let renewed = fs::read(link)?;
        if serde_json::from_slice::<Map<String, Value>>(&renewed).is_ok() {
            // In place, because other sessions' sandboxes have this very file mounted.
            fs::write(real, renewed)?;
            fs::remove_file(link)?;
            std::os::unix::fs::symlink(real, link)?;
        }
        Ok(())
    }

    /// Lets the sessions that wait for this one start.
    pub fn had_reply(&mut self) {
        let turn = self.turn.take().or_else(|| self.login.as_ref().and(LAST_REPLY.try_lock().ok()));
        turn.into_iter().for_each(|mut last| *last = Some(Instant::now()));
    }

    /// Lets this home, the login, the program and its variables into a sandbox.
    pub fn admit(&self, call: &mut Call, program: &str, variables: &[String]) {
        let starts = || NETWORK.into_iter().chain(variables.iter().map(String::as_str));
        call.passes(|name| {
            starts().any(|start| name.to_uppercase().starts_with(&start.to_uppercase()))
        });
        for place in [program, "node"].into_iter().flat_map(installation) {
            call.mounts(place, false);
        }
        call.writes("EVOLVENET_HOST_HOME", self.path());
        if let Some((real, _)) = &self.login {
            call.mounts(real.clone(), true);
        }
    }
}

/// What a sandbox needs of a program that is installed outside the system's folders: the folder
/// where the PATH finds it, and the file or the npm packages behind that.
fn installation(program: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let Some(folder) = env::split_paths(&path)
        .find(|folder| folder.is_absolute() && folder.join(program).is_file())
    else {
        return Vec::new();
    };
    let Ok(real) = folder.join(program).canonicalize() else { return Vec::new() };
    let packages = real.ancestors().filter(|above| above.ends_with("node_modules")).last();
    vec![packages.unwrap_or(&real).to_owned(), folder]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_login_reaches_the_user_however_the_host_writes_it() {
        let users = tempfile::tempdir().unwrap();
        let login = users.path().join("auth.json");
        fs::write(&login, "{}").unwrap();
        let mut home = Home::new().unwrap();
        home.lend(&login).unwrap();
        let lent = home.path().join("auth.json");
        for (text, is_replaced, kept) in [
            (r#"{"n":1}"#, false, r#"{"n":1}"#),
            (r#"{"n":2}"#, true, r#"{"n":2}"#),
            (r#"{"n":"#, true, r#"{"n":2}"#),
        ] {
            if is_replaced {
                fs::remove_file(&lent).unwrap();
            }
            fs::write(&lent, text).unwrap();
            home.return_login().unwrap();
            assert_eq!(fs::read_to_string(&login).unwrap(), kept);
        }
    }
}
