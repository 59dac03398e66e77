//! Taking an adaptation or a base out, and undoing that.

use std::collections::{BTreeSet, VecDeque};

use protocol::{Adaptation, AdaptationId, Digest, Entry, Removals, refold, unfolded};
use serde::{Deserialize, Serialize};

use super::{Action, Bundle, LeftOut, Local, Node, OrderError, Out, Record, pending::Pending};

/// This many of the latest vetoes can be undone.
const KEPT: usize = 64;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Vetoes {
    /// The network's base that the owner has turned down.
    pub base: Option<Digest>,
    /// Oldest first.
    removed: VecDeque<Removed>,
}

/// What one veto took away.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Removed {
    /// The evolver's proposal, with why it waited for the owner.
    Proposal(Pending, String),
    Adaptation(Box<Place>),
}

/// Where an adaptation was.
#[derive(Serialize, Deserialize)]
struct Place {
    adaptation: Adaptation,
    /// The version that was installed then.
    version: u64,
    /// Its entry, if this node numbers its own versions.
    entry: Option<Entry>,
    /// If it is this node's own: its bundle's position, and that bundle with it alone.
    bundle: Option<(usize, Bundle)>,
    left_out: Option<LeftOut>,
}

impl Removed {
    fn adaptations(&self) -> Vec<Adaptation> {
        match self {
            Self::Proposal(pending, _) => pending.adaptations(),
            Self::Adaptation(place) => vec![place.adaptation.clone()],
        }
    }

    fn has(&self, id: AdaptationId) -> bool {
        match self {
            Self::Proposal(pending, _) => pending.ids().contains(&id),
            Self::Adaptation(place) => place.adaptation.id() == id,
        }
    }
}

impl Vetoes {
    /// What was vetoed may quote a task.
    pub fn strip_tasks(&mut self) {
        self.removed.clear();
    }

    /// Whether nothing but its veto still has an adaptation: it was a proposal, or this member's own.
    pub fn holds_alone(&self, id: AdaptationId) -> bool {
        self.removed.iter().filter(|one| one.has(id)).any(|one| match one {
            Removed::Proposal(..) => true,
            Removed::Adaptation(place) => place.bundle.is_some() && place.entry.is_none(),
        })
    }
}

impl Node {
    /// Takes an adaptation out: by a new version, or in a network by a veto for this team. Of a
    /// proposal that waits for the owner, any part stands for the whole.
    pub fn revert(&mut self, id: AdaptationId, out: &mut Out) -> Result<(), OrderError> {
        let mut next = self.installed.history.version().entries.clone();
        let removed = self.remove(id, &mut next)?;
        self.finish_removal(vec![(id, removed)], next, out);
        Ok(())
    }

    /// Does again to a restored store what [`Self::still_out`] said of the later one, in one version at
    /// most. Returns how many of this store's adaptations go.
    pub fn take_out(&mut self, ids: &BTreeSet<AdaptationId>, out: &mut Out) -> usize {
        let version = self.installed.history.version();
        let (mut next, mut all) = (version.entries.clone(), Vec::<(_, Removed)>::new());
        let removals =
            Removals::of(ids, self.installed.entries(), self.installed.history.newest_first());
        let known = self.taken_out();
        for id in removals.ids.into_iter().filter(|id| !known.contains(id)) {
            let is_in =
                |entries: &[Entry]| entries.iter().flat_map(Entry::ids).any(|own| own == id);
            // It may have gone with its fold, or with another part of its proposal.
            let has_gone = (is_in(&version.entries) && !is_in(&next))
                || all.iter().any(|(_, removed)| removed.has(id));
            match (!has_gone).then(|| self.remove(id, &mut next)) {
                Some(Ok(removed)) => all.push((id, removed)),
                _ => {
                    let vetoed = self.membership().map(|_| (id, LeftOut::Vetoed));
                    self.installed.disowned.insert(id);
                    self.installed.overlay.left_out.extend(vetoed);
                }
            }
        }
        self.finish_removal(all, next, out);
        removals.in_use
    }

    /// Installs `next` if it lacks something, and records each removal so that it can be undone.
    fn finish_removal(
        &mut self,
        all: Vec<(AdaptationId, Removed)>,
        next: Vec<Entry>,
        out: &mut Out,
    ) {
        if next != self.installed.history.version().entries {
            self.installed.install_next(next, out);
        }
        self.installed.refresh();
        for (id, removed) in all {
            let adaptations = removed.adaptations();
            adaptations.iter().for_each(|adaptation| self.evolving().disown(adaptation));
            let text = match self.installed.overlay.left_out.contains_key(&id) {
                true => "vetoed for this team",
                false => "the owner took it out",
            };
            self.installed
                .record(Record { adaptations, ..Record::new(Action::Reverted, text) }, out);
            let kept = &mut self.vetoes.removed;
            kept.retain(|earlier| !earlier.has(id));
            kept.push_back(removed);
            kept.drain(..kept.len().saturating_sub(KEPT));
        }
    }

    /// `next` is the entries of the version to come. Only a node that numbers its own versions changes them.
    fn remove(&mut self, id: AdaptationId, next: &mut Vec<Entry>) -> Result<Removed, OrderError> {
        let waiting = self.local.waiting().iter().find(|(pending, _)| pending.ids().contains(&id));
        if let Some((pending, why)) = waiting.cloned() {
            let vetoed = pending.ids().into_iter().map(|id| (id, LeftOut::Vetoed));
            self.installed.overlay.left_out.extend(vetoed);
            return Ok(Removed::Proposal(pending, why));
        }
        let (history, follows) = (&self.installed.history, self.installed.follows_network);
        let (version, overlay) = (history.version(), &self.installed.overlay);
        let own = unfolded(self.installed.entries(), id, history.newest_first());
        let waiting = self.approvals().into_iter().map(|waiting| waiting.adaptation);
        let suspended = version.entry(id).filter(|_| follows && !self.is_vetoed(id));
        let entries = own.iter().flatten().chain(suspended);
        let mut known = entries.map(|entry| entry.adaptation.clone()).chain(waiting);
        let is_fold = |entry: &&Entry| entry.adaptation.stands_for().any(|own| own == id);
        let fold = self.installed.entries().iter().find(is_fold);
        let adaptation = match (known.find(|adaptation| adaptation.id() == id), fold) {
            // A team cannot take a signed entry apart.
            (found, Some(fold)) if follows || found.is_none() => {
                return Err(OrderError::Folded(id.short(), fold.id().short()));
            }
            (found, _) => found.ok_or(OrderError::NotInUse(id.short()))?,
        };
        let bundle = overlay.bundles.iter().enumerate().find_map(|(at, bundle)| {
            let local = bundle.locals.iter().find(|local| local.entry.id() == id)?;
            Some((at, Bundle { locals: vec![local.clone()], evidence: bundle.evidence.clone() }))
        });
        let left_out = overlay.left_out.get(&id).cloned();
        let mut place =
            Place { adaptation, version: version.number, entry: None, bundle, left_out };
        let entries = unfolded(next, id, history.newest_first());
        self.installed.overlay.retain_locals(|local| local.entry.id() != id);
        match entries.filter(|_| !follows) {
            Some(mut entries) => {
                place.entry = entries.extract_if(.., |entry| entry.id() == id).last();
                *next = entries;
            }
            None => drop(self.installed.overlay.left_out.insert(id, LeftOut::Vetoed)),
        }
        Ok(Removed::Adaptation(place.into()))
    }

    fn is_vetoed(&self, id: AdaptationId) -> bool {
        self.installed.overlay.left_out.get(&id) == Some(&LeftOut::Vetoed)
    }

    /// The adaptations whose veto or revert [`Self::undo_veto`] can take back.
    pub fn undoable(&self) -> BTreeSet<AdaptationId> {
        let kept = self.vetoes.removed.iter().flat_map(Removed::adaptations).map(|one| one.id());
        let mut ids = &BTreeSet::from_iter(kept) & &self.taken_out();
        // The network's version has the rest of what it takes.
        let version = self.installed.history.version();
        let signed = version.entries.iter().map(Entry::id).filter(|id| self.is_vetoed(*id));
        ids.extend(signed.filter(|_| self.installed.follows_network));
        ids
    }

    /// Puts an adaptation back where it was before its veto, and approves nothing. Returns whether it could.
    pub fn undo_veto(&mut self, id: AdaptationId, out: &mut Out) -> bool {
        if !self.undoable().contains(&id) {
            return false;
        }
        let adaptations = self.put_back(id, out);
        let action = match self.installed.entries().iter().flat_map(Entry::ids).any(|own| own == id)
        {
            _ if self.approvals().iter().any(|one| one.adaptation.id() == id) => Action::Waiting,
            true => Action::Adopted,
            false => Action::LeftOut,
        };
        let record = Record::new(action, "the owner undid the veto");
        self.installed.record(Record { adaptations, ..record }, out);
        true
    }

    pub(super) fn put_back(&mut self, id: AdaptationId, out: &mut Out) -> Vec<Adaptation> {
        let at = self.vetoes.removed.iter().position(|one| one.has(id));
        let removed = at.and_then(|at| self.vetoes.removed.remove(at)).or_else(|| {
            let adaptation = self.installed.history.version().entry(id)?.adaptation.clone();
            let left_out = Some(LeftOut::Untested);
            let place = Place { adaptation, version: 0, entry: None, bundle: None, left_out };
            Some(Removed::Adaptation(place.into()))
        });
        let Some(removed) = removed else { return Vec::new() };
        let adaptations = removed.adaptations();
        for adaptation in &adaptations {
            self.installed.overlay.left_out.remove(&adaptation.id());
            self.evolving().own_again(adaptation);
        }
        match removed {
            Removed::Proposal(pending, why) => self.local.hold(pending, why),
            Removed::Adaptation(place) => self.return_to(*place, out),
        }
        self.installed.refresh();
        adaptations
    }

    fn return_to(&mut self, place: Place, out: &mut Out) {
        let (id, installed) = (place.adaptation.id(), &mut self.installed);
        let version = installed.history.version();
        let is_signed = installed.follows_network && version.covers(id);
        if let Some((at, bundle)) = place.bundle.filter(|_| !is_signed) {
            // Evidence is of a bundle as a whole, and must not be offered once for each part.
            let is_its = |other: &&mut Bundle| {
                let is_sibling =
                    |local: &Local| local.entry.adaptation.reason == place.adaptation.reason;
                other.evidence == bundle.evidence && other.locals.iter().any(is_sibling)
            };
            let bundles = &mut installed.overlay.bundles;
            match bundles.iter_mut().find(is_its) {
                Some(rest) => rest.locals.extend(bundle.locals),
                None => bundles.insert(at.min(bundles.len()), bundle),
            }
        }
        if let Some(entry) = place.entry.filter(|_| !installed.follows_network) {
            let mut entries = version.entries.clone();
            entries.push(entry);
            refold(&mut entries, installed.history.newest_first());
            installed.install_next(entries, out);
        }
        // This team's tasks have not seen it beside what has come since.
        let untested = (version.number != place.version).then_some(LeftOut::Untested);
        let why = untested.or(place.left_out).filter(|_| is_signed);
        installed.overlay.left_out.extend(why.map(|why| (id, why)));
    }

    /// Turns the waiting base down. The node stays on its version until the network has another base.
    pub fn veto_base(&mut self, digest: Option<Digest>) {
        self.vetoes.base = digest;
    }

    /// The newest version's base, with why it needs approval, if the owner has turned it down.
    pub fn vetoed_base(&self) -> Option<(Digest, String)> {
        let base = self.link.as_ref()?.unapproved_base(&self.installed);
        base.filter(|(digest, _)| self.vetoes.base == Some(*digest))
    }
}
