//! What a round puts on trial: offers, entries in use that are in doubt, and wider scopes.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::Cohort;
use protocol::{Edit, Entry, Harness, Kind, Scope, TEAM, Wave, overlapping_edits};
use trial::{RULES, Standing, group};

use crate::{Candidate, Record, reason::Reason};

/// The places in a trial for entries in doubt, and for wider scopes. More are grouped by kind.
const DOUBTED: usize = 6;
const WIDER: usize = 4;
const RETRIED: usize = 4;
/// The versions after which a group is tried again. In a crowded harness, any new one will do.
const AGE: u64 = 12;
const FEWEST_PLACES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Its author uses it.
    Firm,
    /// The same, from an author who is at odds with the other teams.
    Disputed,
    /// Its author could not decide on it.
    Tentative,
    /// It is in the version, and stays unless it does harm.
    InUse,
    /// It is in a version that has no room to spare, and stays only if it helps.
    Crowded,
    /// It is tried on the tasks that its scope leaves out.
    Wider,
}

#[derive(Clone, Debug)]
pub(super) struct Factor {
    pub role: Role,
    pub kind: Kind,
    /// In the candidate.
    pub positions: Vec<usize>,
    /// How many authors' offers of one round it amounts to.
    pub size: f64,
    /// Whether it is a mass of small edits, or part of one.
    pub is_bulk: bool,
}

impl Factor {
    /// Whether the current version has it already.
    pub fn is_in_force(&self) -> bool {
        matches!(self.role, Role::InUse | Role::Crowded)
    }

    fn new(role: Role, positions: Vec<usize>, entries: &[Entry], bulk: &BTreeSet<Kind>) -> Self {
        let is_bulk =
            positions.len() > RULES.bulk || bulk.contains(&entries[positions[0]].adaptation.kind());
        let offers: BTreeSet<_> =
            positions.iter().map(|&at| (entries[at].since, entries[at].authors.first())).collect();
        // A narrow claim may be deliberate, so its kind's record does not widen it.
        let size = if role == Role::Wider && !is_bulk { 0.0 } else { offers.len() as f64 };
        Self { role, kind: entries[positions[0]].adaptation.kind(), positions, size, is_bulk }
    }

    pub fn standing(&self) -> Standing {
        match self.role {
            Role::Firm | Role::InUse => Standing::Presumed,
            Role::Tentative if self.size > 0.0 => Standing::Open,
            _ => Standing::Doubted,
        }
    }

    /// Whether an entry's authors keep it, whatever the trial says.
    pub fn spares_authors(&self) -> bool {
        matches!(self.role, Role::Firm | Role::Disputed | Role::InUse)
    }

    /// Whether the trial has a say in what this team gets of it.
    pub fn concerns(&self, team: &str, entries: &[Entry]) -> bool {
        let whole_team = Scope::tag_in(TEAM, [team]);
        self.positions.iter().map(|&at| &entries[at]).any(|entry| match self.role {
            Role::Wider => !entry.authors.contains(team) && !entry.scope.contains(&whole_team),
            _ => {
                entry.scope.reaches(TEAM, team)
                    && !(self.spares_authors() && entry.authors.contains(team))
            }
        })
    }
}

pub(super) struct Agenda<'a> {
    pub candidate: &'a mut Candidate,
    pub record: &'a mut Record,
    /// The number of the current version.
    pub version: u64,
    /// The pairs of rollouts that all teams can pay for.
    pub pairs: usize,
    pub retires: bool,
    pub widens: bool,
}

impl Agenda<'_> {
    pub fn factors(mut self) -> Vec<Factor> {
        let is_live = |at: &usize| !self.candidate.entries[*at].scope.is_nowhere();
        let offered: Vec<_> = self.candidate.added().filter(is_live).collect();
        let (mut groups, bulk) = (Vec::new(), self.bulk_kinds());
        // Without waves, there is no telling one old entry from another.
        if self.pairs > 0 {
            groups = self.due_again();
            // A quiet network spends no rollouts.
            if !offered.is_empty() {
                let taken: BTreeSet<_> =
                    groups.iter().flat_map(|(_, group)| group.clone()).collect();
                groups.extend(self.in_doubt(&taken).into_iter().map(|group| (Role::InUse, group)));
                groups.extend(self.widenable().into_iter().map(|group| (Role::Wider, group)));
            }
        }
        let room = (self.pairs / RULES.pairs_per_factor)
            .max(FEWEST_PLACES + groups.len())
            .min(Wave::MAX_FACTORS);
        groups.extend(self.of_offers(offered, &bulk, room.saturating_sub(groups.len())));
        groups
            .into_iter()
            .map(|(role, positions)| Factor::new(role, positions, &self.candidate.entries, &bulk))
            .collect()
    }

    /// The kinds of which most offered entries came in a proposal with a great many others.
    fn bulk_kinds(&self) -> BTreeSet<Kind> {
        let (mut sizes, mut margins) =
            (BTreeMap::<usize, usize>::new(), BTreeMap::<Kind, i64>::new());
        self.candidate
            .proposals
            .values()
            .for_each(|proposal| *sizes.entry(*proposal).or_default() += 1);
        for (&at, proposal) in &self.candidate.proposals {
            let margin = margins.entry(self.candidate.entries[at].adaptation.kind()).or_default();
            *margin += if sizes[proposal] > RULES.bulk { 1 } else { -1 };
        }
        margins.into_iter().filter(|(_, margin)| *margin > 0).map(|(kind, _)| kind).collect()
    }

    /// Firm offers are grouped until they fit. Of tentative ones, the most promising get a place.
    fn of_offers(
        &mut self,
        offered: Vec<usize>,
        bulk: &BTreeSet<Kind>,
        room: usize,
    ) -> Vec<(Role, Vec<usize>)> {
        let candidate = &*self.candidate;
        let (tentative, firm): (Vec<_>, Vec<_>) =
            offered.into_iter().partition(|at| candidate.tentative.contains(at));
        let proposal = |at: usize| candidate.proposals.get(&at).copied().unwrap_or(usize::MAX);
        let for_firm = room - tentative.len().min(room / 2);
        let firm = group(&candidate.entries, &firm, proposal, bulk, for_firm);
        let room = room.saturating_sub(firm.len());
        let proposals: BTreeSet<_> = tentative
            .iter()
            .map(|&at| (proposal(at), candidate.entries[at].adaptation.kind()))
            .collect();
        let mut hopes =
            group(&candidate.entries, &tentative, proposal, bulk, room.max(proposals.len()));
        hopes.sort_by_key(|group| proposal(group[0]));
        for at in hopes.split_off(room.min(hopes.len())).concat() {
            self.candidate.remove(at, &Reason::NoRoomInTrial);
        }
        let firm = firm.into_iter().map(|group| (Role::Firm, group));
        firm.chain(hopes.into_iter().map(|group| (Role::Tentative, group))).collect()
    }

    /// The entries of the current version that this round has not changed.
    fn untouched(&self) -> impl Iterator<Item = usize> {
        (0..self.candidate.added().start).filter(|&at| !self.candidate.has_reason(at))
    }

    fn by_kind_unless_few(&self, positions: &[usize], few: usize) -> Vec<Vec<usize>> {
        let (entries, bulk) = (&self.candidate.entries, self.bulk_kinds());
        let is_few = positions.len() <= few
            && positions.iter().all(|&at| !bulk.contains(&entries[at].adaptation.kind()));
        group(entries, positions, |at| at, &bulk, if is_few { few } else { 0 })
    }

    fn in_doubt(&self, taken: &BTreeSet<usize>) -> Vec<Vec<usize>> {
        let is_doubted =
            |at: &usize| self.record.doubted.contains(&self.candidate.entries[*at].id());
        let doubted =
            self.untouched().filter(|at| self.retires && !taken.contains(at)).filter(is_doubted);
        self.by_kind_unless_few(&Vec::from_iter(doubted), DOUBTED)
    }

    /// The cohorts that are due to be tried again. The longest untried go first.
    fn due_again(&mut self) -> Vec<(Role, Vec<usize>)> {
        let mut groups: BTreeMap<Cohort, (u64, Vec<usize>)> = BTreeMap::new();
        for at in self.untouched() {
            let entry = &self.candidate.entries[at];
            let (kind, author) =
                (entry.adaptation.kind(), entry.authors.first().map_or("", String::as_str));
            let name = Cohort { kind, author: author.into(), since: entry.since };
            let tried =
                self.record.retried.get(&name).copied().unwrap_or(entry.since.saturating_sub(1));
            groups.entry(name).or_insert((tried, Vec::new())).1.push(at);
        }
        self.record.retried.retain(|name, _| groups.contains_key(name));
        let (age, role) =
            if self.candidate.crowded { (1, Role::Crowded) } else { (AGE, Role::InUse) };
        let mut due: Vec<_> =
            groups.into_iter().filter(|(_, (tried, _))| tried + age <= self.version).collect();
        due.sort_by_key(|(_, (tried, _))| *tried);
        due.truncate(if self.retires { RETRIED } else { 0 });
        self.record.retried.extend(due.iter().map(|(name, _)| (name.clone(), self.version)));
        due.into_iter().map(|(_, (_, positions))| (role, positions)).collect()
    }

    /// The entries that an author's claim or an earlier trial has kept from some tasks.
    fn widenable(&self) -> Vec<Vec<usize>> {
        let entries = &self.candidate.entries;
        let only_adds = |entry: &Entry| {
            entry.adaptation.edits().iter().all(|edit| matches!(edit, Edit::AddBlock { .. }))
        };
        let changing: Vec<_> = entries.iter().filter(|entry| !only_adds(entry)).collect();
        // A scope that settles a conflict must stay as it is.
        let has_rival = |entry: &Entry| {
            let clashes = |other: &Entry| {
                other.id() != entry.id()
                    && overlapping_edits(&entry.adaptation, &other.adaptation, &Harness::default())
                        .is_some()
            };
            if only_adds(entry) {
                changing.iter().copied().any(clashes)
            } else {
                entries.iter().any(clashes)
            }
        };
        let is_open = |at: &usize| {
            let entry = &entries[*at];
            self.widens
                && !entry.scope.is_global()
                && !entry.scope.is_nowhere()
                && !self.candidate.has_reason(*at)
                && !self.candidate.tentative.contains(at)
                && self.record.lead_of(entry.adaptation.kind()) > -RULES.harm
                && entry.authors.iter().any(|author| !self.record.is_at_odds(author))
                && !has_rival(entry)
        };
        self.by_kind_unless_few(&Vec::from_iter((0..entries.len()).filter(is_open)), WIDER)
    }
}
