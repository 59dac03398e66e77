//! The signed records of the review board, and their exchange.

use std::collections::BTreeMap;

use super::Replica;
use crate::{
    AdaptationId, Board, Effects, Hello, MemberId, Message, NetworkId, Remark, StoreError, Stored,
    Verified,
};

/// The most changes sent in answer to one hello.
const AT_A_TIME: usize = 32;

#[derive(Default)]
pub(super) struct Posts {
    pub board: Board,
    records: BTreeMap<(MemberId, u32), Verified<Message>>,
}

impl Posts {
    pub fn load(stored: &Stored, network: NetworkId) -> Result<Self, StoreError> {
        let mut posts = Self::default();
        for (key, bytes) in stored.under("board/") {
            let record = Verified::verify(bytes.clone(), network)
                .map_err(|error| StoreError::at(key, error))?;
            posts.take(&record, &mut Effects::<()>::default());
        }
        Ok(posts)
    }

    /// Keeps a change if it is its signer's next.
    pub fn take<J>(&mut self, record: &Verified<Message>, out: &mut Effects<J>) -> bool {
        let Message::Board(index, change) = &**record else { return false };
        let taken = self.board.apply(record.signer(), *index, change);
        if taken {
            out.put(format!("board/{}/{index:06}", record.signer()), record.bytes().clone());
            self.records.insert((record.signer(), *index), record.clone());
        }
        taken
    }

    /// The changes by present members that a hello shows to be missing.
    pub fn missing(
        &self,
        theirs: &Hello,
        is_member: impl Fn(MemberId) -> bool,
    ) -> Vec<Verified<Message>> {
        let lacks = |(member, index): &(MemberId, u32)| {
            *index >= theirs.board.get(member).copied().unwrap_or(0) && is_member(*member)
        };
        self.records
            .iter()
            .filter(|(key, _)| lacks(key))
            .take(AT_A_TIME)
            .map(|(_, record)| record.clone())
            .collect()
    }
}

impl Replica {
    pub fn board(&self) -> &Board {
        &self.posts.board
    }

    /// Writes on the board, connected or not. It returns false if the remark is past a limit, or
    /// changes nothing.
    pub fn remark<J>(
        &mut self,
        about: AdaptationId,
        remark: &Remark,
        out: &mut Effects<J>,
    ) -> bool {
        let Some(change) = self.board().draft(self.me(), about, remark) else { return false };
        let record = self.sign(Message::Board(self.board().count(self.me()), change));
        let taken = self.posts.take(&record, out);
        if taken {
            self.announce(&record, None, out);
        }
        taken
    }
}
