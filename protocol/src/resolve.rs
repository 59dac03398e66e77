//! The central function: from a version and a task's tags to files.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{
    Adaptation, AdaptationId, Digest, Edit, Entry, Harness, HarnessPath, Misfit, Tags, edit::Draft,
};

/// The files that a task is run with.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub harness: Harness,
    /// The digest of `harness`. Rollouts are cached by it.
    pub digest: Digest,
    /// Adaptations in scope that could not be applied.
    pub skipped: Vec<Skipped>,
    /// The files before any adaptation. In a task's checkout, one that is still so is replaced.
    pub base: Harness,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub id: AdaptationId,
    pub why: Misfit,
}

/// Applies to `base`, in order, the entries whose scope matches `tags`. It is pure and never fails.
pub fn resolve(base: &Harness, entries: &[Entry], tags: &Tags) -> Resolved {
    apply(base, applicable(entries, tags))
}

/// The adaptations in scope. Tasks for which these are the same get the same files.
pub fn applicable<'a>(entries: &'a [Entry], tags: &Tags) -> impl Iterator<Item = &'a Adaptation> {
    entries.iter().filter(|entry| entry.scope.matches(tags)).map(|entry| &entry.adaptation)
}

/// Applies each adaptation whole or not at all, and at most once.
pub fn apply<'a>(
    base: &Harness,
    adaptations: impl IntoIterator<Item = &'a Adaptation>,
) -> Resolved {
    let mut folder = Folder { files: base.clone(), drafts: BTreeMap::new() };
    let mut applied = HashSet::new();
    let mut skipped = Vec::new();
    for adaptation in adaptations {
        let id = adaptation.id();
        if applied.contains(&id) {
            continue;
        }
        let outcome = if adaptation.builds_on().iter().all(|below| applied.contains(below)) {
            folder.apply_all(adaptation.edits())
        } else {
            Err(Misfit::Suspended)
        };
        match outcome {
            Ok(()) => applied.extend(adaptation.stands_for().chain([id])),
            Err(why) => skipped.push(Skipped { id, why }),
        }
    }
    let mut harness = folder.files;
    for (path, draft) in folder.drafts {
        harness.insert(path, draft.into_file());
    }
    Resolved { digest: harness.digest(), harness, skipped, base: base.clone() }
}

/// A harness under edit. Where a path has a draft, the draft is its content.
struct Folder {
    files: Harness,
    drafts: BTreeMap<HarnessPath, Draft>,
}

impl Folder {
    fn apply_all(&mut self, edits: &[Edit]) -> Result<(), Misfit> {
        if let [edit] = edits {
            return self.apply(edit);
        }
        let saved: BTreeMap<_, _> = edits
            .iter()
            .map(Edit::path)
            .map(|p| (p, (self.files.get(p.as_str()).cloned(), self.drafts.get(p).cloned())))
            .collect();
        edits.iter().try_for_each(|edit| self.apply(edit)).inspect_err(|_| {
            for (path, (file, draft)) in saved {
                self.files.remove(path.as_str());
                self.drafts.remove(path);
                if let Some(file) = file {
                    self.files.insert(path.clone(), file);
                }
                self.drafts.extend(draft.map(|draft| (path.clone(), draft)));
            }
        })
    }

    fn apply(&mut self, edit: &Edit) -> Result<(), Misfit> {
        let path = edit.path();
        match edit {
            Edit::PutFile { .. } if self.files.obstructs(path) => return Err(Misfit::Obstructed),
            Edit::PutFile { file, .. } => self.files.insert(path.clone(), file.clone()),
            Edit::DeleteFile { .. } => {
                drop(self.files.remove(path.as_str()).ok_or(Misfit::NoFile)?)
            }
            _ => {
                if let Some(draft) = self.drafts.get_mut(path) {
                    return draft.apply(edit);
                }
                let file = self.files.get(path.as_str());
                let mut draft = file.and_then(Draft::of).ok_or(Misfit::NoFile)?;
                draft.apply(edit)?;
                self.drafts.insert(path.clone(), draft);
                return Ok(());
            }
        }
        self.drafts.remove(path);
        Ok(())
    }
}
