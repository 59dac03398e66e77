//! Writing a harness into a folder that people also edit.
//!
//! What was last written to each folder is remembered. A file that no longer matches that was
//! edited by a person, and is never overwritten.

use std::{
    fs,
    path::{Path, PathBuf},
};

use harness::deploy::{Obstacle, Plan, Target, Written, carry_out};
use protocol::{AdaptationId, Digest, Entry, Harness, HarnessPath, codec};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result, cannot, errors_of},
    state::Home,
};

const FORMAT: u8 = 1;

errors_of!(input: Obstacle);

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    format: u8,
    written: Harness,
    /// Whether `written` is what the owner began with, and was never written by a deployment.
    is_original: bool,
    /// Our parts of the files that also have a person's own content.
    shared: Harness,
    /// The folder as it was last proposed. Once those adaptations are in use, its edits are safe.
    proposed: Option<(Harness, Vec<AdaptationId>)>,
}

pub struct Deployment<'a> {
    home: &'a Home,
    folder: PathBuf,
    name: String,
    memory: Memory,
}

/// What a deployment did, by paths inside its folder.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Changes {
    pub written: Vec<String>,
    pub removed: Vec<String>,
    /// Edited by a person, in files that the version has not changed.
    pub kept: Vec<String>,
    /// Where the person's own files that were replaced are kept.
    pub saved_in: Option<PathBuf>,
}

/// `into`, with the files that `is_taken` picks as `from` has them.
pub fn with_files(
    into: &Harness,
    from: &Harness,
    is_taken: impl Fn(&HarnessPath) -> bool,
) -> Harness {
    let files = into
        .files()
        .filter(|(path, _)| !is_taken(path))
        .chain(from.files().filter(|(path, _)| is_taken(path)));
    files.map(|(path, file)| (path.clone(), file.clone())).collect()
}

impl<'a> Deployment<'a> {
    /// `entries` are those in use.
    pub fn open(home: &'a Home, folder: &Path, entries: &[Entry]) -> Result<Self> {
        let absolute = std::path::absolute(folder).map_err(cannot("find", folder))?;
        let real = absolute.ancestors().find_map(|known| {
            Some(known.canonicalize().ok()?.join(absolute.strip_prefix(known).ok()?))
        });
        let real: PathBuf = real.unwrap_or(absolute).components().collect();
        // Relative to the project where it can be, so that a project can be moved.
        let key = real.strip_prefix(&home.project).unwrap_or(&real).as_os_str().as_encoded_bytes();
        let name = format!("deployed/{}", Digest::of(key).short());
        let mut memory: Memory = fs::read(home.folder.join(&name))
            .ok()
            .and_then(|bytes| codec::decode_own(&bytes).ok())
            .unwrap_or_default();
        if let Some((folder, _)) = memory
            .proposed
            .take_if(|(_, ids)| ids.iter().all(|id| entries.iter().any(|entry| entry.id() == *id)))
        {
            memory.written = folder;
        }
        Ok(Self { home, folder: folder.to_owned(), name, memory })
    }

    /// What the folder held before anyone edited it.
    pub fn written(&self) -> &Harness {
        &self.memory.written
    }

    /// The files that are ours, in whole or in part.
    pub fn paths(&self) -> impl Iterator<Item = &HarnessPath> {
        self.memory.written.files().chain(self.memory.shared.files()).map(|(path, _)| path)
    }

    fn save(&mut self) -> Result<()> {
        self.memory.format = FORMAT;
        self.home.write(&self.name, &codec::encode(&self.memory))
    }

    /// Records that nothing in `files` is a person's unsaved work.
    pub fn accept(&mut self, files: Harness) -> Result<()> {
        if self.memory.written == files
            && self.memory.format == FORMAT
            && self.memory.proposed.is_none()
        {
            return Ok(());
        }
        self.memory =
            Memory { written: files, shared: self.memory.shared.clone(), ..Memory::default() };
        self.save()
    }

    /// The same, for the files that a project begins with.
    pub fn accept_as_original(&mut self, files: Harness) -> Result<()> {
        if self.memory.written != files {
            self.memory = Memory { written: files, is_original: true, ..Memory::default() };
            self.save()?;
        }
        Ok(())
    }

    pub fn accept_once_adopted(&mut self, files: Harness, ids: Vec<AdaptationId>) -> Result<()> {
        self.memory.proposed = Some((files, ids));
        self.save()
    }

    /// Like [`Self::deploy`], for a workspace whose instructions and settings may have an owner.
    pub fn deploy_beside(
        &mut self,
        files: &Harness,
        base: &Harness,
        force: bool,
    ) -> Result<Changes> {
        let plan =
            Target { folder: &self.folder, last: &self.last(), base, force }.beside(files)?;
        self.carry_out(plan, force)
    }

    /// Writes all of `files`, or if that would replace a person's edit, none. A file that is still
    /// as `base` has it is nobody's edit.
    pub fn deploy(&mut self, files: &Harness, base: &Harness, force: bool) -> Result<Changes> {
        let plan = Target { folder: &self.folder, last: &self.last(), base, force }.whole(files)?;
        self.carry_out(plan, force)
    }

    fn last(&self) -> Written {
        Written { whole: self.memory.written.clone(), shared: self.memory.shared.clone() }
    }

    fn carry_out(&mut self, plan: Plan, force: bool) -> Result<Changes> {
        let Plan { steps, kept, mut edited, replaced, written, .. } = plan;
        if edited.files().len() > 0 && !force {
            let files = edited.files().map(|(path, _)| path.to_string()).collect();
            return Err(Error::EditsInTheWay { folder: self.folder.clone(), files });
        }
        // After joining a network with another base, these exist nowhere else.
        let originals = replaced.files().filter(|_| self.memory.is_original);
        originals.for_each(|(path, file)| edited.insert(path.clone(), file.clone()));
        let mut changes = Changes { kept, ..Changes::default() };
        if edited.files().len() > 0 {
            let aside = self.home.folder.join("replaced").join(edited.digest().short());
            // One of that name has the same files, or a part of them.
            let _ = fs::remove_dir_all(&aside);
            harness::folder::write(&edited, &aside).map_err(cannot("write", &aside))?;
            changes.saved_in = Some(aside);
        }
        fs::create_dir_all(&self.folder).map_err(cannot("make", &self.folder))?;
        for (path, file) in steps {
            let place = self.folder.join(path.as_str());
            let (verb, done) = match file {
                Some(_) => ("write", &mut changes.written),
                None => ("remove", &mut changes.removed),
            };
            carry_out(&place, file.as_ref(), true).map_err(cannot(verb, &place))?;
            done.push(path.to_string());
        }
        self.accept(written.whole)?;
        self.memory.shared = written.shared;
        self.save().map(|()| changes)
    }
}
