//! The marks of the answers and traces that an evolver has been shown, kept across restarts.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

/// Past this many, the older half is forgotten.
const MAX_MARKS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Seen {
    /// Eight bytes for each mark, oldest first.
    file: Option<PathBuf>,
    in_order: Vec<u64>,
    all: HashSet<u64>,
}

fn bytes_of(marks: &[u64]) -> Vec<u8> {
    marks.iter().flat_map(|mark| mark.to_le_bytes()).collect()
}

impl Seen {
    pub fn kept_in(file: &Path) -> io::Result<Self> {
        let bytes = if file.exists() { fs::read(file)? } else { Vec::new() };
        let in_order: Vec<_> =
            bytes.as_chunks().0.iter().map(|mark| u64::from_le_bytes(*mark)).collect();
        Ok(Self { file: Some(file.into()), all: in_order.iter().copied().collect(), in_order })
    }

    pub fn contains(&self, mark: &u64) -> bool {
        self.all.contains(mark)
    }

    /// Returns once they would survive a power cut. Marks that are `in_use` are never forgotten.
    pub fn add(
        &mut self,
        marks: Vec<u64>,
        in_use: impl FnOnce() -> HashSet<u64>,
    ) -> io::Result<()> {
        let known = self.in_order.len();
        self.in_order.extend(marks.into_iter().filter(|mark| self.all.insert(*mark)));
        if self.in_order.len() > MAX_MARKS {
            let (in_use, newer) =
                (in_use(), self.in_order.split_off(self.in_order.len() - MAX_MARKS / 2));
            self.in_order.retain(|mark| in_use.contains(mark));
            self.in_order.extend(newer);
            self.all = self.in_order.iter().copied().collect();
            let write = |file: &PathBuf| {
                harness::folder::write_atomically(file, &bytes_of(&self.in_order), 0o600)
            };
            return self.file.iter().try_for_each(write);
        }
        let Some(file) = self.file.as_ref().filter(|_| self.in_order.len() > known) else {
            return Ok(());
        };
        let mut file = fs::File::options().create(true).append(true).open(file)?;
        // A crash may have left part of a mark.
        file.set_len(file.metadata()?.len() / 8 * 8)?;
        file.write_all(&bytes_of(&self.in_order[known..]))?;
        file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_outlast_a_torn_write_and_those_in_use_outlast_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("seen");
        fs::write(&file, [bytes_of(&[1, 2]), vec![9; 3]].concat()).unwrap();
        Seen::kept_in(&file).unwrap().add(vec![3], HashSet::new).unwrap();
        let mut seen = Seen::kept_in(&file).unwrap();
        assert_eq!(seen.in_order, [1, 2, 3]);
        seen.add((10..).take(MAX_MARKS).collect(), || [2].into()).unwrap();
        let seen = Seen::kept_in(&file).unwrap();
        assert_eq!(
            [1, 2, 10, MAX_MARKS as u64].map(|mark| seen.contains(&mark)),
            [false, true, false, true]
        );
    }
}
