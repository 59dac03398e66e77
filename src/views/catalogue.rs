//! All that one member knows, from which every view is taken.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use aggregator::Aggregator;
use harness::diff;
use node::{Approval, LeftOut, Node, Permission, Record, Sharing, Variant, work::RunLog};
use protocol::{
    Adaptation, AdaptationId, Edit, Entry, Evidence, Harness, Replica, Scope, Summary, TEAM, Tags,
    Verified, Version, apply,
};

use super::estimates::Measurements;
use crate::{
    error::{Refusal, Result},
    text::{one_line, some_of},
};

/// A node in a network keeps no more versions than this.
const VERSIONS_READ: usize = 8;

type WithBase = (Arc<Version>, Arc<Harness>);

pub struct Catalogue<'a> {
    pub version: Arc<Version>,
    pub base: Arc<Harness>,
    /// The version's entries under a node's overlay.
    pub entries: Vec<Entry>,
    /// More adaptations that can be named: those that wait, are on trial, or were in a version.
    pub others: Vec<Adaptation>,
    /// A node's. An aggregator has none, and sees what all teams have.
    pub tags: Tags,
    pub records: Vec<Record>,
    pub summaries: Vec<Arc<Summary>>,
    pub numbered: Box<dyn Fn(u64) -> Option<WithBase> + 'a>,
    pub runs: Option<RunLog>,
    pub estimates: Measurements,
    pub replica: Option<&'a Replica>,
    pub left_out: BTreeMap<AdaptationId, LeftOut>,
    /// Where a node's own adaptations are on their way to the network.
    pub sharing: BTreeMap<AdaptationId, Sharing>,
    /// What a node's owner has taken out, and can put back.
    pub undoable: BTreeSet<AdaptationId>,
    pub approvals: Vec<Approval>,
    /// What a node's owner has approved to be run.
    pub approved: Option<Arc<BTreeSet<AdaptationId>>>,
    /// What is in a trial, or queued for one.
    pub on_trial: BTreeSet<AdaptationId>,
    /// What the operator has reverted.
    pub withdrawn: BTreeSet<AdaptationId>,
    /// The release that waits for the operator.
    pub release: Option<(&'a Version, &'a Summary)>,
    /// Whether a queued change discards that release.
    pub is_release_outdated: bool,
}

/// The entries that the open round's trial adds.
fn in_open_round(replica: &Replica) -> impl Iterator<Item = &Entry> {
    let call = replica.call().filter(|call| call.round > replica.last_round());
    call.and_then(|call| call.ask.candidate()).into_iter().flat_map(|trial| &trial.added)
}

impl<'a> Catalogue<'a> {
    fn new(
        version: Arc<Version>,
        base: Arc<Harness>,
        entries: Vec<Entry>,
        replica: Option<&'a Replica>,
    ) -> Self {
        Self {
            version,
            base,
            entries,
            others: Vec::new(),
            tags: Tags::new(),
            records: Vec::new(),
            summaries: replica
                .into_iter()
                .flat_map(Replica::summaries)
                .map(Verified::shared)
                .collect(),
            numbered: Box::new(|_| None),
            runs: None,
            estimates: Measurements::default(),
            replica,
            left_out: BTreeMap::new(),
            sharing: BTreeMap::new(),
            undoable: BTreeSet::new(),
            approvals: Vec::new(),
            approved: None,
            on_trial: BTreeSet::new(),
            withdrawn: BTreeSet::new(),
            release: None,
            is_release_outdated: false,
        }
    }

    /// `state` is the node's state folder.
    pub fn of_node(node: &'a Node, state: &Path) -> Self {
        let (history, approvals, mut tags) =
            (node.history(), node.approvals(), node.tags().clone());
        tags.entry(TEAM.into()).or_insert_with(|| node.team().into());
        // A node that works alone has all its adaptations in its journal.
        let earlier = (0..history.version().number).rev().take(if node.follows_network() {
            VERSIONS_READ
        } else {
            0
        });
        let earlier = earlier.filter_map(|number| history.numbered(number));
        let older = earlier.flat_map(|(old, _)| old.entries.clone()).map(|entry| entry.adaptation);
        let own =
            node.on_trial().into_iter().map(|(adaptation, _)| adaptation).chain(node.untried());
        let on_trial: Vec<_> = own
            .chain(
                node.replica()
                    .into_iter()
                    .flat_map(in_open_round)
                    .map(|entry| entry.adaptation.clone()),
            )
            .collect();
        Self {
            on_trial: on_trial.iter().map(Adaptation::id).collect(),
            others: approvals
                .iter()
                .map(|one| one.adaptation.clone())
                .chain(on_trial)
                .chain(older)
                .collect(),
            approvals,
            tags,
            records: history.records().collect(),
            numbered: Box::new(|number| history.numbered(number)),
            runs: RunLog::on_disk(state, false).ok(),
            estimates: Measurements::of_node(node),
            left_out: node.overlay().left_out.clone(),
            sharing: node
                .overlay()
                .locals()
                .map(|local| (local.entry.id(), local.sharing.clone()))
                .collect(),
            undoable: node.undoable(),
            withdrawn: node
                .withdrawn()
                .filter(|list| list.version <= history.version().number)
                .map(|list| list.adaptations.clone())
                .unwrap_or_default(),
            approved: Some(node.overlay().approved.clone()),
            ..Self::new(history.version(), history.base(), node.entries().to_vec(), node.replica())
        }
    }

    pub fn of_aggregator(aggregator: &'a Aggregator) -> Self {
        let (replica, version, release) =
            (aggregator.replica(), aggregator.version(), aggregator.waiting_release());
        let older = (0..version.number).rev().map_while(|number| aggregator.archived(number));
        let next = release.map(|(next, _)| next).or(aggregator.vetoed_release());
        let next = next.into_iter().flat_map(|next| next.entries.clone());
        let versions = next.chain(older.flat_map(|(old, _)| old.entries.clone()));
        let on_trial: Vec<_> = aggregator
            .undecided()
            .cloned()
            .chain(in_open_round(replica).map(|entry| entry.adaptation.clone()))
            .collect();
        let base = replica.base().map(Verified::shared).unwrap_or_default();
        Self {
            on_trial: on_trial.iter().map(Adaptation::id).collect(),
            others: versions
                .map(|entry| entry.adaptation)
                .chain(aggregator.settled_in_git().cloned())
                .chain(on_trial)
                .collect(),
            numbered: Box::new(|number| aggregator.archived(number)),
            estimates: Measurements::of_network(replica, aggregator.waiting_estimates()),
            withdrawn: aggregator.withdrawn().clone(),
            release,
            is_release_outdated: aggregator.is_release_outdated(),
            ..Self::new(version.clone(), base, version.entries.clone(), Some(replica))
        }
    }

    pub fn of_simulation(outcome: &sim::Outcome) -> Self {
        let version = Version::first(outcome.base.digest()).into();
        let mut view = Self::new(version, outcome.base.clone(), outcome.entries.clone(), None);
        view.summaries.clone_from(&outcome.summaries);
        view.estimates.add_rounds(outcome.estimates.iter().map(|round| &**round), 0);
        view
    }
}

/// The change in score for each task.
pub fn mean_change(counts: protocol::Counts) -> f64 {
    counts.score as f64 / protocol::Counts::ONE as f64 / f64::from(counts.tasks.max(1))
}

pub enum Named {
    Adaptation(AdaptationId),
    Version(u64),
}

pub fn headline(adaptation: &Adaptation) -> String {
    format!("{}  {} in {}", adaptation.id().short(), adaptation.kind(), adaptation.files())
}

/// A scope in words.
pub fn tasks_in(scope: &Scope) -> String {
    let named = BTreeSet::from_iter(scope.values().map(|(_, team)| team));
    let teams = some_of(&Vec::from_iter(&named), 12);
    one_line(match scope.keys().all(|key| key == TEAM) {
        _ if scope.is_global() => "all tasks".into(),
        _ if scope.is_nowhere() => "no task".into(),
        true if named.iter().all(|team| scope.reaches(TEAM, team)) => {
            format!("the tasks of {teams}")
        }
        true => format!("the tasks of every team but {teams}"),
        false => format!("tasks with `{scope}`"),
    })
}

pub fn evidence_text(evidence: &Evidence) -> String {
    let slices =
        evidence.slices.iter().filter(|slice| !slice.tags.is_empty() && evidence.slices.len() > 1);
    let slices = slices.map(|slice| {
        format!(
            "\n    {}: {}",
            some_of(
                &slice.tags.iter().map(|(k, v)| one_line(format!("{k}={v}"))).collect::<Vec<_>>(),
                8
            ),
            slice.counts
        )
    });
    format!("{}{}", evidence.total(), String::from_iter(slices))
}

/// Edits as a diff, for one that cannot be applied here.
pub fn bare_diff(adaptation: &Adaptation) -> String {
    let lines = |sign: char, text: &str| {
        text.lines().map(|line| format!("{sign}{line}\n")).collect::<String>()
    };
    let of = |edit: &Edit| {
        let sign = if matches!(edit, Edit::AddBlock { .. }) { ' ' } else { '-' };
        let deleted = if matches!(edit, Edit::DeleteFile { .. }) { " (deleted)" } else { "" };
        format!(
            "+++ b/{}{deleted}\n{}{}",
            edit.path(),
            lines(sign, edit.anchor().unwrap_or_default()),
            lines('+', &edit.added())
        )
    };
    adaptation.edits().iter().map(of).collect()
}

impl Catalogue<'_> {
    /// A node's.
    pub fn team(&self) -> Option<&str> {
        self.tags.get(TEAM).map(String::as_str)
    }

    /// Every team that is known here: a network's roster, or whoever is named in a simulation.
    pub fn teams(&self) -> BTreeSet<&str> {
        let mut teams = BTreeSet::from_iter(self.team());
        match self.replica.and_then(Replica::roster) {
            Some(roster) => {
                teams.extend(roster.members.values().map(|member| member.team.as_str()))
            }
            None if teams.is_empty() => {
                let findings =
                    self.rounds().flat_map(|round| round.claims.iter().chain(&round.findings));
                let measured = self.estimates.all().flat_map(|(_, measured)| measured.teams.keys());
                let authors = self.entries.iter().flat_map(|entry| entry.authors.iter());
                teams.extend(
                    findings
                        .map(|one| &one.team)
                        .chain(measured)
                        .chain(authors)
                        .map(String::as_str),
                );
            }
            None => {}
        }
        teams
    }

    /// Those but a node's own.
    pub fn other_teams(&self) -> BTreeSet<&str> {
        self.teams().into_iter().filter(|team| self.team() != Some(team)).collect()
    }

    /// Who wrote each adaptation, as far as that is known here.
    pub fn authors(&self) -> BTreeMap<AdaptationId, Arc<BTreeSet<String>>> {
        let mut authors = BTreeMap::new();
        if let Some(team) = self.team() {
            let own = Arc::new(BTreeSet::from([team.to_owned()]));
            let written =
                self.records.iter().flat_map(|record| &record.adaptations).map(Adaptation::id);
            authors
                .extend(written.chain(self.on_trial.iter().copied()).map(|id| (id, own.clone())));
        }
        let outcomes = self.rounds().flat_map(|summary| &summary.outcomes);
        authors.extend(outcomes.map(|outcome| (outcome.id, outcome.authors.clone())));
        let on_trial = self.replica.into_iter().flat_map(in_open_round);
        let entries = on_trial.chain(&self.version.entries).chain(&self.entries);
        authors.extend(entries.map(|entry| (entry.id(), entry.authors.clone())));
        authors
    }

    /// The adaptations that could run something: those that wait, and those of a network's versions.
    pub fn executable(&self) -> BTreeSet<AdaptationId> {
        let waiting = self.approvals.iter().filter(|one| one.to == Permission::Run);
        let (mut found, mut seen) =
            (BTreeSet::from_iter(waiting.map(|one| one.adaptation.id())), BTreeSet::new());
        let mut add = |version: &Version, base: &Arc<Harness>| {
            let before = seen.len();
            seen.extend(version.entries.iter().map(Entry::id));
            if seen.len() > before {
                let for_all = |entry: &Entry| Entry { scope: Scope::global(), ..entry.clone() };
                let entries = version.entries.iter().map(for_all).collect();
                found.extend(
                    Variant::new(base.clone(), entries, Arc::default()).unapproved("").into_keys(),
                );
            }
        };
        if let Some(newest) = self.replica.and_then(Replica::version) {
            add(self.release.map_or(newest, |(next, _)| next), &self.base);
            let kept = (0..=self.version.number).rev().map_while(&self.numbered);
            kept.for_each(|(version, base)| add(&version, &base));
        }
        found
    }

    /// The closed rounds, and then the one whose release waits.
    pub fn rounds(&self) -> impl Iterator<Item = &Summary> {
        self.summaries
            .iter()
            .map(|summary| &**summary)
            .chain(self.release.map(|(_, summary)| summary))
    }

    pub fn known(&self) -> impl Iterator<Item = &Adaptation> {
        let entries =
            self.entries.iter().chain(&self.version.entries).map(|entry| &entry.adaptation);
        entries
            .chain(&self.others)
            .chain(self.records.iter().rev().flat_map(|record| &record.adaptations))
    }

    /// A version number such as `3` or `v3`, or the start of an adaptation's id.
    pub fn name(&self, name: &str) -> Result<Named> {
        let name = name.trim().to_lowercase();
        let outcomes =
            self.summaries.iter().flat_map(|summary| &summary.outcomes).map(|outcome| outcome.id);
        let ids = self.known().map(Adaptation::id).chain(outcomes);
        let found: BTreeSet<_> =
            ids.filter(|id| name.len() >= 4 && id.to_string().starts_with(&name)).collect();
        match (Vec::from_iter(found).as_slice(), name.trim_start_matches('v').parse()) {
            ([id], _) => Ok(Named::Adaptation(*id)),
            ([], Ok(number)) => Ok(Named::Version(number)),
            ([], Err(_)) => Err(Refusal::UnknownId(name).into()),
            (ids, _) => Err(Refusal::AmbiguousId { start: name, matches: ids.len() }.into()),
        }
    }

    pub fn adaptation(&self, name: &str) -> Result<AdaptationId> {
        match self.name(name)? {
            Named::Adaptation(id) => Ok(id),
            Named::Version(_) => Err(Refusal::NotAnId(name.into()).into()),
        }
    }

    /// What an adaptation does to the files, on top of what comes before it.
    pub fn diff_of(&self, adaptation: &Adaptation) -> String {
        let earlier = self.entries.iter().take_while(|entry| entry.id() != adaptation.id());
        let bears = |entry: &&Entry| {
            entry.scope.matches(&self.tags) || adaptation.builds_on().contains(&entry.id())
        };
        let earlier: Vec<_> = earlier.filter(bears).map(|entry| &entry.adaptation).collect();
        let before = apply(&self.base, earlier.iter().copied()).harness;
        let text = diff::unified(
            &before,
            &apply(&self.base, earlier.into_iter().chain([adaptation])).harness,
        );
        if text.is_empty() { bare_diff(adaptation) } else { text }
    }

    pub fn numbered(&self, number: u64) -> Result<WithBase> {
        (self.numbered)(number)
            .ok_or_else(|| Refusal::NoSuchVersion { number, current: self.version.number }.into())
    }
}
