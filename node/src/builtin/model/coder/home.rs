//! A host's home for one session: the user's login, and nothing else of theirs.

use std::{
    env, fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use harness::input::{MAX_SETTINGS, Source};
use protocol::Syntax;
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::login::Login;
use crate::{Fault, work::Call};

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
    pub login: Option<Login>,
}

impl Home {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("evolvenet-home-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        Ok(Self { folder, login: None })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        let file = self.path().join(name);
        fs::write(&file, text).map(|()| file)
    }

    /// Gives the session the user's login, if they have that file.
    pub fn lend(&mut self, login: &Path, is_sandboxed: bool) -> io::Result<()> {
        self.login = Login::lend(login, self.path(), is_sandboxed)?;
        Ok(())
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
        if let Some(folder) = self.login.as_ref().and_then(Login::shared_folder) {
            call.mounts(folder.into(), true);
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
