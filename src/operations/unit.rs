//! A portable unit: a project as one checked file.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use harness::input::{Mistake, Source};
use protocol::{Digest, File, Harness, HarnessPath, Hasher, Stored};
use serde::{Deserialize, Serialize};

/// It follows the format of the store that it holds.
const FORMAT: u32 = 2;
const MAX_UNIT: u64 = 2 << 30;

/// What the project needs of the machine that it runs on.
#[derive(Default, Serialize, Deserialize)]
pub struct Environment {
    pub programs: Vec<String>,
    /// Their names only.
    pub variables: Vec<String>,
    pub models: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Unit {
    pub goal: String,
    pub environment: Environment,
    pub version: u64,
    pub has_tasks: bool,
    /// In Base64, each with its run bit.
    files: BTreeMap<HarnessPath, (String, bool)>,
    store: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Sealed<T> {
    evolvenet_unit: u32,
    checksum: Digest,
    unit: T,
}

impl Unit {
    pub fn new(
        goal: String,
        environment: Environment,
        version: u64,
        has_tasks: bool,
        files: &Harness,
        stored: &Stored,
    ) -> Self {
        let files = files
            .files()
            .map(|(path, file)| (path.clone(), (STANDARD.encode(file.bytes()), file.executable())))
            .collect();
        let store =
            stored.0.iter().map(|(key, value)| (key.clone(), STANDARD.encode(value))).collect();
        Self { goal, environment, version, has_tasks, files, store }
    }

    fn checksum(&self) -> Digest {
        Hasher::new("unit").bytes(serde_json::to_vec(self).unwrap_or_default()).finish()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&Sealed {
            evolvenet_unit: FORMAT,
            checksum: self.checksum(),
            unit: self,
        })
        .unwrap_or_default()
    }

    /// The unit, with its files and its store.
    pub fn read(file: &Path) -> Result<(Self, Harness, Stored), Mistake> {
        let wrong = |problem: &str| {
            Mistake::new(file, problem, "use a whole file that `evolvenet export` wrote")
        };
        let text = Source::read(file, MAX_UNIT)?.text;
        let head: Sealed<serde::de::IgnoredAny> = serde_json::from_str(&text)
            .map_err(|_| wrong("this is not an exported project, or is cut short"))?;
        if !(1..=FORMAT).contains(&head.evolvenet_unit) {
            return Err(Mistake::new(
                file,
                format!("this unit has format {}", head.evolvenet_unit),
                "upgrade evolvenet",
            ));
        }
        let Sealed::<Self> { checksum, unit, .. } =
            serde_json::from_str(&text).map_err(|error| wrong(&error.to_string()))?;
        if checksum != unit.checksum() {
            return Err(wrong("this unit does not match its checksum"));
        }
        let decode =
            |text: &String| STANDARD.decode(text).map_err(|_| wrong("this unit is damaged"));
        let files = unit
            .files
            .iter()
            .map(|(path, (content, runs))| Ok((path.clone(), File::new(decode(content)?, *runs))));
        let store = unit.store.iter().map(|(key, value)| Ok((key.clone(), decode(value)?.into())));
        let (files, store) =
            (files.collect::<Result<Harness, Mistake>>()?, store.collect::<Result<_, Mistake>>()?);
        if files.files().any(|(path, _)| files.obstructs(path)) {
            return Err(wrong("a path in this unit is both a file and a folder"));
        }
        Ok((unit, files, Stored(store)))
    }
}
