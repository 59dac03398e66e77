//! The list of what has been reverted or vetoed. It is kept beside the store, where a restore finds it.

use std::{collections::BTreeSet, fs, path::Path};

use harness::input::Mistake;
use protocol::AdaptationId;

use super::Request;
use crate::error::{Result, cannot};

const FILE: &str = "taken-out";

/// Whether a request can change the list. A node's backup drops from it what has been adopted again.
pub(super) fn bears_on(request: &Request) -> bool {
    use Request::{Approve, Backup, Follow, Propose, Revert, UndoVeto, Veto};
    matches!(
        request,
        Revert(_) | Veto(_) | UndoVeto(_) | Approve(_) | Follow { .. } | Propose { .. } | Backup
    )
}

/// `state` is the member's state folder.
pub(super) fn write(state: &Path, ids: &BTreeSet<AdaptationId>) -> Result<()> {
    if read(state).is_ok_and(|known| known == *ids) {
        return Ok(());
    }
    let (file, json) = (state.join(FILE), serde_json::json!(ids).to_string());
    harness::folder::write_atomically(&file, json.as_bytes(), 0o600).map_err(cannot("write", &file))
}

pub fn read(state: &Path) -> Result<BTreeSet<AdaptationId>> {
    let file = state.join(FILE);
    if !file.exists() {
        return Ok(BTreeSet::new());
    }
    let json = fs::read(&file).map_err(cannot("read", &file))?;
    let fix = "delete it, restore again, and repeat the reverts that came after the backup";
    Ok(serde_json::from_slice(&json)
        .map_err(|_| Mistake::new(&file, "this list is damaged", fix))?)
}
