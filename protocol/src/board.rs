//! The review board: members' comments and labels on adaptations. It decides nothing.
//!
//! It is an automerge document. Automerge lets any actor change any key, and a damaged change can
//! panic or take unbounded memory. So each change travels in a signed record and must set or delete
//! one key under its signer's name, each member's changes are kept in a document of their own and
//! tried on a fork first, and the documents are merged only to be read.

use std::{collections::BTreeMap, panic::AssertUnwindSafe};

use automerge::{ActorId, AutoCommit, Change, ROOT, ReadDoc, transaction::Transactable};
use bytes::Bytes;
use serde::Serialize;

use crate::{AdaptationId, MemberId};

/// What a member writes about an adaptation.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remark {
    Comment(String),
    Label(String),
    Unlabel(String),
}

#[derive(Clone, Default)]
pub struct Board(BTreeMap<MemberId, (u32, AutoCommit)>);

impl Board {
    /// For each member, and for the text of each remark.
    pub const MAX_CHANGES: u32 = 1000;
    pub const MAX_TEXT: usize = 4000;

    /// How many of each member's changes are here.
    pub fn counts(&self) -> BTreeMap<MemberId, u32> {
        self.0.iter().map(|(member, (count, _))| (*member, *count)).collect()
    }

    pub fn count(&self, member: MemberId) -> u32 {
        self.0.get(&member).map_or(0, |(count, _)| *count)
    }

    fn fork(&self, member: MemberId) -> AutoCommit {
        self.0.get(&member).map(|(_, page)| page.clone()).unwrap_or_default()
    }

    /// A member's next change. `None` means that it would change nothing, or is past a limit.
    pub fn draft(&self, member: MemberId, about: AdaptationId, remark: &Remark) -> Option<Bytes> {
        let mut page = self.fork(member).with_actor(ActorId::from(&member.0.0[..]));
        let (Remark::Comment(text) | Remark::Label(text) | Remark::Unlabel(text)) = remark;
        let (place, before) = (format!("{member}/{about}"), page.get_heads());
        match remark {
            _ if text.is_empty() || text.len() > Self::MAX_TEXT => return None,
            Remark::Comment(_) => {
                page.put(ROOT, format!("{place}/comment/{:04}", self.count(member)), text.as_str())
            }
            Remark::Label(_) => page.put(ROOT, format!("{place}/label/{text}"), ""),
            Remark::Unlabel(_) => page.delete(ROOT, format!("{place}/label/{text}")),
        }
        .ok()?;
        page.get_changes(&before).first().map(|change| Bytes::copy_from_slice(change.raw_bytes()))
    }

    /// Applies a member's change number `index`, if it is the next one and touches only their entries.
    pub fn apply(&mut self, member: MemberId, index: u32, bytes: &[u8]) -> bool {
        if index != self.count(member)
            || index >= Self::MAX_CHANGES
            || bytes.len() > 2 * Self::MAX_TEXT
            || one_operation(bytes).is_none()
        {
            return false;
        }
        let mut page = self.fork(member);
        let attempt = || {
            let change = Change::from_bytes(bytes.to_vec()).ok()?;
            let in_turn = change.seq() == u64::from(index) + 1
                && change.start_op().get() == change.seq()
                && change.deps() == page.get_heads();
            (in_turn && change.actor_id().to_bytes() == member.0.0).then_some(())?;
            page.apply_changes([change]).ok()?;
            let is_own = |key: String| {
                key.starts_with(&format!("{member}/"))
                    && matches!(page.get(ROOT, &key), Ok(Some((value, _))) if value.is_str())
            };
            page.keys(ROOT).all(is_own).then_some(())?;
            AutoCommit::load(&page.save_nocompress()).ok()
        };
        let tried = std::panic::catch_unwind(AssertUnwindSafe(attempt)).ok().flatten();
        tried.map(|page| self.0.insert(member, (index + 1, page))).is_some()
    }

    /// The comments and labels on an adaptation, by member.
    pub fn remarks(&self, about: AdaptationId) -> Vec<(MemberId, Remark)> {
        let mut all = AutoCommit::new();
        for (_, page) in self.0.values() {
            // Pages have no key and no actor in common, so there is nothing to go wrong.
            let _ = all.merge(&mut page.clone());
        }
        let remark = |key: String| {
            let [member, id, kind, name] = key.splitn(4, '/').collect::<Vec<_>>()[..] else {
                return None;
            };
            let text = all.get(ROOT, &key).ok()??.0.into_string().ok()?;
            let remark = if kind == "label" {
                Remark::Label(name.to_owned())
            } else {
                Remark::Comment(text)
            };
            (id == about.to_string()).then_some((MemberId(member.parse().ok()?), remark))
        };
        all.keys(ROOT).filter_map(remark).collect()
    }
}

/// Whether the bytes are an uncompressed change of one operation, by one actor. This is read before
/// automerge sees them, because a few bytes of its run-length encoding can stand for billions.
fn one_operation(bytes: &[u8]) -> Option<()> {
    fn number(bytes: &mut &[u8]) -> Option<usize> {
        let length = bytes.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1;
        Some(
            bytes
                .split_off(..length)?
                .iter()
                .rev()
                .fold(0, |n, byte| n << 7 | usize::from(byte & 0x7f)),
        )
    }
    let bytes = &mut bytes.get(8..)?.strip_prefix(&[1])?;
    number(bytes)?;
    // Dependencies; the actor; sequence, first operation and time; the message; other actors.
    for (unit, numbers_after) in [(32, 0), (1, 3), (1, 0)] {
        let length = number(bytes)?.checked_mul(unit)?;
        bytes.split_off(..length)?;
        (0..numbers_after).try_for_each(|_| number(bytes).map(drop))?;
    }
    let (0, count @ ..=16) = (number(bytes)?, number(bytes)?) else { return None };
    let columns =
        (0..count).map(|_| Some((number(bytes)?, number(bytes)?))).collect::<Option<Vec<_>>>()?;
    for (specification, length) in columns {
        let mut data = bytes.split_off(..length)?;
        let is_single = match (specification & 0xf, data) {
            (7, _) | (0, [0x7f, 0 | 1]) | (4, [1]) => true,
            (1..=3 | 5 | 6, [0x7f, ..]) => {
                data = &data[1..];
                let value = number(&mut data)?;
                data.len() == if specification & 0xf == 5 { value } else { 0 } && value < 1 << 20
            }
            _ => false,
        };
        is_single.then_some(())?;
    }
    bytes.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Digest;

    const ABOUT: AdaptationId = AdaptationId(Digest([7; 32]));
    const ANA: MemberId = MemberId(Digest([1; 32]));
    const BOB: MemberId = MemberId(Digest([2; 32]));

    fn write(board: &mut Board, member: MemberId, remark: Remark) -> Bytes {
        let change = board.draft(member, ABOUT, &remark).unwrap();
        assert!(board.apply(member, board.count(member), &change));
        change
    }

    #[test]
    fn remarks_written_apart_merge() {
        let (mut here, mut there) = (Board::default(), Board::default());
        let remarks = [
            Remark::Label("risky".into()),
            Remark::Comment("fine after all".into()),
            Remark::Unlabel("risky".into()),
        ];
        let hers = remarks.map(|remark| write(&mut here, ANA, remark));
        assert!(here.apply(BOB, 0, &write(&mut there, BOB, Remark::Label("risky".into()))));
        assert!((0..).zip(&hers).all(|(index, change)| there.apply(ANA, index, change)));
        let expected =
            [(ANA, Remark::Comment("fine after all".into())), (BOB, Remark::Label("risky".into()))];
        assert!(here.remarks(ABOUT) == expected && there.remarks(ABOUT) == expected);
    }

    #[test]
    fn a_member_has_only_so_many_changes() {
        let (member, about) = (MemberId(Default::default()), AdaptationId(Default::default()));
        let mut page = AutoCommit::new().with_actor(ActorId::from(&member.0.0[..]));
        for number in 1..Board::MAX_CHANGES {
            page.put(ROOT, format!("{member}/{about}/label/a"), number.to_string()).unwrap();
            page.commit();
        }
        let mut board = Board([(member, (Board::MAX_CHANGES - 1, page))].into());
        let is_kept = ["the last", "one more"].map(|text| {
            let change = board.draft(member, about, &Remark::Comment(text.into())).unwrap();
            board.apply(member, board.count(member), &change)
        });
        assert_eq!(is_kept, [true, false]);
    }

    #[test]
    fn a_change_to_another_members_entries_is_refused() {
        let mut board = Board::default();
        assert!(!board.clone().apply(
            BOB,
            0,
            &write(&mut board, ANA, Remark::Label("risky".into()))
        ));
        let mut page = AutoCommit::new().with_actor(ActorId::from(&BOB.0.0[..]));
        page.put(ROOT, format!("{ANA}/{ABOUT}/label/safe"), "").unwrap();
        assert!(!board.apply(BOB, 0, page.get_changes(&[])[0].raw_bytes()));
        assert_eq!(board.remarks(ABOUT), [(ANA, Remark::Label("risky".into()))]);
    }
}
