//! Installing a new version.
//!
//! No other team's entry is used before this team's hidden tasks have seen it. What cannot be
//! tested yet, or does harm, is left out, and the overlay records that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{AdaptationId, Digest, Entry, Harness, Hasher, Manifest, TEAM, Version};

use super::{
    Action, LeftOut, Node, Out, Overlay, Record, Sharing,
    answer::harnesses_digest,
    lab::Halt,
    variant::{Variant, executable_change},
};

/// An acknowledged offer that has no outcome after this many rounds was lost with a backup.
const OUTCOME_WITHIN: u64 = 8;
const MAX_DISOWNED: usize = 10_000;
const NO_ROOM: &str = "beside the edits that stay on this node, it would pass `max_bytes`";

type Ids = BTreeSet<AdaptationId>;

impl Node {
    /// Why the newest version's base waits for the owner. The first base comes with joining.
    pub fn unapproved_base(&self) -> Option<(Digest, String)> {
        let replica = self.replica().filter(|_| self.follows_network())?;
        let digest = replica.version()?.base;
        if digest == self.history.version().base || Some(digest) == self.state.overlay.approved_base
        {
            return None;
        }
        executable_change(&self.history.base(), replica.base()?).map(|reason| (digest, reason))
    }

    /// The newest version and its base, if anything may be run with them.
    pub(super) fn trusted_version(&self) -> Option<(Arc<Version>, Arc<Harness>)> {
        let replica = self
            .replica()
            .filter(|replica| replica.fork().is_none() && self.unapproved_base().is_none())?;
        Some((replica.version()?.shared(), replica.base()?.shared()))
    }

    pub(super) fn install(&mut self, out: &mut Out) -> Result<(), Halt> {
        let (Some(link), Some(member)) = (&self.link, self.membership()) else { return Ok(()) };
        let (replica, installed) = (&link.replica, self.history.version());
        let Some(newest) = replica.version().filter(|_| replica.fork().is_none()) else {
            return Ok(());
        };
        let last =
            replica.summaries().next_back().filter(|summary| summary.version <= newest.number);
        let round = last.map_or(member.settled, |summary| summary.round.max(member.settled));
        let first = member.installed.is_none();
        // With offers out, a version is of use only together with what became of them.
        let explained = last.is_some_and(|summary| summary.version == newest.number)
            || replica
                .call()
                .is_some_and(|call| call.version == newest.number && call.round <= round + 1)
            || self
                .state
                .overlay
                .locals()
                .all(|local| !matches!(local.sharing, Sharing::Offered { .. }));
        let allowed = first || self.state.overlay.pin.is_none_or(|pin| newest.number <= pin);
        let is_new = first || newest.number > installed.number;
        if is_new && !explained && !self.is_aggregator_away() {
            return Ok(());
        }
        let target = self.trusted_version().filter(|_| is_new && allowed);
        let untested = self.state.overlay.left_out.values().any(|why| *why == LeftOut::Untested);
        if target.is_none()
            && round == member.settled
            && !(untested && link.check_failed != Some((round, self.lab.limit)))
        {
            return Ok(());
        }
        let moves = target.is_some();
        let (version, base) = target.unwrap_or((installed, self.history.base()));
        let mut overlay = self.next_overlay(&version, first);
        let (overflow, no_room) =
            (self.overflow(&version, &base, &overlay), LeftOut::Harmful(NO_ROOM.into()));
        overlay.left_out.extend(overflow.iter().map(|id| (*id, no_room.clone())));
        let left_out = self.check(&version, base.clone(), &overlay, round)?;

        self.state.overlay = overlay;
        self.remember_removals();
        if moves {
            tracing::info!(version = version.number, hash = version.hash().short(), "installed");
            self.history.follow(version.clone(), base, first, out);
            let text =
                format!("version {} with {} adaptations", version.number, version.entries.len());
            self.history.write(self.now, Record::new(Action::Installed, text), out);
            self.state.barren = Default::default();
        }
        self.leave_out(&version, Some((overflow, no_room)), out);
        self.leave_out(&version, left_out, out);
        if let (Some(member), Some(link)) = (&mut self.state.membership, &mut self.link) {
            member.installed =
                member.installed.filter(|_| !moves).or(Some((version.id(), self.now)));
            member.settled = round;
            link.check_failed = Some((round, self.lab.limit));
            link.replica.settle(round, out);
        }
        self.changed = true;
        self.lab.tidy();
        self.refresh();
        Ok(())
    }

    /// Keeps the evolver from proposing again, round after round, what the network has taken out.
    fn remember_removals(&mut self) {
        let (Some(link), Some(member)) = (&self.link, &self.state.membership) else { return };
        let outcomes = link
            .replica
            .summaries()
            .filter(|summary| summary.round > member.settled)
            .flat_map(|summary| &summary.outcomes);
        let removed = outcomes.filter(|outcome| {
            outcome.scope.is_nowhere()
                && outcome.fate != protocol::Fate::Unproven
                && outcome.authors.contains(&member.team)
        });
        let room = MAX_DISOWNED.saturating_sub(self.state.disowned.len());
        self.state.disowned.extend(removed.map(|outcome| outcome.id).take(room));
    }

    /// The overlay without what `version` has decided, and with the untested entries back in.
    fn next_overlay(&self, version: &Version, first: bool) -> Overlay {
        let mut overlay = self.state.overlay.clone();
        let Some(link) = &self.link else { return overlay };
        if first {
            // What the node adopted while it worked alone becomes its first offer.
            let own = self.history.version();
            overlay.retain_locals(|local| own.entry(local.entry.id()).is_some());
        }
        let summaries =
            link.replica.summaries().filter(|summary| summary.version <= version.number);
        let decided: BTreeSet<_> = summaries.flat_map(|summary| &summary.offers).collect();
        let is_overdue = |round: &u64| link.replica.last_round() > round + OUTCOME_WITHIN;
        let is_current =
            link.replica.version().is_some_and(|newest| newest.number == version.number);
        overlay.retain_locals(|local| match &local.sharing {
            Sharing::Offered { offer, .. } => !decided.contains(offer),
            Sharing::Borrowed { offer, round } => {
                !(decided.contains(offer) || is_current && is_overdue(round))
            }
            _ => true,
        });
        for local in overlay.locals_mut().filter(|_| is_current && link.outbox.is_empty()) {
            if matches!(&local.sharing, Sharing::Offered { round, .. } if is_overdue(round)) {
                local.sharing = Sharing::Ready { approved: true };
            }
        }
        overlay.left_out.retain(|id, why| match why {
            LeftOut::Vetoed => true,
            LeftOut::Harmful(_) => version.entry(*id).is_some(),
            LeftOut::Untested => false,
        });
        overlay
    }

    /// The new entries that do not fit. The aggregator cannot count edits that it has not seen.
    fn overflow(&self, version: &Version, base: &Arc<Harness>, overlay: &Overlay) -> Ids {
        let mut overflow = Ids::new();
        if overlay.locals().next().is_none() {
            return overflow;
        }
        let manifest = Manifest::of(base).unwrap_or_default();
        let size = |variant: &Variant| {
            manifest.learnable_size(&variant.resolve(&self.settings.tags).harness)
        };
        let limit = manifest.max_bytes.max(size(&self.current));
        let entries = overlay.lay_over(version.entries.clone(), version.number, |_| true);
        let after = self.variant(base.clone(), entries);
        let in_use: Ids = self.entries().iter().map(Entry::id).collect();
        let news = after.entries.iter().rev().filter(|entry| {
            entry.scope.reaches(TEAM, self.team()) && !in_use.contains(&entry.id())
        });
        for entry in news {
            if size(&after.without(&overflow)) <= limit {
                break;
            }
            overflow.insert(entry.id());
        }
        overflow
    }

    /// The entries of a version that this team must not use.
    fn check(
        &mut self,
        version: &Version,
        base: Arc<Harness>,
        overlay: &Overlay,
        round: u64,
    ) -> Result<Option<(Ids, LeftOut)>, Halt> {
        let after =
            self.variant(base, overlay.lay_over(version.entries.clone(), version.number, |_| true));
        let deciders = self.deciders();
        if !self.settings.self_check
            || deciders.is_empty()
            || self.state.tried.contains(&harnesses_digest(&after, &deciders))
        {
            return Ok(None);
        }
        let in_use: BTreeMap<_, _> =
            self.entries().iter().map(|entry| (entry.id(), &entry.scope)).collect();
        let is_news = |entry: &&Entry| {
            let reaches_more = |old: &&protocol::Scope| {
                deciders
                    .iter()
                    .any(|c| entry.scope.matches(&c.task.tags) && !old.matches(&c.task.tags))
            };
            entry.scope.reaches(TEAM, self.team())
                && in_use
                    .get(&entry.id())
                    .is_none_or(|old| **old != entry.scope && reaches_more(old))
        };
        let mut suspects: Ids = after.entries.iter().filter(is_news).map(Entry::id).collect();
        if self.is_known_noisy() && !self.settings.no_regressions {
            // The trial's waves have said more about these than one more comparison could.
            suspects.retain(|id| !self.waves.has_tested(id));
        }
        let name = Hasher::new("install").number(round).finish();
        match self.screen(&after, &suspects, name, false) {
            Err(Halt::Need(work)) => Err(Halt::Need(work)),
            Err(halt) => {
                if let Halt::Failed(problem) = halt {
                    self.troubled(problem);
                }
                Ok(Some((suspects, LeftOut::Untested)))
            }
            Ok(screening) => {
                let harm = format!("here it {} hidden tasks", screening.whole);
                Ok(Some((screening.harmful, LeftOut::Harmful(harm))))
            }
        }
    }

    fn leave_out(&mut self, version: &Version, left_out: Option<(Ids, LeftOut)>, out: &mut Out) {
        let Some((ids, why)) = left_out.filter(|(ids, _)| !ids.is_empty()) else { return };
        let text = match &why {
            LeftOut::Harmful(harm) => format!("with it the version does harm: {harm}"),
            _ => {
                "it could not be tested within the budget, and is tried again next round".to_owned()
            }
        };
        tracing::warn!(adaptations = ids.len(), "left out: {text}");
        let adaptations =
            ids.iter().filter_map(|id| version.entry(*id)).map(|entry| entry.adaptation.clone());
        self.history.write(
            self.now,
            Record { adaptations: adaptations.collect(), ..Record::new(Action::LeftOut, text) },
            out,
        );
        self.state.overlay.left_out.extend(ids.into_iter().map(|id| (id, why.clone())));
    }
}
