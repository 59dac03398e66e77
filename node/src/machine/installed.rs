//! What a node has installed: its versions, the overlay on the latest, and the harness that results.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use protocol::{AdaptationId, Digest, Entry, Harness, SteadyClock, Time};

use super::{History, Local, Out, Overlay, Record, Sharing, Variant, pending::Pending};

pub(crate) struct Installed {
    pub history: History,
    pub overlay: Overlay,
    /// What the owner or the network has taken out. Only the owner brings it back.
    pub disowned: BTreeSet<AdaptationId>,
    /// Whether the installed version is a network's. Otherwise this node numbers its own.
    pub follows_network: bool,
    /// The installed version under the overlay, as of the last [`Self::refresh`].
    pub current: Arc<Variant>,
    /// That with the proposal at hand, so that it is not resolved again after every job.
    proposed: Mutex<Option<(Digest, Arc<Variant>)>>,
    /// The time of the event at hand, on a clock that is never set back.
    pub now: Time,
    pub clock: SteadyClock,
}

impl Installed {
    pub fn new(
        history: History,
        overlay: Overlay,
        disowned: BTreeSet<AdaptationId>,
        follows_network: bool,
    ) -> Self {
        let current = Arc::new(Variant::new(history.base(), Vec::new(), Arc::default()));
        let (proposed, now, clock) = Default::default();
        let mut installed =
            Self { history, overlay, disowned, follows_network, current, proposed, now, clock };
        installed.refresh();
        installed
    }

    /// The entries in effect: the installed version's, less those left out, plus the local ones.
    pub fn entries(&self) -> &[Entry] {
        &self.current.entries
    }

    /// Other entries, under the approvals that the owner has given.
    pub fn variant(&self, base: Arc<Harness>, entries: Vec<Entry>) -> Variant {
        Variant::new(base, entries, self.overlay.approved.clone())
    }

    /// Works out `current` again, after a change of the version or the overlay.
    pub fn refresh(&mut self) {
        let version = self.history.version();
        let entries = self
            .overlay
            .lay_over(version.entries.clone(), version.number, |_| self.follows_network);
        self.current = Arc::new(self.variant(self.history.base(), entries));
        self.proposed = Mutex::default();
    }

    /// For a node that numbers its own versions: the next one has these entries, on the same base,
    /// with what is superseded folded away. What the overlay says of those is then said of their fold.
    pub fn install_next(&mut self, entries: Vec<Entry>, out: &mut Out) {
        let (version, base) = (self.history.version(), self.history.base());
        let mut next = version.next(version.base, entries);
        for (entry, replaced) in protocol::fold(&base, &mut next.entries) {
            let is_replaced = |local: &Local| replaced.contains(&local.entry.id());
            let is_private =
                |local: &&Local| is_replaced(local) && matches!(local.sharing, Sharing::Private(_));
            let private = self.overlay.locals().find(is_private).map(|local| local.sharing.clone());
            let sharing = private.unwrap_or(Sharing::Ready { approved: false });
            // In the place of the first, since a bundle is offered only after those that it builds on.
            let mut bundles = self.overlay.bundles.iter_mut();
            if let Some(first) = bundles.find(|bundle| bundle.locals.iter().any(is_replaced)) {
                first.locals.push(Local { entry, sharing });
            }
            self.overlay.retain_locals(|local| !is_replaced(local));
        }
        self.history.install(Arc::new(next), base, out);
    }

    /// Takes the time of an event, as the member's own clock has it.
    pub fn set_time(&mut self, now: Time) {
        self.now = self.clock.read(now);
    }

    /// The same again, for what a person reads and for budgets by the day.
    pub fn date(&self) -> Time {
        self.clock.date(self.now)
    }

    /// Adds a line to the journal.
    pub fn record(&mut self, record: Record, out: &mut Out) {
        self.history.write(self.date(), record, out);
    }

    /// The current entries with those of proposals, in the order that they would have once adopted.
    pub fn with_proposals(&self, proposals: &[&Pending]) -> Variant {
        let since = self.history.version().number + 1;
        let mut entries = self.entries().to_vec();
        let locals = proposals.iter().flat_map(|pending| &pending.locals);
        entries.extend(locals.map(|local| Entry { since, ..local.entry.clone() }));
        Entry::sort(&mut entries);
        self.current.with(entries)
    }

    pub fn with_proposal(&self, pending: &Pending) -> Arc<Variant> {
        let (key, mut last) = (pending.key(), crate::lock(&self.proposed));
        if let Some((_, variant)) = last.as_ref().filter(|(known, _)| *known == key) {
            return variant.clone();
        }
        last.insert((key, Arc::new(self.with_proposals(&[pending])))).1.clone()
    }
}
