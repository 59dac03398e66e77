//! The log of runs, which is also the rollout cache, and the meter that budgets are kept by.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use protocol::{Digest, Hasher, codec};
use serde::{Deserialize, Serialize};

use super::{
    Fault, Scratch,
    agent::Answer,
    judge::Judgement,
    prune::{self, Pruned},
};
use crate::lock;

const GENERATION: &str = "generation";
const RUN_FORMAT: u32 = 1;
const MAX_ARTIFACTS: usize = 1000;
const MAX_ARTIFACT_BYTES: u64 = 64 << 20;

/// What an agent did, once. Only its scores are ever added to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub task: String,
    #[serde(flatten)]
    pub answer: Answer,
    pub millis: u64,
    pub artifacts: BTreeMap<String, Digest>,
    /// By the digest of judge and expected answer.
    pub scores: BTreeMap<Digest, Judgement>,
}

impl Run {
    pub(super) fn new(
        task: &str,
        answer: Answer,
        took: Duration,
        scratch: &Scratch,
    ) -> Result<Self, Fault> {
        let (mut artifacts, mut total) = (BTreeMap::new(), 0);
        if let Some(root) = scratch.used_artifacts() {
            // Links are left out: they could name any file on this machine.
            for file in walkdir::WalkDir::new(&root)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_file())
            {
                total += fs::metadata(file.path())?.len();
                if total > MAX_ARTIFACT_BYTES || artifacts.len() >= MAX_ARTIFACTS {
                    let limit =
                        format!("{MAX_ARTIFACTS} files and {} MiB", MAX_ARTIFACT_BYTES >> 20);
                    return Err(Fault::Failed(format!(
                        "the agent's artifacts are over the limit of {limit}"
                    )));
                }
                if let Some(name) = file.path().strip_prefix(&root).ok().and_then(Path::to_str) {
                    artifacts.insert(name.to_owned(), Digest::of(&fs::read(file.path())?));
                }
            }
        }
        Ok(Self {
            task: task.to_owned(),
            answer,
            millis: took.as_millis() as u64,
            artifacts,
            scores: BTreeMap::new(),
        })
    }

    /// The digest that evidence refers to this run by.
    pub fn seal(&self) -> Digest {
        Hasher::new("seal").value(&(&self.answer, self.millis, &self.artifacts)).finish()
    }

    fn checksum(&self, key: Digest) -> Digest {
        Hasher::new("run file").digest(key).digest(self.seal()).value(&self.scores).finish()
    }
}

#[derive(Serialize, Deserialize)]
struct RunFile {
    format: u32,
    checksum: Digest,
    run: Run,
}

pub struct RunLog {
    folder: Option<PathBuf>,
    /// How often the cache has been started afresh.
    generation: u64,
    /// Encoded, which takes a fifth of the memory.
    memory: Mutex<HashMap<Digest, Vec<u8>>>,
    /// On disk the meter is the length of a file, so that no crash can tear or lose a count.
    meter: Mutex<(u64, Option<fs::File>)>,
    /// The bytes that runs may take on disk.
    room: u64,
    /// The bytes that may be written before the runs are measured again.
    slack: Mutex<u64>,
}

impl RunLog {
    pub fn in_memory() -> Self {
        let (memory, meter, slack) = Default::default();
        Self { folder: None, generation: 0, memory, meter, room: u64::MAX, slack }
    }

    /// Runs go under `state/runs`. Those that are not `metered` count against no budget.
    pub fn on_disk(state: &Path, metered: bool) -> io::Result<Self> {
        let folder = state.join("runs");
        fs::create_dir_all(&folder)?;
        let open = || fs::OpenOptions::new().create(true).append(true).open(state.join("meter"));
        let file = metered.then(open).transpose()?;
        let count =
            file.as_ref().map(fs::File::metadata).transpose()?.map_or(0, |metadata| metadata.len());
        let generation = match fs::read_to_string(state.join(GENERATION)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            text => text?.trim().parse().map_err(|_| {
                io::Error::other(format!("`{GENERATION}` does not hold a number; delete it"))
            })?,
        };
        Ok(Self {
            folder: Some(folder),
            generation,
            meter: Mutex::new((count, file)),
            ..Self::in_memory()
        })
    }

    /// Has the oldest runs removed as new ones come, so that all take at most `bytes`.
    pub fn within(self, bytes: u64) -> Self {
        Self { room: bytes, ..self }
    }

    /// Removes the oldest runs, until the rest take at most `bytes`.
    pub fn prune(&self, bytes: u64) -> io::Result<Pruned> {
        self.folder.as_ref().map_or(Ok(Pruned::default()), |folder| prune::prune(folder, bytes))
    }

    /// Whether a run is gone, from a log that has been pruned.
    pub fn was_pruned(&self, key: Digest) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.join(prune::MARK).exists())
            && self.path(key).is_some_and(|path| !path.exists())
    }

    /// Prunes to nine tenths of the room, and again once the last tenth has been written.
    fn make_room(&self, bytes: u64) -> io::Result<()> {
        let mut slack = lock(&self.slack);
        if *slack < bytes && self.room < u64::MAX {
            *slack = self.room - self.prune(self.room / 10 * 9)?.kept_bytes;
        }
        *slack = slack.saturating_sub(bytes);
        Ok(())
    }

    pub fn meter(&self) -> u64 {
        lock(&self.meter).0
    }

    /// Counts a start of the agent, unless the meter is at `limit`.
    pub(super) fn charge(&self, limit: u64) -> io::Result<bool> {
        let (count, file) = &mut *lock(&self.meter);
        if *count >= limit {
            return Ok(false);
        }
        file.as_mut().map(|file| file.write_all(b".")).transpose()?;
        *count += 1;
        Ok(true)
    }

    /// Takes back the count of a start that did not happen.
    pub(super) fn refund(&self) -> io::Result<()> {
        let (count, file) = &mut *lock(&self.meter);
        *count = count.saturating_sub(1);
        file.iter().try_for_each(|file| file.set_len(*count))
    }

    /// A run's file. Its artifacts are in the folder of the same name, without `.json`.
    pub fn path(&self, key: Digest) -> Option<PathBuf> {
        let name = key.to_string();
        Some(self.folder.as_ref()?.join(&name[..2]).join(name + ".json"))
    }

    /// A run, if it and its artifacts are there and unaltered.
    pub fn run(&self, key: Digest) -> Option<Run> {
        let Some(path) = self.path(key) else {
            let (task, answer, millis, artifacts, scores) =
                codec::decode_own(lock(&self.memory).get(&key)?).ok()?;
            return Some(Run { task, answer, millis, artifacts, scores });
        };
        let RunFile { format, checksum, run } =
            serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        let is_intact = |(name, digest): (&String, &Digest)| {
            fs::read(path.with_extension("").join(name))
                .is_ok_and(|bytes| Digest::of(&bytes) == *digest)
        };
        (format == RUN_FORMAT
            && checksum == run.checksum(key)
            && run.artifacts.iter().all(is_intact))
        .then_some(run)
    }

    pub(super) fn store(&self, key: Digest, run: &Run, scratch: &Scratch) -> io::Result<()> {
        let Some(path) = self.path(key) else {
            let Run { task, answer, millis, artifacts, scores } = run;
            lock(&self.memory)
                .insert(key, codec::encode(&(task, answer, millis, artifacts, scores)));
            return Ok(());
        };
        let file = RunFile { format: RUN_FORMAT, checksum: run.checksum(key), run: run.clone() };
        let json = serde_json::to_vec(&file)?;
        let artifacts = scratch
            .used_artifacts()
            .filter(|_| !run.artifacts.is_empty() && self.run(key).is_none());
        let files =
            artifacts.iter().flat_map(|root| run.artifacts.keys().map(|name| root.join(name)));
        let sizes = files
            .filter_map(|file| Some(fs::metadata(file).ok()?.len()))
            .chain([json.len() as u64]);
        self.make_room(sizes.map(|size| size.next_multiple_of(prune::BLOCK)).sum())?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        if let Some(artifacts) = artifacts {
            copy_artifacts(run, &artifacts, &path.with_extension(""))?;
        }
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&json)?;
        draft.persist(path)?;
        Ok(())
    }

    /// Makes every run so far unknown to the cache. They stay on disk, as the evidence that they are.
    pub fn start_afresh(&mut self, state: &Path) -> io::Result<()> {
        self.generation += 1;
        let mut draft = tempfile::NamedTempFile::new_in(state)?;
        write!(draft, "{}", self.generation)?;
        draft.persist(state.join(GENERATION))?;
        Ok(())
    }

    /// `digest` itself until the first fresh start, and another one after each.
    pub fn since_fresh_start(&self, digest: Digest) -> Digest {
        match self.generation {
            0 => digest,
            later => Hasher::new("generation").digest(digest).number(later).finish(),
        }
    }

    /// The newest runs on disk, of any agent.
    pub fn latest(&self, count: usize) -> Vec<Run> {
        let entries = self
            .folder
            .iter()
            .flat_map(|folder| walkdir::WalkDir::new(folder).min_depth(2).max_depth(2))
            .flatten();
        let dated = |entry: walkdir::DirEntry| {
            Some((
                entry.metadata().ok()?.modified().ok()?,
                entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()?,
            ))
        };
        let mut keys: Vec<(_, Digest)> = entries.filter_map(dated).collect();
        keys.sort();
        keys.into_iter().rev().filter_map(|(_, key)| self.run(key)).take(count).collect()
    }

    /// Gives a judge its own copy of a stored run's artifacts.
    pub(super) fn restore_artifacts(
        &self,
        key: Digest,
        run: &Run,
        scratch: &Scratch,
    ) -> io::Result<()> {
        match self.path(key).filter(|_| !run.artifacts.is_empty()) {
            Some(path) => copy_artifacts(run, &path.with_extension(""), &scratch.artifacts()?),
            None => Ok(()),
        }
    }
}

fn copy_artifacts(run: &Run, from: &Path, to: &Path) -> io::Result<()> {
    for name in run.artifacts.keys() {
        let target = to.join(name);
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        fs::copy(from.join(name), target)?;
    }
    Ok(())
}
