//! An adaptation: a small set of edits that stands or falls as one.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};

use crate::{AdaptationId, Digest, Edit, File, HarnessPath, Hasher, Scope, codec};

/// A fold ends with two edits that write the ids which it stands for to this file, and delete it
/// again. So its id covers them, and it is an ordinary adaptation in wire format 1.
const FOLDED: &str = ".evolvenet/folded";

/// The part of a harness that an adaptation works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Rule,
    Example,
    Knowledge,
    ToolCard,
    Probe,
    Transform,
    Validator,
    Retry,
    Parameter,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rule => "rule",
            Self::Example => "example",
            Self::Knowledge => "knowledge",
            Self::ToolCard => "tool card",
            Self::Probe => "probe",
            Self::Transform => "transform",
            Self::Validator => "validator",
            Self::Retry => "retry",
            Self::Parameter => "parameter",
        })
    }
}

/// What an adaptation does. Its id is the digest of exactly this.
#[derive(Debug, Serialize, Deserialize)]
struct Change {
    kind: Kind,
    edits: Vec<Edit>,
    builds_on: BTreeSet<AdaptationId>,
    #[serde(skip)]
    id: OnceLock<AdaptationId>,
}

/// Edits, with what their author says about them. Clones share the edits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adaptation {
    change: Arc<Change>,
    pub reason: Arc<str>,
    /// The scope that the author claims. A version holds the one in force.
    pub claim: Scope,
    /// The number of the version that it was written against.
    pub base: u64,
}

impl Adaptation {
    /// An adaptation must be small enough for a person to review.
    pub const MAX_BYTES: usize = 256 << 10;
    pub const MAX_REASON: usize = 2000;

    pub fn new(kind: Kind, edits: Vec<Edit>, builds_on: BTreeSet<AdaptationId>) -> Self {
        let change = Arc::new(Change { kind, edits, builds_on, id: OnceLock::new() });
        Self { change, reason: "".into(), claim: Scope::global(), base: 0 }
    }

    /// Gives the reason, cut to its limit.
    pub fn because(mut self, reason: &str) -> Self {
        self.reason = reason[..reason.floor_char_boundary(Self::MAX_REASON)].into();
        self
    }

    pub fn id(&self) -> AdaptationId {
        let hash = || AdaptationId(Hasher::new("adaptation").value(&self.change).finish());
        *self.change.id.get_or_init(hash)
    }

    pub fn kind(&self) -> Kind {
        self.change.kind
    }

    pub fn edits(&self) -> &[Edit] {
        self.parts().0
    }

    /// Its edits, and the list that follows them in a fold.
    fn parts(&self) -> (&[Edit], &[u8]) {
        match &self.change.edits[..] {
            [edits @ .., Edit::PutFile { path, file }, Edit::DeleteFile { path: same }]
                if path.as_str() == FOLDED && path == same =>
            {
                (edits, file.bytes())
            }
            edits => (edits, &[]),
        }
    }

    /// One that takes the place of the adaptations `folded`, for those that build on them too.
    pub(crate) fn fold(
        kind: Kind,
        mut edits: Vec<Edit>,
        builds_on: BTreeSet<AdaptationId>,
        folded: &[AdaptationId],
    ) -> Self {
        let path = HarnessPath::new(FOLDED).expect("it is a valid path");
        let file = File::new(Vec::from_iter(folded.iter().flat_map(|id| id.0.0)), false);
        edits.extend([Edit::PutFile { path: path.clone(), file }, Edit::DeleteFile { path }]);
        Self::new(kind, edits, builds_on)
    }

    /// The adaptations that were [folded](crate::fold) into this one, oldest first.
    pub fn stands_for(&self) -> impl Iterator<Item = AdaptationId> {
        self.parts().1.as_chunks().0.iter().map(|bytes| AdaptationId(Digest(*bytes)))
    }

    pub fn builds_on(&self) -> &BTreeSet<AdaptationId> {
        &self.change.builds_on
    }

    /// The path of each edit, with repeats.
    pub fn paths(&self) -> impl Iterator<Item = &HarnessPath> {
        self.edits().iter().map(Edit::path)
    }

    /// The files that it changes, for a person.
    pub fn files(&self) -> String {
        let paths: BTreeSet<_> = self.paths().map(HarnessPath::as_str).collect();
        Vec::from_iter(paths).join(", ")
    }

    pub fn is_well_formed(&self) -> bool {
        !self.edits().is_empty()
            && self.reason.len() <= Self::MAX_REASON
            && codec::encode(&self.change).len() <= Self::MAX_BYTES
    }
}

impl PartialEq for Adaptation {
    fn eq(&self, other: &Self) -> bool {
        (self.id(), &self.reason, &self.claim, self.base)
            == (other.id(), &other.reason, &other.claim, other.base)
    }
}
