//! Keeping a version small enough to be sent.

use protocol::{Entry, Fate, Harness, Outcome, Scope, Summary, Version, codec, fold};

/// Folds what is superseded. If that is not enough, the newest entries go. `summary` is told of both.
pub(super) fn keep_sendable(version: &mut Version, base: &Harness, summary: &mut Summary) {
    let before = version.entries.clone();
    let mut retire = |entry: &Entry, reason: &str| {
        let (reasons, entry) =
            (vec![summary.intern(reason)], Entry { scope: Scope::nowhere(), ..entry.clone() });
        summary.outcomes.retain(|outcome| outcome.id != entry.id() || outcome.scope.is_nowhere());
        summary.outcomes.push(Outcome::of(&entry, Fate::Retired, reasons));
    };
    for (new, replaced) in fold(base, &mut version.entries) {
        let reason =
            format!("later rewrites superseded it, so it was folded into {}", new.id().short());
        before
            .iter()
            .filter(|entry| replaced.contains(&entry.id()))
            .for_each(|entry| retire(entry, &reason));
    }
    let mut size = codec::encode(&version.entries).len();
    while size > Version::MAX_BYTES
        && let Some(newest) = version.entries.pop()
    {
        size -= codec::encode(&newest).len();
        retire(&newest, &format!("a version holds at most {} MiB", Version::MAX_BYTES >> 20));
    }
}

/// Whether a version is too large for a record. The first release could sign such a one.
pub(super) fn is_unsendable(record: &[u8]) -> bool {
    record.len() > codec::MAX_RECORD
}
