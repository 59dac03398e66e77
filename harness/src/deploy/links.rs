//! Fitting a harness to the links that a folder has of its own.

use std::path::Path;

use protocol::{File, Harness, HarnessPath, follow_links};

use super::Obstacle;
use crate::{folder::link_at, hosts::is_instructions};

pub(super) struct Links<'a> {
    pub folder: &'a Path,
    /// The harnesses whose links are ours to change, where the folder has the same.
    pub ours: [&'a Harness; 3],
    /// Whether the folder is a workspace, in which files may be copied or joined to make them fit.
    pub is_shared: bool,
}

impl Links<'_> {
    /// The target of the owner's own link at `path`.
    fn theirs(&self, path: &str) -> Option<String> {
        link_at(self.folder, path)
            .filter(|target| self.ours.iter().all(|ours| ours.link(path) != Some(target)))
    }

    /// Whether the owner has something of their own where we have a link.
    fn is_occupied(&self, path: &HarnessPath) -> bool {
        let place = self.folder.join(path.as_str());
        self.theirs(path.as_str()).is_some() || place.exists() && !place.is_symlink()
    }

    /// The files, each at the place that its path leads to in the folder.
    pub fn fit(&self, files: &Harness) -> Result<Harness, Obstacle> {
        let mut wanted = Vec::new();
        for (path, file) in files.files() {
            if file.link_target().is_none() {
                wanted.push((path.clone(), file.clone()));
                continue;
            }
            // In a folder that is itself a link of the owner's, ours would lead somewhere else.
            let mut above = path.as_str().match_indices('/').map(|(end, _)| &path.as_str()[..end]);
            let is_moved = above.any(|folder| self.theirs(folder).is_some());
            if is_moved || self.is_shared && self.is_occupied(path) {
                wanted.extend(files.behind_link(path));
            } else if files.link(path.as_str()).is_some() {
                wanted.push((path.clone(), file.clone()));
            }
        }
        let mut placed = Vec::new();
        for (path, file) in wanted {
            let real = match file.link_target() {
                Some(_) => Some(path.clone()),
                None => follow_links(path.as_str(), |step| self.theirs(step)),
            };
            let place = self.folder.join(path.as_str());
            match real {
                Some(real) => placed.push((real != path, real, path, file)),
                None if std::fs::read(&place).is_ok_and(|there| there == file.bytes()) => {}
                None => {
                    let link = place
                        .ancestors()
                        .filter(|step| step.starts_with(self.folder) && *step != self.folder);
                    let link = link.filter(|step| step.is_symlink()).last();
                    return Err(Obstacle::LeadsAway(link.unwrap_or(&place).into()));
                }
            }
        }
        placed.sort_by_key(|(is_moved, ..)| *is_moved);
        let mut fitted = Harness::default();
        for (_, real, path, file) in placed {
            // A base of format 1 has a copy where its folder had a link. The one that changed counts.
            let [_, _, base] = self.ours;
            let copied =
                base.get(path.as_str()).filter(|copy| base.get(real.as_str()) == Some(copy));
            let file = match fitted.get(real.as_str()) {
                Some(there) if *there == file || copied == Some(&file) => continue,
                Some(there) if copied == Some(there) => file,
                Some(_) if !self.is_shared => {
                    return Err(Obstacle::InTheWay(self.folder.join(path.as_str()), real));
                }
                Some(there) if is_instructions(path.name()) => joined(there, &file),
                // The owner's link says that the two are one, so the translated form is not needed.
                Some(_) => continue,
                None => file,
            };
            fitted.insert(real, file);
        }
        Ok(fitted)
    }
}

fn joined(first: &File, second: &File) -> File {
    let [first, second] = [first, second].map(|file| file.text().unwrap_or_default());
    File::from_text(format!("{}\n\n{second}", first.trim_end()))
}
