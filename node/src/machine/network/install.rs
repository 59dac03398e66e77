//! Installing a new version.
//!
//! No other team's entry is used before this team's hidden tasks have seen it. What cannot be
//! tested yet, or does harm, is left out, and the overlay records that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use protocol::{AdaptationId, Digest, Entry, Harness, Hasher, Manifest, TEAM, Version};

use super::{Link, Serving, answer::harnesses_digest};
use crate::{
    machine::{
        Action, LeftOut, Out, Overlay, Record, Sharing, Variant, executable_change,
        installed::Installed, measure::Halt,
    },
    words::count,
};

/// An acknowledged offer that has no outcome after this many rounds was lost with a backup.
const OUTCOME_WITHIN: u64 = 8;
const MAX_DISOWNED: usize = 10_000;
const NO_ROOM: &str =
    "with this team's unshared edits, it would make the harness larger than `max_bytes` allows";

type Ids = BTreeSet<AdaptationId>;

impl Link {
    /// Why the newest version's base waits for the owner. The first base comes with joining.
    pub fn unapproved_base(&self, installed: &Installed) -> Option<(Digest, String)> {
        let digest = self.replica.version().filter(|_| installed.follows_network)?.base;
        if digest == installed.history.version().base
            || Some(digest) == installed.overlay.approved_base
        {
            return None;
        }
        executable_change(&installed.history.base(), self.replica.base()?).map(|why| (digest, why))
    }

    /// The newest version and its base, if anything may be run with them.
    pub(super) fn trusted_version(
        &self,
        installed: &Installed,
    ) -> Option<(Arc<Version>, Arc<Harness>)> {
        if self.replica.fork().is_some() || self.unapproved_base(installed).is_some() {
            return None;
        }
        Some((self.replica.version()?.shared(), self.replica.base()?.shared()))
    }
}

impl Serving<'_> {
    pub(super) fn install(&mut self, out: &mut Out) -> Result<(), Halt> {
        let (link, member) = (&*self.link, &self.link.member);
        let (replica, installed) = (&link.replica, self.installed.history.version());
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
                .installed
                .overlay
                .locals()
                .all(|local| !matches!(local.sharing, Sharing::Offered { .. }));
        let allowed = first || self.installed.overlay.pin.is_none_or(|pin| newest.number <= pin);
        let is_new = first || newest.number > installed.number;
        if is_new && !explained && !self.is_aggregator_away() {
            return Ok(());
        }
        let target = self.link.trusted_version(self.installed).filter(|_| is_new && allowed);
        let untested =
            self.installed.overlay.left_out.values().any(|why| *why == LeftOut::Untested);
        if target.is_none()
            && round == member.settled
            && !(untested && link.check_failed != Some((round, self.measurer.results.limit)))
        {
            return Ok(());
        }
        let moves = target.is_some();
        let (version, base) = target.unwrap_or((installed, self.installed.history.base()));
        let mut overlay = self.next_overlay(&version, first);
        let (overflow, no_room) =
            (self.overflow(&version, &base, &overlay), LeftOut::Harmful(NO_ROOM.into()));
        overlay.left_out.extend(overflow.iter().map(|id| (*id, no_room.clone())));
        let left_out = self.check(&version, base.clone(), &overlay, round)?;

        self.installed.overlay = overlay;
        self.remember_removals();
        if moves {
            tracing::info!(
                version = version.number,
                hash = version.hash().short(),
                "installed what the network has released"
            );
            self.installed.history.follow(version.clone(), base, first, out);
            let text = match version.entries.len() {
                0 => format!("the network's version {}, which is the base alone", version.number),
                all => format!(
                    "the network's version {}, with {}",
                    version.number,
                    count(all, "adaptation")
                ),
            };
            self.installed.record(Record::new(Action::Installed, text), out);
            self.local.note_new_version();
        }
        self.leave_out(&version, Some((overflow, no_room)), out);
        self.leave_out(&version, left_out, out);
        let member = &mut self.link.member;
        member.installed =
            member.installed.filter(|_| !moves).or(Some((version.id(), self.installed.date())));
        (member.settled, self.installed.follows_network) = (round, true);
        self.link.replica.settle(round, out);
        self.link.check_failed = Some((round, self.measurer.results.limit));
        self.link.changed = true;
        self.measurer.results.tidy();
        self.installed.refresh();
        Ok(())
    }

    /// Keeps the evolver from proposing again, round after round, what the network has taken out.
    fn remember_removals(&mut self) {
        let (link, member) = (&*self.link, &self.link.member);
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
        let room = MAX_DISOWNED.saturating_sub(self.installed.disowned.len());
        self.installed.disowned.extend(removed.map(|outcome| outcome.id).take(room));
    }

    /// The overlay without what `version` has decided, and with the untested entries back in.
    fn next_overlay(&self, version: &Version, first: bool) -> Overlay {
        let mut overlay = self.installed.overlay.clone();
        let link = &*self.link;
        if first {
            // What the node adopted while it worked alone becomes its first offer.
            let own = self.installed.history.version();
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
        let is_installed =
            |entry: &Entry| self.installed.history.version().entry(entry.id()).is_some();
        // What this team goes without, it goes without in a fold too.
        for entry in &version.entries {
            let mut folded =
                entry.adaptation.stands_for().filter_map(|id| overlay.left_out.get(&id));
            let why = folded.find(|why| **why != LeftOut::Untested).cloned();
            overlay
                .left_out
                .extend(why.filter(|_| !is_installed(entry)).map(|why| (entry.id(), why)));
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
        let limit = manifest.max_bytes.max(size(&self.installed.current));
        let entries = overlay.lay_over(version.entries.clone(), version.number, |_| true);
        let after = self.installed.variant(base.clone(), entries);
        let in_use: Ids = self.installed.entries().iter().map(Entry::id).collect();
        let news = after.entries.iter().rev().filter(|entry| {
            entry.scope.reaches(TEAM, self.settings.team()) && !in_use.contains(&entry.id())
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
        let after = self
            .installed
            .variant(base, overlay.lay_over(version.entries.clone(), version.number, |_| true));
        let deciders = self.measurer.deciders();
        if !self.settings.self_check
            || deciders.is_empty()
            || self.link.state.tried.contains(&harnesses_digest(&after, &deciders))
        {
            return Ok(None);
        }
        let in_use: BTreeMap<_, _> =
            self.installed.entries().iter().map(|entry| (entry.id(), &entry.scope)).collect();
        let is_news = |entry: &&Entry| {
            let reaches_more = |old: &&protocol::Scope| {
                deciders
                    .iter()
                    .any(|c| entry.scope.matches(&c.task.tags) && !old.matches(&c.task.tags))
            };
            entry.scope.reaches(TEAM, self.settings.team())
                && in_use
                    .get(&entry.id())
                    .is_none_or(|old| **old != entry.scope && reaches_more(old))
        };
        let mut suspects: Ids = after.entries.iter().filter(is_news).map(Entry::id).collect();
        if self.measurer.is_known_noisy() && !self.settings.no_regressions {
            // The trial's waves have said more about these than one more comparison could.
            suspects.retain(|id| !self.link.waves.has_tested(id));
        }
        let name = Hasher::new("install").number(round).finish();
        match self.measurer.screen(&self.installed.current, &after, &suspects, name, false) {
            Err(Halt::Need(work)) => Err(Halt::Need(work)),
            Err(halt) => {
                if let Halt::Failed(problem) = halt {
                    self.link.troubled(problem);
                }
                Ok(Some((suspects, LeftOut::Untested)))
            }
            Ok(screening) => {
                let harm = format!(
                    "against what this team had, the version {}",
                    screening.whole.of("hidden task")
                );
                Ok(Some((screening.harmful, LeftOut::Harmful(harm))))
            }
        }
    }

    fn leave_out(&mut self, version: &Version, left_out: Option<(Ids, LeftOut)>, out: &mut Out) {
        let Some((ids, why)) = left_out.filter(|(ids, _)| !ids.is_empty()) else { return };
        let text = match &why {
            LeftOut::Harmful(harm) => format!("it does harm here: {harm}"),
            _ => {
                "it could not be tested within the budget, and is tried again next round".to_owned()
            }
        };
        tracing::warn!(
            adaptations = ids.len(),
            "left part of the version out, because {text}; see `evolvenet review`"
        );
        let adaptations =
            ids.iter().filter_map(|id| version.entry(*id)).map(|entry| entry.adaptation.clone());
        self.installed.record(
            Record { adaptations: adaptations.collect(), ..Record::new(Action::LeftOut, text) },
            out,
        );
        self.installed.overlay.left_out.extend(ids.into_iter().map(|id| (id, why.clone())));
    }
}
