//! Dividing a proposal into adaptations that can stand or fall alone. A signed one cannot be split.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    Adaptation, AdaptationId, Digest, Edit, Entry, Harness, HarnessPath, Hasher, Scope, TEAM,
    merge_lines, overlapping_edits,
};

use super::{Local, Node, Sharing, state::Pending};
use crate::work::Screened;

/// What is said in place of a reason that may not leave the node.
const PRIVATE_REASON: &str = "(the reason stays with its author)";
/// More files than this are tried by kind only.
const MAX_PARTS: usize = 8;

impl Node {
    /// One adaptation for each kind and file, each naming those that it needs.
    pub(super) fn divide(&self, screened: Screened, by_owner: bool) -> Pending {
        let Screened { edits, why, why_is_private, scope } = screened;
        let mut groups: BTreeMap<_, (Vec<Edit>, Option<String>)> = BTreeMap::new();
        let is_new = |edit: &Edit| {
            matches!(edit, Edit::PutFile { .. })
                && self.current.base.get(edit.path().as_str()).is_none()
        };
        for (kind, edit, private) in edits {
            // New files come first, so that an edit which mentions one can build on it.
            let (edits, hit) =
                groups.entry((!is_new(&edit), edit.path().clone(), kind)).or_default();
            edits.push(edit);
            *hit = hit.take().or(private);
        }
        let mut by_path: BTreeMap<&HarnessPath, Vec<&Entry>> = BTreeMap::new();
        for entry in self.entries().iter().filter(|entry| entry.scope.reaches(TEAM, self.team())) {
            entry.adaptation.paths().for_each(|path| by_path.entry(path).or_default().push(entry));
        }
        let unlisted = scope.keys().find(|key| {
            ![TEAM, protocol::capability::TAG].contains(key)
                && !self.settings.shared_tags.contains(*key)
        });
        let unlisted = unlisted.map(|key| {
            format!("its scope uses the tag `{key}`, which is not in `tags` under [share]")
        });
        let mut created: Vec<(HarnessPath, AdaptationId)> = Vec::new();
        let mut locals = Vec::new();
        for ((old_file, path, kind), (edits, hit)) in groups {
            let draft = Adaptation::new(kind, edits.clone(), BTreeSet::new());
            let earlier = by_path
                .get(&path)
                .into_iter()
                .flatten()
                .filter(|entry| rests_on(&draft, entry, &scope, &self.current.base));
            let mentioned = created
                .iter()
                .filter(|(path, _)| edits.iter().any(|edit| edit.added().contains(path.as_str())));
            let builds_on =
                earlier.map(|entry| entry.id()).chain(mentioned.map(|(_, id)| *id)).collect();
            let mut adaptation = Adaptation::new(kind, edits, builds_on)
                .because(if why_is_private { PRIVATE_REASON } else { &why });
            // A change of the router retags tasks, so it has no narrower scope.
            let claim = if path.as_str() == protocol::capability::FILE {
                Scope::global()
            } else {
                scope.clone()
            };
            (adaptation.claim, adaptation.base) = (claim, self.history.version().number);
            created.extend((!old_file).then(|| (path, adaptation.id())));
            let sharing = hit
                .or(unlisted.clone())
                .map_or(Sharing::Ready { approved: false }, Sharing::Private);
            locals.push(Local { entry: Entry::new(adaptation, self.team(), 0), sharing });
        }
        let mut pending = Pending { locals, why, by_owner, divisible: !by_owner };
        if !by_owner {
            pending.leave_out_lines_of(self.entries());
        }
        pending
    }
}

/// Whether `new` makes sense only after `old`, which edits the same file.
fn rests_on(new: &Adaptation, old: &Entry, scope: &Scope, base: &Harness) -> bool {
    let brought_anchor = |edit: &Edit| {
        let Some(anchor) = edit.anchor() else { return false };
        let original = base.text(edit.path().as_str()).unwrap_or_default();
        let mut lines =
            anchor.lines().filter(|line| !line.trim().is_empty() && !original.contains(line));
        lines
            .any(|line| old.adaptation.edits().iter().any(|earlier| earlier.added().contains(line)))
    };
    old.scope.overlaps(scope)
        && (new.edits().iter().any(brought_anchor)
            || overlapping_edits(new, &old.adaptation, base).is_some())
}

impl Pending {
    pub fn key(&self) -> Digest {
        let claims: BTreeMap<_, _> =
            self.locals.iter().map(|local| (local.entry.id(), &local.entry.scope)).collect();
        Hasher::new("proposal").value(&claims).finish()
    }

    /// Whether the two cannot be in one harness. Both were written against `harness`.
    pub fn overlaps(&self, other: &Self, harness: &Harness) -> bool {
        let clash = |a: &Entry, b: &Entry| {
            a.scope.overlaps(&b.scope)
                && overlapping_edits(&a.adaptation, &b.adaptation, harness).is_some()
        };
        self.locals.iter().any(|a| other.locals.iter().any(|b| clash(&a.entry, &b.entry)))
    }

    /// Leaves out the lines that these entries add already.
    pub fn leave_out_lines_of(&mut self, held: &[Entry]) {
        let entries: Vec<_> = self.locals.iter().map(|local| local.entry.clone()).collect();
        let mut merged = merge_lines(held, &entries);
        let pieces = |Local { entry, sharing }| {
            let entries = merged.remove(&entry.id()).unwrap_or_else(|| vec![entry]);
            entries.into_iter().map(move |entry| Local { entry, sharing: sharing.clone() })
        };
        self.locals = std::mem::take(&mut self.locals).into_iter().flat_map(pieces).collect();
    }

    pub fn ids(&self) -> BTreeSet<AdaptationId> {
        self.locals.iter().map(|local| local.entry.id()).collect()
    }

    pub fn adaptations(&self) -> Vec<Adaptation> {
        self.locals.iter().map(|local| local.entry.adaptation.clone()).collect()
    }

    /// The parts to try when the whole has failed: by file if there are few, else by kind.
    pub fn parts(&self) -> Vec<Pending> {
        self.divided(self.locals.len() > MAX_PARTS)
    }

    /// The factors that it makes in a trial, if there are several.
    pub fn by_kind(&self) -> Vec<Pending> {
        self.divided(true)
    }

    /// What builds on another stays with it.
    fn divided(&self, by_kind: bool) -> Vec<Pending> {
        let mut parts: Vec<Vec<Local>> = Vec::new();
        for local in &self.locals {
            let adaptation = &local.entry.adaptation;
            let belongs = |other: &Local| {
                adaptation.builds_on().contains(&other.entry.id())
                    || by_kind && other.entry.adaptation.kind() == adaptation.kind()
            };
            let (joined, apart): (Vec<_>, Vec<_>) =
                parts.into_iter().partition(|part| part.iter().any(belongs));
            parts = apart;
            parts.push(joined.into_iter().flatten().chain([local.clone()]).collect());
        }
        let part = |locals| Pending {
            locals,
            why: self.why.clone(),
            by_owner: self.by_owner,
            divisible: false,
        };
        if self.divisible && parts.len() > 1 {
            parts.into_iter().map(part).collect()
        } else {
            Vec::new()
        }
    }
}
