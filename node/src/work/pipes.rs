//! Reading what a command prints, without waiting for it and up to a limit.

use std::{
    fs,
    io::{ErrorKind, Read},
    os::fd::AsFd,
};

pub(super) fn set_nonblocking(pipe: &impl AsFd) -> std::io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(pipe, rustix::fs::OFlags::NONBLOCK)?)
}

/// Keeps the end of what a pipe carries.
pub(super) struct Drain {
    pub pipe: Option<fs::File>,
    bytes: Vec<u8>,
    limit: usize,
    /// All that it has carried.
    pub total: usize,
}

impl Drain {
    pub(super) fn new(
        pipe: Option<impl Into<std::os::fd::OwnedFd>>,
        limit: usize,
    ) -> std::io::Result<Self> {
        let pipe = pipe.map(|pipe| fs::File::from(pipe.into()));
        pipe.iter().try_for_each(set_nonblocking)?;
        Ok(Self { pipe, bytes: Vec::new(), limit, total: 0 })
    }

    pub(super) fn drain(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        let before = self.bytes.len();
        let read = pipe.take(self.limit as u64).read_to_end(&mut self.bytes);
        self.total += self.bytes.len() - before;
        self.bytes.drain(..self.bytes.len().saturating_sub(self.limit));
        if read.map_or_else(|error| error.kind() != ErrorKind::WouldBlock, |read| read < self.limit)
        {
            self.pipe = None;
        }
    }

    /// Takes the lines that are complete, or with `is_last` all that is left.
    pub(super) fn take_lines(&mut self, is_last: bool) -> String {
        let complete = self.bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let taken: Vec<_> =
            self.bytes.drain(..if is_last { self.bytes.len() } else { complete }).collect();
        String::from_utf8_lossy(&taken).into_owned()
    }

    pub(super) fn finish(self) -> (String, bool) {
        (String::from_utf8_lossy(&self.bytes).into_owned(), self.total > self.limit)
    }
}
