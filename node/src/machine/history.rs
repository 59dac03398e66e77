//! A node's versions, and the journal of how each came about.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use protocol::{
    Adaptation, Digest, Effects, Estimate, Evidence, Harness, StoreError, Stored, Time, Version,
    codec,
};
use serde::{Deserialize, Serialize};

use super::revision::Revision;

/// A node that follows a network keeps this many versions. One that works alone keeps all.
const FOLLOWED_VERSIONS: usize = 8;
const RECORDS_KEPT: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Base,
    Adopted,
    Rejected,
    Waiting,
    /// The evolver failed.
    Discarded,
    Reverted,
    Installed,
    LeftOut,
    Verdict,
}

/// One line of the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub time: Time,
    /// The installed version afterwards.
    pub version: u64,
    pub action: Action,
    pub text: String,
    #[serde(default)]
    pub why: String,
    #[serde(default)]
    pub adaptations: Vec<Adaptation>,
    #[serde(default)]
    pub evidence: Option<Evidence>,
    /// What these adaptations add to the score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// With a verdict, the rollouts that its `evolve` took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollouts: Option<u64>,
    /// The ids of the tasks that were fixed, and that broke.
    #[serde(default)]
    pub fixed: Vec<String>,
    #[serde(default)]
    pub broke: Vec<String>,
    /// The runs behind the evidence: each one's key in the log, and its seal.
    #[serde(default)]
    pub runs: Vec<(Digest, Digest)>,
}

impl Record {
    pub(super) fn new(action: Action, text: impl Into<String>) -> Self {
        let (why, adaptations, fixed, broke, runs) = Default::default();
        Self {
            time: Time::default(),
            version: 0,
            action,
            text: text.into(),
            why,
            adaptations,
            evidence: None,
            estimate: None,
            rollouts: None,
            fixed,
            broke,
            runs,
        }
    }
}

pub struct History {
    /// Never empty. The last is installed.
    versions: BTreeMap<u64, Arc<Version>>,
    bases: BTreeMap<Digest, Arc<Harness>>,
    /// The versions that are stored whole. The others are stored as revisions.
    whole: BTreeSet<u64>,
    /// Parsed only when read.
    journal: BTreeMap<u64, Bytes>,
}

impl History {
    pub(super) fn load(stored: &Stored) -> Result<Self, StoreError> {
        let empty = Arc::<Harness>::default();
        let mut history = Self {
            versions: BTreeMap::new(),
            bases: [(empty.digest(), empty.clone())].into(),
            whole: BTreeSet::new(),
            journal: BTreeMap::new(),
        };
        for (key, bytes) in stored.under("base/") {
            let base: Harness =
                codec::decode_own(bytes).map_err(|error| StoreError::at(key, error))?;
            history.bases.insert(base.digest(), Arc::new(base));
        }
        for (key, bytes) in stored.under("version/") {
            let version: Version =
                codec::decode_own(bytes).map_err(|error| StoreError::at(key, error))?;
            history.whole.insert(version.number);
            // By way of a revision, it shares the entries that the one before it has in memory.
            let before = history.versions.values().next_back();
            let shared = before.and_then(|before| Revision::between(before, &version).onto(before));
            history.versions.insert(version.number, Arc::new(shared.unwrap_or(version)));
        }
        for (key, bytes) in stored.under("revision/") {
            let revision: Revision =
                codec::decode_own(bytes).map_err(|error| StoreError::at(key, error))?;
            let before = history.versions.get(&revision.number().wrapping_sub(1));
            let version = before.and_then(|before| revision.onto(before));
            let version = version.ok_or(StoreError::at(key, "the version before it is missing"))?;
            history.versions.insert(version.number, Arc::new(version));
        }
        if history.versions.values().any(|version| !history.bases.contains_key(&version.base)) {
            return Err(StoreError::at("base", "that of a version is missing"));
        }
        for (key, bytes) in stored.under("journal/") {
            history.journal.insert(
                key["journal/".len()..].parse().map_err(|error| StoreError::at(key, error))?,
                bytes.clone(),
            );
        }
        if history.versions.is_empty() {
            history.versions.insert(0, Arc::new(Version::first(empty.digest())));
        }
        Ok(history)
    }

    /// The installed version.
    pub fn version(&self) -> Arc<Version> {
        self.versions.values().next_back().expect("there is always a version").clone()
    }

    pub fn base(&self) -> Arc<Harness> {
        self.bases[&self.version().base].clone()
    }

    /// A version with its base, if it is still kept.
    pub fn numbered(&self, number: u64) -> Option<(Arc<Version>, Arc<Harness>)> {
        self.versions
            .get(&number)
            .map(|version| (version.clone(), self.bases[&version.base].clone()))
    }

    /// The versions that are kept, newest first.
    pub(super) fn newest_first(&self) -> impl Iterator<Item = Arc<Version>> {
        self.versions.values().rev().cloned()
    }

    /// The journal, oldest first.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = Record> {
        self.records_from(0).map(|(_, record)| record)
    }

    pub fn records_from(&self, first: u64) -> impl DoubleEndedIterator<Item = (u64, Record)> {
        self.journal
            .range(first..)
            .filter_map(|(number, json)| Some((*number, serde_json::from_slice(json).ok()?)))
    }

    /// The number that the next record gets.
    pub fn next_record(&self) -> u64 {
        self.journal.keys().next_back().map_or(0, |last| last + 1)
    }

    pub(super) fn write<J>(&mut self, now: Time, record: Record, out: &mut Effects<J>) {
        let (number, record) =
            (self.next_record(), Record { time: now, version: self.version().number, ..record });
        let key = |number: u64| format!("journal/{number:012}");
        out.save(key(number), &record);
        self.journal.extend(out.writes[&key(number)].clone().map(|json| (number, json)));
        while self.journal.len() > RECORDS_KEPT
            && let Some((oldest, _)) = self.journal.pop_first()
        {
            out.delete(key(oldest));
        }
    }

    /// For a node that numbers its own versions.
    pub(super) fn install<J>(
        &mut self,
        version: Arc<Version>,
        base: Arc<Harness>,
        out: &mut Effects<J>,
    ) {
        self.put(version, base, out);
        // This also shrinks a store of the first release, in which all are whole.
        let first = self.whole.first().copied().unwrap_or_default();
        for number in self.whole.clone().into_iter().filter(|number| *number > first) {
            if let Some((before, after)) =
                self.versions.get(&(number - 1)).zip(self.versions.get(&number))
            {
                out.put(
                    format!("revision/{number:012}"),
                    codec::encode(&Revision::between(before, after)).into(),
                );
                out.delete(format!("version/{number:012}"));
                self.whole.remove(&number);
            }
        }
    }

    fn put<J>(&mut self, version: Arc<Version>, base: Arc<Harness>, out: &mut Effects<J>) {
        if self.bases.insert(version.base, base.clone()).is_none() {
            out.put(format!("base/{}", version.base), codec::encode(&base).into());
        }
        out.put(format!("version/{:012}", version.number), codec::encode(&version).into());
        self.whole.insert(version.number);
        self.versions.insert(version.number, version);
    }

    /// Installs a network's version. The first one replaces the numbering of a node that worked alone.
    pub(super) fn follow<J>(
        &mut self,
        version: Arc<Version>,
        base: Arc<Harness>,
        first: bool,
        out: &mut Effects<J>,
    ) {
        while self.versions.len() >= if first { 1 } else { FOLLOWED_VERSIONS }
            && let Some((oldest, _)) = self.versions.pop_first()
        {
            let kind = if self.whole.remove(&oldest) { "version" } else { "revision" };
            out.delete(format!("{kind}/{oldest:012}"));
        }
        self.put(version, base, out);
        self.forget_unused_bases(out);
    }

    pub(super) fn forget_unused_bases<J>(&mut self, out: &mut Effects<J>) {
        self.bases.retain(|digest, _| {
            let used = self.versions.values().any(|version| version.base == *digest);
            if !used {
                out.delete(format!("base/{digest}"));
            }
            used
        });
    }
}
