use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use harness::input::{Mistake, Source};
use protocol::{Digest, HarnessPath, Hasher, Stored};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    failure::{Failure, Result, cannot},
    output::Output,
    requests::{Request, ask},
    state::{Home, KEY, Role},
};

/// It follows the format of the store that it holds.
const FORMAT: u32 = 2;
const MAX_BACKUP: u64 = 2 << 30;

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

/// Write the state of a node or an aggregator to one file, also while it runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet backup /safe/place/hub.backup")]
pub struct Backup {
    file: PathBuf,
    /// Leave the key out, for a node that gets it from $EVOLVENET_KEY
    #[arg(long)]
    without_key: bool,
}

impl Backup {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let (home, file) = (Home::find(folder), folder.join(self.file));
        let store =
            serde_json::from_value(ask(folder, Request::Backup)?.json).map_err(Failure::running)?;
        let deployed = fs::read_dir(home.folder.join("deployed")).into_iter().flatten().flatten();
        let deployed =
            deployed.map(|entry| format!("deployed/{}", entry.file_name().to_string_lossy()));
        let names = ["splits.json", "meter", "generation"]
            .into_iter()
            .chain((!self.without_key).then_some(KEY))
            .map(String::from)
            .chain(deployed);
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
        harness::folder::write_atomically(
            &file,
            &serde_json::to_vec(&archive).map_err(Failure::running)?,
            0o600,
        )
        .map_err(cannot("write", &file))?;
        let warning = if has_key { " It holds the secret key." } else { "" };
        Ok(Output::new(
            json!({"file": file.to_string_lossy(), "key": has_key}),
            format!("Wrote {}.{warning}", file.display()),
        ))
    }
}

/// Bring back the state in a backup. The state that is there is moved aside, not deleted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet restore /safe/place/hub.backup")]
pub struct Restore {
    file: PathBuf,
}

impl Restore {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let file = super::beside(folder, &self.file);
        let wrong = |problem: &str| {
            Mistake::new(&file, problem, "use a whole file that `evolvenet backup` wrote")
        };
        let archive: Archive = serde_json::from_str(&Source::read(&file, MAX_BACKUP)?.text)
            .map_err(|_| wrong("this is not a backup, or is cut short"))?;
        if !(1..=FORMAT).contains(&archive.evolvenet_backup) {
            return Err(Mistake::new(
                &file,
                format!("this backup has format {}", archive.evolvenet_backup),
                "upgrade evolvenet",
            )
            .into());
        } else if archive.checksum != archive.checksum() {
            return Err(wrong("this backup does not match its checksum").into());
        }
        let decode =
            |text: &String| STANDARD.decode(text).map_err(|_| wrong("this backup is damaged"));
        let stored = Stored(
            archive
                .store
                .iter()
                .map(|(key, value)| Ok((key.clone(), decode(value)?.into())))
                .collect::<Result<_, Mistake>>()?,
        );
        let home =
            Home::new(folder, if archive.aggregator { Role::Aggregator } else { Role::Node });
        let mut text = format!(
            "Restored the {} from {}.\n",
            if archive.aggregator { "aggregator" } else { "node" },
            file.display()
        );
        if home.exists() {
            let old = home.folder.join("store");
            if matches!(net::Store::open(&old), Err(net::Error::Busy)) {
                return Err(Failure::running(format!("{}; stop it first", net::Error::Busy)));
            }
            let aside = home.folder.join(format!("before-restore-{}", net::now().0));
            fs::create_dir(&aside)
                .and_then(|()| fs::rename(&old, aside.join("store")))
                .map_err(cannot("move", &old))?;
            let _ = fs::copy(home.folder.join(KEY), aside.join(KEY));
            text += &format!("The state that was here is in {}.\n", aside.display());
        }
        for (name, content) in &archive.files {
            // What has been spent, shown or discarded since the backup stays so.
            if !(["meter", "splits.json", "generation"].contains(&name.as_str())
                && home.folder.join(name.as_str()).exists())
            {
                home.write(name.as_str(), &decode(content)?)?;
            }
        }
        home.take()?.0.fill(&stored)?;
        Ok(Output::new(json!({"restored": file.to_string_lossy()}), text))
    }
}
