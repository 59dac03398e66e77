//! A harness: a folder, held in memory.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Digest, HarnessPath, Hasher};

/// One file's content and run bit. Clones share the content and its digest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    bytes: Bytes,
    executable: bool,
    #[serde(skip)]
    digest: Arc<OnceLock<Digest>>,
}

impl File {
    pub fn new(bytes: impl Into<Bytes>, executable: bool) -> Self {
        Self { bytes: bytes.into(), executable, digest: Arc::default() }
    }

    pub fn from_text(text: impl Into<String>) -> Self {
        Self::new(text.into(), false)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The content, unless it is binary.
    pub fn text(&self) -> Option<&str> {
        std::str::from_utf8(&self.bytes).ok()
    }

    pub fn executable(&self) -> bool {
        self.executable
    }

    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Digest::of(&self.bytes))
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.executable == other.executable && self.bytes == other.bytes
    }
}

impl Eq for File {}

/// The files of a harness, by path. Clones share them until one is changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Harness(Arc<BTreeMap<HarnessPath, File>>);

impl Harness {
    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.get(path)
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.text()
    }

    pub fn insert(&mut self, path: HarnessPath, file: File) {
        Arc::make_mut(&mut self.0).insert(path, file);
    }

    pub fn remove(&mut self, path: &str) -> Option<File> {
        Arc::make_mut(&mut self.0).remove(path)
    }

    pub fn files(&self) -> impl ExactSizeIterator<Item = (&HarnessPath, &File)> {
        self.0.iter()
    }

    /// The files whose paths start with `folder`, which is empty or ends in `/`.
    pub fn under<'a>(
        &'a self,
        folder: &str,
    ) -> impl Iterator<Item = (&'a HarnessPath, &'a File)> + use<'a> {
        let later = self.0.range::<str, _>((Bound::Included(folder), Bound::Unbounded));
        let folder = folder.to_owned();
        later.take_while(move |(path, _)| path.as_str().starts_with(&folder))
    }

    pub fn size(&self) -> usize {
        self.0.values().map(|file| file.bytes.len()).sum()
    }

    /// Whether a file at `path` would have to be a folder too, or sit inside a file.
    pub fn obstructs(&self, path: &HarnessPath) -> bool {
        let path = path.as_str();
        self.under(&format!("{path}/")).next().is_some()
            || path.match_indices('/').any(|(end, _)| self.0.contains_key(&path[..end]))
    }

    pub fn digest(&self) -> Digest {
        let add = |hasher: Hasher, (path, file): (&HarnessPath, &File)| {
            hasher.bytes(path.as_str()).number(file.executable.into()).digest(file.digest())
        };
        self.0.iter().fold(Hasher::new("harness"), add).finish()
    }
}

impl FromIterator<(HarnessPath, File)> for Harness {
    fn from_iter<I: IntoIterator<Item = (HarnessPath, File)>>(files: I) -> Self {
        Self(Arc::new(files.into_iter().collect()))
    }
}
