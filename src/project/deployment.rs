//! Writing a harness into a folder that people also edit.
//!
//! What was last written to each folder is remembered. A file that no longer matches that was
//! edited by a person, and is never overwritten.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use harness::folder::write_atomically;
use protocol::{AdaptationId, Digest, Entry, File, Harness, HarnessPath, codec};
use serde::{Deserialize, Serialize};

use super::sharing;
use crate::{
    error::{Error, Result, cannot, errors_of},
    state::Home,
};

const FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("{place} is a link, or is in the way of {1}; move it, and deploy again", place = .0.display())]
    InTheWay(PathBuf, HarnessPath),
    #[error(
        "nothing was written, because {} cannot be read, or was edited in evolvenet's section\n  fix: \
         move your edit out of that section, or use --force",
        .0.display()
    )]
    EditedSection(PathBuf),
}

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
            .and_then(|bytes| codec::decode(&bytes).ok())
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

    fn on_disk(&self, path: &HarnessPath) -> Option<File> {
        let path = self.folder.join(path.as_str());
        let executable =
            fs::metadata(&path).ok().filter(fs::Metadata::is_file)?.permissions().mode() & 0o100
                != 0;
        Some(File::new(fs::read(path).ok()?, executable))
    }

    /// Refuses a path that leads through a link, which could lead anywhere, or that is a folder.
    fn check_way(&self, path: &HarnessPath) -> Result<()> {
        let steps = Path::new(path.as_str())
            .ancestors()
            .filter(|step| !step.as_os_str().is_empty())
            .map(|step| self.folder.join(step));
        match steps
            .enumerate()
            .find(|(up, step)| step.is_symlink() || step.exists() && step.is_dir() != (*up > 0))
        {
            Some((_, step)) => Err(Obstacle::InTheWay(step, path.clone()).into()),
            None => Ok(()),
        }
    }

    /// Like [`Self::deploy`], for a workspace whose instructions and settings may have an owner.
    pub fn deploy_beside(
        &mut self,
        files: &Harness,
        base: &Harness,
        force: bool,
    ) -> Result<Changes> {
        let paths: BTreeSet<_> = files
            .files()
            .chain(self.memory.shared.files())
            .map(|(path, _)| path.clone())
            .filter(sharing::can_share)
            .collect();
        let (mut own, mut ours, mut merged, mut kept) =
            (files.clone(), Harness::default(), Vec::new(), Vec::new());
        for path in paths {
            let (name, found) = (path.as_str(), self.on_disk(&path));
            let (whole, part, next) =
                (self.memory.written.get(name), self.memory.shared.get(name), files.get(name));
            let is_ours = [whole, base.get(name), next].contains(&found.as_ref())
                || whole.is_some() && protocol::Syntax::of(&path).is_none();
            if found.is_none() || part.is_none() && is_ours {
                continue;
            }
            self.check_way(&path)?;
            let file =
                sharing::shared(&path, [found.as_ref(), part.or(whole), next], force, &mut kept)
                    .ok_or_else(|| Obstacle::EditedSection(self.folder.join(name)))?;
            self.memory.written.remove(name);
            own.remove(name).into_iter().for_each(|next| ours.insert(path.clone(), next));
            merged.extend((Some(&file) != found.as_ref()).then_some((path, file)));
        }
        let mut changes = self.deploy(&own, base, force)?;
        for (path, file) in merged {
            let target = self.folder.join(path.as_str());
            let mode = fs::metadata(&target).map_or(0o644, |old| old.permissions().mode() & 0o777);
            write_atomically(&target, file.bytes(), mode).map_err(cannot("write", &target))?;
            changes.written.push(path.to_string());
        }
        changes.kept.extend(kept);
        self.memory.shared = ours;
        self.save().map(|()| changes)
    }

    /// Writes all of `files`, or if that would replace a person's edit, none. A file that is still
    /// as `base` has it is nobody's edit.
    pub fn deploy(&mut self, files: &Harness, base: &Harness, force: bool) -> Result<Changes> {
        let paths: BTreeSet<_> = files
            .files()
            .chain(self.memory.written.files())
            .map(|(path, _)| path.clone())
            .collect();
        let (mut changes, mut steps) = (Changes::default(), Vec::new());
        let (mut edited, mut originals) = (Harness::default(), Vec::new());
        // Deleting a file is an edit. Deleting them all is starting afresh.
        let is_emptied = self.memory.written.files().all(|(path, _)| self.on_disk(path).is_none());
        for path in paths {
            let (found, last, next) = (
                self.on_disk(&path),
                self.memory.written.get(path.as_str()),
                files.get(path.as_str()),
            );
            let is_edited =
                found.as_ref().filter(|found| Some(*found) != last.or(base.get(path.as_str())));
            if found.as_ref() == next {
                continue;
            } else if (is_edited.is_some() || found.is_none() && !is_emptied)
                && next == last
                && !force
            {
                changes.kept.push(path.to_string());
                continue;
            }
            self.check_way(&path)?;
            is_edited.into_iter().for_each(|file| edited.insert(path.clone(), file.clone()));
            // After joining a network with another base, these exist nowhere else.
            let original = found
                .filter(|found| self.memory.is_original && Some(found) != base.get(path.as_str()));
            originals.extend(original.map(|file| (path.clone(), file)));
            steps.push((path, next));
        }
        if edited.files().len() > 0 && !force {
            let files = edited.files().map(|(path, _)| path.to_string()).collect();
            return Err(Error::EditsInTheWay { folder: self.folder.clone(), files });
        }
        originals.into_iter().for_each(|(path, file)| edited.insert(path, file));
        if edited.files().len() > 0 {
            let aside = self.home.folder.join("replaced").join(edited.digest().short());
            harness::folder::write(&edited, &aside).map_err(cannot("write", &aside))?;
            changes.saved_in = Some(aside);
        }
        fs::create_dir_all(&self.folder).map_err(cannot("make", &self.folder))?;
        for (path, file) in steps {
            let target = self.folder.join(path.as_str());
            match file {
                Some(file) => {
                    let kept_mode =
                        fs::metadata(&target).map_or(0o644, |old| old.permissions().mode() & 0o666);
                    let mode = if file.executable() {
                        kept_mode | (kept_mode & 0o444) >> 2
                    } else {
                        kept_mode
                    };
                    write_atomically(&target, file.bytes(), mode)
                        .map_err(cannot("write", &target))?;
                    changes.written.push(path.to_string());
                }
                None => {
                    fs::remove_file(&target).map_err(cannot("remove", &target))?;
                    changes.removed.push(path.to_string());
                }
            }
        }
        self.accept(files.clone())?;
        Ok(changes)
    }
}
