//! Recent versions and their bases, for the operator to look at and go back to.

use std::{collections::BTreeMap, sync::Arc};

use protocol::{
    Adaptation, Digest, Entry, Harness, Message, NetworkId, Replica, StoreError, Stored, Verified,
    Version,
};

use super::Out;

/// How many versions back an operator can look and revert.
pub(super) const VERSIONS_KEPT: usize = 32;

#[derive(Default)]
pub(crate) struct Archive {
    pub versions: BTreeMap<u64, Arc<Version>>,
    pub bases: BTreeMap<Digest, Arc<Harness>>,
    /// What Git took out of the entries, by the version of that time. A release that is merged there
    /// goes straight into the base, so no version has its adaptations.
    pub from_git: BTreeMap<u64, Vec<Adaptation>>,
}

impl Archive {
    pub fn load(stored: &Stored, network: NetworkId) -> Result<Self, StoreError> {
        let mut archive = Self::default();
        for (key, bytes) in stored.under("archive/") {
            match &*Verified::from_store(bytes.clone(), network)
                .map_err(|e| StoreError::at(key, e))?
            {
                Message::Version(version) => {
                    drop(archive.versions.insert(version.number, version.clone()))
                }
                Message::Base(base) => drop(archive.bases.insert(base.digest(), base.clone())),
                _ => return Err(StoreError::at(key, "it is neither a version nor a base")),
            }
        }
        for (key, _) in stored.under("from-git/") {
            archive.from_git.extend(stored.load::<(u64, Vec<Adaptation>)>(key)?);
        }
        Ok(archive)
    }

    pub fn keep_from_git(&mut self, version: u64, changes: &[Entry], out: &mut Out) {
        let kept = self.from_git.entry(version).or_default();
        for entry in changes.iter().filter(|entry| entry.scope.is_nowhere()) {
            kept.retain(|known| known.id() != entry.id());
            kept.push(entry.adaptation.clone());
        }
        if !kept.is_empty() {
            out.save(format!("from-git/{version}"), &(version, kept));
        }
    }

    pub fn keep(&mut self, replica: &Replica, out: &mut Out) {
        let Some(version) = replica.version() else { return };
        if self.versions.insert(version.number, version.shared()).is_none() {
            out.put(format!("archive/version/{}", version.number), version.bytes().clone());
        }
        if let Some(base) = replica.base()
            && self.bases.insert(version.base, base.shared()).is_none()
        {
            out.put(format!("archive/base/{}", version.base), base.bytes().clone());
        }
        while self.versions.len() > VERSIONS_KEPT
            && let Some((number, old)) = self.versions.pop_first()
        {
            out.delete(format!("archive/version/{number}"));
            if self.from_git.remove(&number).is_some() {
                out.delete(format!("from-git/{number}"));
            }
            if self.versions.values().all(|version| version.base != old.base) {
                self.bases.remove(&old.base);
                out.delete(format!("archive/base/{}", old.base));
            }
        }
    }
}
