//! Moves records of any size in frames of bounded size.
//!
//! A small record travels whole. A larger one is announced by digest, and whoever lacks it asks for
//! it chunk by chunk, so a record that many neighbours announce is fetched once.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Digest, MemberId, Time, Verified, codec};

/// Gossipsub stalls near 64 KiB, so whole records stay far below that.
pub(crate) const MAX_WHOLE: usize = 16 << 10;
const CHUNK: usize = 256 << 10;
/// The largest frame that a transport needs to carry.
pub const MAX_FRAME: usize = CHUNK + 128;

const PATIENCE: Duration = Duration::from_secs(2);
const MAX_STALLS: u32 = 5;
/// One neighbour's downloads, in number and in bytes.
const MAX_DOWNLOADS: usize = 80;
const MAX_DOWNLOAD_BYTES: usize = 2 * codec::MAX_RECORD;
/// The records kept ready to serve, in number and in bytes.
const MAX_SERVED: usize = 256;
const MAX_SERVED_BYTES: usize = 3 * codec::MAX_RECORD;

#[derive(Serialize, Deserialize)]
pub(crate) enum Frame {
    Record(Bytes),
    Have { digest: Digest, length: u32 },
    Want { digest: Digest, offset: u32 },
    Chunk { digest: Digest, offset: u32, bytes: Bytes },
}

impl Frame {
    pub(crate) fn encode(&self) -> Bytes {
        codec::encode(self).into()
    }
}

/// The frame that carries a record whole, for tests that play a member.
pub fn frame_of(record: Bytes) -> Bytes {
    Frame::Record(record).encode()
}

/// The record that a frame carries whole, not yet verified.
pub fn record_in(frame: &[u8]) -> Option<Bytes> {
    if let Ok(Frame::Record(record)) = codec::decode(frame) { Some(record) } else { None }
}

pub(crate) enum Step {
    Nothing,
    Reply(Frame),
    /// A whole record, not yet verified.
    Deliver(Bytes),
}

struct Download {
    from: MemberId,
    length: usize,
    bytes: Vec<u8>,
    retry_at: Time,
    stalls: u32,
}

#[derive(Default)]
pub(crate) struct Transfers {
    served: VecDeque<(Digest, Bytes)>,
    downloads: BTreeMap<Digest, Download>,
}

impl Transfers {
    /// The frame that starts a record on its way.
    pub(crate) fn wrap<T>(&mut self, record: &Verified<T>) -> Frame {
        let (digest, bytes) = (record.digest(), record.bytes());
        if bytes.len() <= MAX_WHOLE {
            return Frame::Record(bytes.clone());
        }
        self.served.retain(|(known, _)| *known != digest);
        self.served.push_back((digest, bytes.clone()));
        while self.served.len() > MAX_SERVED
            || self.served.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > MAX_SERVED_BYTES
        {
            self.served.pop_front();
        }
        Frame::Have { digest, length: bytes.len() as u32 }
    }

    fn served(&self, digest: Digest) -> Option<&Bytes> {
        self.served.iter().find(|(known, _)| *known == digest).map(|(_, bytes)| bytes)
    }

    pub(crate) fn receive(&mut self, now: Time, from: MemberId, frame: Frame) -> Step {
        match frame {
            Frame::Record(bytes) => Step::Deliver(bytes),
            Frame::Have { digest, length } => self.start(now, from, digest, length as usize),
            Frame::Want { digest, offset } => match self.served(digest) {
                Some(all) if (offset as usize) < all.len() => {
                    let bytes = all.slice(offset as usize..all.len().min(offset as usize + CHUNK));
                    Step::Reply(Frame::Chunk { digest, offset, bytes })
                }
                _ => Step::Nothing,
            },
            Frame::Chunk { digest, offset, bytes } => {
                let expected =
                    |d: &&mut Download| d.from == from && d.bytes.len() == offset as usize;
                let Some(download) = self.downloads.get_mut(&digest).filter(expected) else {
                    return Step::Nothing;
                };
                // Only full chunks count as progress, or a sender could hold a download forever.
                if bytes.len() != CHUNK.min(download.length - download.bytes.len()) {
                    return Step::Nothing;
                }
                download.bytes.extend_from_slice(&bytes);
                (download.retry_at, download.stalls) = (now + PATIENCE, 0);
                if download.bytes.len() < download.length {
                    return Step::Reply(Frame::Want {
                        digest,
                        offset: download.bytes.len() as u32,
                    });
                }
                self.downloads
                    .remove(&digest)
                    .map_or(Step::Nothing, |d| Step::Deliver(d.bytes.into()))
            }
        }
    }

    fn start(&mut self, now: Time, from: MemberId, digest: Digest, length: usize) -> Step {
        if let Some(bytes) = self.served(digest) {
            return Step::Deliver(bytes.clone());
        }
        let theirs: Vec<_> = self.downloads.values().filter(|d| d.from == from).collect();
        let under_way =
            self.downloads.get(&digest).is_some_and(|d| d.from == from || d.stalls == 0);
        if under_way
            || !(1..=codec::MAX_RECORD).contains(&length)
            || theirs.len() >= MAX_DOWNLOADS
            || theirs.iter().map(|d| d.length).sum::<usize>() + length > MAX_DOWNLOAD_BYTES
        {
            return Step::Nothing;
        }
        let download =
            Download { from, length, bytes: Vec::new(), retry_at: now + PATIENCE, stalls: 0 };
        self.downloads.insert(digest, download);
        Step::Reply(Frame::Want { digest, offset: 0 })
    }

    /// Asks again for overdue chunks, and gives up on senders that stay silent.
    pub(crate) fn retry(&mut self, now: Time) -> Vec<(MemberId, Frame)> {
        let mut frames = Vec::new();
        self.downloads.retain(|&digest, download| {
            if download.retry_at <= now {
                (download.retry_at, download.stalls) = (now + PATIENCE, download.stalls + 1);
                frames.push((
                    download.from,
                    Frame::Want { digest, offset: download.bytes.len() as u32 },
                ));
            }
            download.stalls <= MAX_STALLS
        });
        frames
    }

    pub(crate) fn forget(&mut self, peer: MemberId) {
        self.downloads.retain(|_, download| download.from != peer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_neighbours_downloads_are_limited_in_number_and_in_bytes() {
        for (length, most) in [(1, MAX_DOWNLOADS), (codec::MAX_RECORD, 2)] {
            let mut transfers = Transfers::default();
            let mut is_fetched = |from: &[u8], record: usize| {
                let digest = Digest::of(&record.to_le_bytes());
                let have = Frame::Have { digest, length: length as u32 };
                let step = transfers.receive(Time(0), MemberId(Digest::of(from)), have);
                matches!(step, Step::Reply(Frame::Want { .. }))
            };
            assert_eq!((0..100).filter(|record| is_fetched(b"a", *record)).count(), most);
            assert!(is_fetched(b"b", 100));
        }
    }
}
