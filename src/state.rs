//! The state folder: a member's key and store.

use std::{
    fs,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use protocol::{Digest, Identity};
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{Error, Result, cannot};

pub const CONFIG: &str = "evolvenet.toml";
pub const FOLDER: &str = ".evolvenet";
pub const KEY: &str = "key";
/// It is there from a restore until the harness folder has been compared with the backup's record of it.
pub const RESTORED: &str = "restored";
/// The scanner's marks of the traces that the evolver has seen.
pub const SEEN: &str = "seen";
/// What agents have reported over MCP.
pub const OUTCOMES: &str = "outcomes.jsonl";
/// The money that has been spent.
pub const ACCOUNT: &str = "money";
/// A node without lasting storage, as in CI, gets its key from here.
const KEY_VARIABLE: &str = "EVOLVENET_KEY";
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Node,
    Aggregator,
}

#[derive(Clone, Debug)]
pub struct Home {
    pub project: PathBuf,
    pub folder: PathBuf,
    pub role: Role,
}

#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("the system has no random numbers: {0}")]
    NoRandomNumbers(getrandom::Error),
    #[error("{0} is not a key; a key is 64 hexadecimal digits")]
    NotKey(String),
}

pub fn random() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Error::failed(KeyError::NoRandomNumbers(error)))?;
    Ok(bytes)
}

impl Home {
    pub fn new(project: &Path, role: Role) -> Self {
        let name = if role == Role::Node { "node" } else { "aggregator" };
        Self { project: project.to_owned(), folder: project.join(FOLDER).join(name), role }
    }

    /// The member that a folder holds: its node, unless it has only an aggregator.
    pub fn find(project: &Path) -> Self {
        let (node, aggregator) =
            (Self::new(project, Role::Node), Self::new(project, Role::Aggregator));
        let has_node = project.join(CONFIG).exists() && node.exists();
        if aggregator.exists() && !has_node { aggregator } else { node }
    }

    pub fn exists(&self) -> bool {
        self.folder.join("store").exists()
    }

    /// Makes the folder, for its owner only and out of Git's sight.
    pub fn make(&self) -> Result<&Path> {
        if !self.folder.exists() {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.folder)
                .map_err(cannot("make", &self.folder))?;
            let ignore = self.project.join(FOLDER).join(".gitignore");
            fs::write(&ignore, "*\n").map_err(cannot("write", &ignore))?;
        } else if fs::metadata(&self.folder)
            .is_ok_and(|folder| folder.permissions().mode() & 0o077 != 0)
        {
            // A copy or a restored cache may have opened it up, and it guards the control socket.
            fs::set_permissions(&self.folder, fs::Permissions::from_mode(0o700))
                .map_err(cannot("protect", &self.folder))?;
        }
        Ok(&self.folder)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let file = self.make()?.join(name);
        harness::folder::write_atomically(&file, bytes, 0o600).map_err(cannot("write", &file))
    }

    /// A file of JSON in the folder, or the default if there is none.
    pub fn read_json<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let file = self.folder.join(name);
        let read = || Ok(serde_json::from_slice(&fs::read(&file)?)?);
        if file.exists() { read().map_err(cannot("read", &file)) } else { Ok(T::default()) }
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, &serde_json::to_vec(value).map_err(Error::failed)?)
    }

    /// A file that processes lock, so that they take turns at `name`.
    pub fn lock_file(&self, name: &str) -> Result<fs::File> {
        let file = self.make()?.join(format!("{name}.lock"));
        fs::File::create(&file).map_err(cannot("write", &file))
    }

    pub fn read_key(&self, name: &str) -> Result<Option<Identity>> {
        let file = self.folder.join(name);
        let (text, origin) = match std::env::var(KEY_VARIABLE)
            .ok()
            .filter(|text| self.role == Role::Node && !text.is_empty())
        {
            Some(text) => (text, format!("${KEY_VARIABLE}")),
            None if file.exists() => (
                fs::read_to_string(&file).map_err(cannot("read", &file))?,
                file.display().to_string(),
            ),
            None => return Ok(None),
        };
        let secret: Digest =
            text.trim().parse().map_err(|_| Error::input(KeyError::NotKey(origin)))?;
        Ok(Some(Identity::from_secret(secret.0)))
    }

    pub fn new_key(&self, name: &str) -> Result<Identity> {
        let secret = random()?;
        self.write(name, format!("{}\n", Digest(secret)).as_bytes())?;
        Ok(Identity::from_secret(secret))
    }
}
