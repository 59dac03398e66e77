//! `backup` and `restore`: a member's state as one file.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use harness::input::{Mistake, Source};
use protocol::{Digest, HarnessPath, Hasher, Stored};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result, cannot},
    packed::Packed,
    project::Project,
    requests::{self, Done, Request, ask, socket, taken_out},
    state::{ACCOUNT, Home, KEY, RESTORED, Role, SEEN},
    text::{Report, count},
};

/// It follows the format of the store that it holds.
const FORMAT: u32 = 2;
const MAX_BACKUP: u64 = 2 << 30;
/// A restore leaves these files as they are, so that what has been spent, shown or discarded stays so.
const LASTING: [&str; 5] = ["splits.json", "meter", "generation", ACCOUNT, SEEN];
/// It leaves the files in this folder too: they say what the deployed folders hold, and it does not change those.
const DEPLOYED: &str = "deployed/";

#[derive(Debug, thiserror::Error)]
#[error("a backup of this store would pass {} GiB, and could not be restored; stop the process and copy its state folder instead", MAX_BACKUP >> 30)]
struct TooLarge;

/// Values are in Base64.
#[derive(Serialize, Deserialize)]
struct Archive {
    evolvenet_backup: u32,
    aggregator: bool,
    store: BTreeMap<String, String>,
    /// The state folder's other files, but for the runs.
    files: BTreeMap<HarnessPath, String>,
    checksum: Digest,
}

impl Archive {
    fn checksum(&self) -> Digest {
        Hasher::new("backup").value(&(self.aggregator, &self.store, &self.files)).finish()
    }
}

/// A store as a running process of the first release gives it.
#[derive(Deserialize)]
struct OlderReply {
    json: BTreeMap<String, String>,
}

pub struct BackedUp {
    file: PathBuf,
    has_key: bool,
}

pub struct Restored {
    file: PathBuf,
    role: Role,
    /// Where the state that was there has been moved.
    set_aside: Option<PathBuf>,
    /// The adaptations that were reverted or vetoed after the backup.
    kept_out: usize,
    /// The version that was made to keep them out.
    version: Option<u64>,
}

pub fn back_up(folder: &Path, file: &Path, without_key: bool) -> Result<BackedUp> {
    let home = Home::find(folder);
    let store = match ask::<Packed<BTreeMap<String, Bytes>>>(folder, Request::Backup) {
        // A backup is what a careful upgrade begins with.
        Err(Error::OlderProcess) => socket::ask_older::<OlderReply>(&home, &Request::Backup)?.json,
        stored => stored?.0.into_iter().map(|(key, value)| (key, STANDARD.encode(value))).collect(),
    };
    let deployed = fs::read_dir(home.folder.join(DEPLOYED)).into_iter().flatten().flatten();
    let deployed =
        deployed.map(|entry| format!("{DEPLOYED}{}", entry.file_name().to_string_lossy()));
    let names =
        LASTING.into_iter().chain((!without_key).then_some(KEY)).map(String::from).chain(deployed);
    let files = names.filter_map(|name| {
        Some((
            HarnessPath::new(&name).ok()?,
            STANDARD.encode(fs::read(home.folder.join(&name)).ok()?),
        ))
    });
    let mut archive = Archive {
        evolvenet_backup: FORMAT,
        aggregator: home.role == Role::Aggregator,
        store,
        files: files.collect(),
        checksum: Digest::default(),
    };
    archive.checksum = archive.checksum();
    let has_key = archive.files.contains_key(KEY);
    let json = serde_json::to_vec(&archive).map_err(Error::failed)?;
    if json.len() as u64 > MAX_BACKUP {
        return Err(Error::failed(TooLarge));
    }
    harness::folder::write_atomically(file, &json, 0o600).map_err(cannot("write", file))?;
    Ok(BackedUp { file: file.into(), has_key })
}

pub fn restore(folder: &Path, file: &Path) -> Result<Restored> {
    let wrong = |problem: &str| {
        Mistake::new(file, problem, "use a whole file that `evolvenet backup` wrote")
    };
    let archive: Archive = serde_json::from_str(&Source::read(file, MAX_BACKUP)?.text)
        .map_err(|_| wrong("this is not a backup, or is cut short"))?;
    if !(1..=FORMAT).contains(&archive.evolvenet_backup) {
        return Err(Mistake::new(
            file,
            format!("this backup has format {}", archive.evolvenet_backup),
            "upgrade evolvenet",
        )
        .into());
    } else if archive.checksum != archive.checksum() {
        return Err(wrong("this backup does not match its checksum").into());
    }
    let decode = |text: &String| STANDARD.decode(text).map_err(|_| wrong("this backup is damaged"));
    let stored = Stored(
        archive
            .store
            .iter()
            .map(|(key, value)| Ok((key.clone(), decode(value)?.into())))
            .collect::<Result<_, Mistake>>()?,
    );
    let home = Home::new(folder, if archive.aggregator { Role::Aggregator } else { Role::Node });
    let ids = taken_out::read(&home.folder)?;
    let mut restored = Restored {
        file: file.into(),
        role: home.role,
        set_aside: None,
        kept_out: 0,
        version: None,
    };
    if home.exists() {
        let old = home.folder.join("store");
        if matches!(net::Store::open(&old), Err(net::Error::Busy)) {
            return Err(Error::Busy);
        }
        let aside = home.folder.join(format!("before-restore-{}", net::now().0));
        fs::create_dir(&aside)
            .and_then(|()| fs::rename(&old, aside.join("store")))
            .map_err(cannot("move", &old))?;
        let _ = fs::copy(home.folder.join(KEY), aside.join(KEY));
        restored.set_aside = Some(aside);
    }
    if home.role == Role::Node && !home.folder.join(DEPLOYED).exists() {
        home.write(RESTORED, &[])?;
    }
    for (name, content) in &archive.files {
        let name = name.as_str();
        let lasts = LASTING.contains(&name) || name.starts_with(DEPLOYED);
        if !(lasts && home.folder.join(name).exists()) {
            home.write(name, &decode(content)?)?;
        }
    }
    socket::take(&home)?.0.fill(&stored)?;
    if !ids.is_empty() {
        let done = match home.role {
            Role::Node => requests::node::ask(&Project::open(folder)?, Request::TakeOut(ids)),
            Role::Aggregator => requests::aggregator::ask(&home, Request::TakeOut(ids)),
        };
        if let Done::TakenOut { adaptations, version } = done? {
            (restored.kept_out, restored.version) = (adaptations, version);
        }
    }
    Ok(restored)
}

impl Report for BackedUp {
    fn text(&self) -> String {
        let warning = if self.has_key { " It holds the secret key." } else { "" };
        format!("Wrote {}.{warning}", self.file.display())
    }

    fn json(&self) -> Value {
        json!({"file": self.file.to_string_lossy(), "key": self.has_key})
    }
}

impl Report for Restored {
    fn text(&self) -> String {
        let role = if self.role == Role::Node { "node" } else { "aggregator" };
        let aside = self
            .set_aside
            .as_ref()
            .map(|to| format!("The state that was here is in {}.", to.display()));
        let kept_out = (self.kept_out > 0).then(|| {
            format!(
                "What was reverted or vetoed after the backup stays out: {}.",
                count(self.kept_out, "adaptation")
            )
        });
        let version = self.version.map(|number| {
            format!(
                "That makes version {number}. Numbers go on from the backup's, so it may differ from a version {number} that you had before.\nRun `evolvenet deploy` to write it."
            )
        });
        let lines = [format!("Restored the {role} from {}.", self.file.display())]
            .into_iter()
            .chain(aside)
            .chain(kept_out)
            .chain(version);
        Vec::from_iter(lines).join("\n")
    }

    fn json(&self) -> Value {
        json!({"restored": self.file.to_string_lossy(), "kept_out": self.kept_out, "new_version": self.version})
    }
}
