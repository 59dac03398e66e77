//! Downloading CLINC150 and HWU64 from pinned commits, and converting them to task files.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use harness::input::Fixable;
use protocol::Digest;
use serde_json::json;

pub const UPSTREAM: &str = "https://raw.githubusercontent.com";
const MAX_DOWNLOAD: u64 = 16 << 20;

/// A request with its intent, domain and split.
type Row = (String, String, String, &'static str);

pub struct Dataset {
    pub name: &'static str,
    pub credit: &'static str,
    /// The repository, the commit and the folder.
    origin: &'static str,
    /// Each with its SHA-256.
    files: &'static [(&'static str, &'static str)],
    convert: fn(&[String]) -> Option<Vec<Row>>,
}

const HWU_LABELS: &str = "aec9b5c05528709ec48202dddd7ee1789536a5562866d91feef102d5d9476815";

pub const DATASETS: [Dataset; 2] = [
    Dataset {
        name: "clinc150",
        credit: "CLINC150, by Larson et al. (2019), CC BY 3.0",
        origin: "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data",
        files: &[
            ("data_full.json", "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0"),
            ("domains.json", "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a"),
        ],
        convert: clinc,
    },
    Dataset {
        name: "hwu64",
        credit: "HWU64, by Liu et al. (2019), as split by Zhang et al., CC BY 4.0",
        origin: "jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/\
                 Datasets/HWU64",
        files: &[
            ("train/seq.in", "6f37991e7920711e3c5024f5f5ac535882b9da1df84e837d889c5a53ef91cd4f"),
            ("train/label", "90e21d2f25cba02dd332b6cdb7d09d4fe178680b91a4469adf1790f753f7df2c"),
            ("valid/seq.in", "fa939bc5394f708691c3d4d5c03bb59fc8301af4cc72a73e9e32fcedafd4e3c2"),
            ("valid/label", HWU_LABELS),
            ("test/seq.in", "c0129df86114872dd58ac48448fd5559ed6679895b1938f469cf360f7c85ba79"),
            ("test/label", HWU_LABELS),
        ],
        convert: hwu,
    },
];

const SPLITS: [&str; 3] = ["train", "val", "test"];

/// Requests that are out of scope have no tool, and are left out.
fn clinc(files: &[String]) -> Option<Vec<Row>> {
    let splits: BTreeMap<String, Vec<(String, String)>> = serde_json::from_str(&files[0]).ok()?;
    let domains: BTreeMap<String, Vec<String>> = serde_json::from_str(&files[1]).ok()?;
    let mut rows = Vec::new();
    for split in SPLITS {
        for (text, intent) in splits.get(split)? {
            let (domain, _) = domains.iter().find(|(_, intents)| intents.contains(intent))?;
            rows.push((text.clone(), intent.clone(), domain.clone(), split));
        }
    }
    Some(rows)
}

/// An intent's name starts with its domain.
fn hwu(files: &[String]) -> Option<Vec<Row>> {
    let mut rows = Vec::new();
    for (pair, split) in files.chunks(2).zip(SPLITS) {
        for (text, intent) in pair[0].lines().zip(pair[1].lines()) {
            rows.push((
                text.to_owned(),
                intent.to_owned(),
                intent.split('_').next()?.to_owned(),
                split,
            ));
        }
    }
    Some(rows)
}

/// `$EVOLVENET_DATA`, or else a folder in the user's cache.
pub fn folder() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("EVOLVENET_DATA").unwrap_or_else(|| cache.unwrap_or_default().join("evolvenet/data"))
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DownloadError {
    #[error("cannot download {url}: {why}")]
    Unreachable { url: String, why: String },
    #[error("{url} has the SHA-256 {found}, and should have {wanted}")]
    Checksum { url: String, found: String, wanted: String },
    #[error("{0} is not in the expected form")]
    Form(&'static str),
    #[error("cannot write {}: {error}", file.display())]
    Write { file: PathBuf, error: std::io::Error },
}

impl Dataset {
    #[deprecated(note = "use `download`")]
    pub fn fetch(&self, upstream: &str, folder: &Path) -> Result<usize, String> {
        self.download(upstream, folder).map_err(|error| error.to_string())
    }

    pub fn file(&self, folder: &Path) -> PathBuf {
        folder.join(self.name).join("tasks.jsonl")
    }

    /// Writes the task file, and returns its number of tasks. Nothing is written unless every
    /// download has its checksum.
    pub fn download(&self, upstream: &str, folder: &Path) -> Result<usize, DownloadError> {
        let unusable = |why: String| DownloadError::Unreachable { url: upstream.into(), why };
        let uri = upstream.parse().map_err(|_| unusable("it is not a web address".into()))?;
        let config = node::web::client_for(&uri).map_err(|error| unusable(error.with_fix()))?;
        let client = config.timeout_global(Some(Duration::from_secs(120))).build().into();
        let way = node::web::way_of(&client);
        let download = |(name, checksum): &(&str, &str)| {
            let url = format!("{}/{}/{name}", upstream.trim_end_matches('/'), self.origin);
            let bytes = client.get(&url).call().and_then(|mut reply| {
                reply.body_mut().with_config().limit(MAX_DOWNLOAD).read_to_vec()
            });
            let bytes = bytes.map_err(|error| DownloadError::Unreachable {
                url: url.clone(),
                why: format!("{error}{way}"),
            })?;
            match Digest::of(&bytes).to_string() {
                found if found == *checksum => Ok(String::from_utf8_lossy(&bytes).into_owned()),
                found => Err(DownloadError::Checksum { url, found, wanted: checksum.to_string() }),
            }
        };
        let files = self.files.iter().map(download).collect::<Result<Vec<_>, _>>()?;
        let rows = (self.convert)(&files).ok_or(DownloadError::Form(self.name))?;
        let mut text = String::new();
        for of_split in rows.chunk_by(|a, b| a.3 == b.3) {
            for (number, (input, expected, domain, split)) in of_split.iter().enumerate() {
                let id = format!("{}-{split}-{number:05}", self.name);
                text += &format!(
                    "{}\n",
                    json!({"id": id, "input": input, "expected": expected, "tags": {"domain": domain}, "split": split})
                );
            }
        }
        let file = self.file(folder);
        harness::folder::write_atomically(&file, text.as_bytes(), 0o644)
            .map_err(|error| DownloadError::Write { file, error })?;
        Ok(rows.len())
    }
}
