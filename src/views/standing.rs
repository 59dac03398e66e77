//! Where an adaptation stands for a team, and why. Every view asks [`Standings::of`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use node::{Action, LeftOut, Permission, Record};
use protocol::{
    Adaptation, AdaptationId, Edit, Entry, Harness, Misfit, Outcome, Scope, Summary, apply, resolve,
};
use serde::{Deserialize, Serialize};

use super::{
    Catalogue,
    catalogue::tasks_in,
    fit::{Fit, Misfits, misfits, reaches},
};

/// Where an adaptation stands for one team. For an aggregator, it is where it stands for any team.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Standing {
    /// The team's tasks in this scope get it.
    InUse { scope: Scope },
    /// It is in the version, for other teams only.
    OutOfScope { scope: Scope },
    /// It is in a trial, or queued for one.
    OnTrial,
    /// It could run something, so the team's owner has to approve it.
    AwaitsApproval { why: String },
    /// It is in a version that the network's operator has yet to release.
    AwaitsRelease { version: u64 },
    /// The team's owner keeps it out, whatever the network decides.
    Vetoed,
    /// It is no entry of its own any more, but all that it does is in the base or in other adaptations.
    Merged,
    /// It was in use, and a person took it out.
    Reverted,
    /// It has been adopted, and the team goes without it for now.
    Suspended { why: Suspension },
    /// It was turned down or retired. `why` is as the journal or the round's summary has it.
    Dropped { why: String },
}

/// Why a team goes without an adaptation that has been adopted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "detail", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Suspension {
    /// The team's hidden tasks have yet to try it.
    Untested,
    /// What it did on them.
    Harmful(String),
    /// Why its edits do not fit the files as they are now.
    Misfit(Misfit),
    /// It is in a version that the node has not installed.
    NotInstalled,
}

impl Standing {
    pub fn is_in_use(&self) -> bool {
        matches!(self, Self::InUse { .. })
    }

    /// Its name, without the reason.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::InUse { .. } => "in use",
            Self::OutOfScope { .. } => "out of scope",
            Self::OnTrial => "on trial",
            Self::AwaitsApproval { .. } => "waiting",
            Self::AwaitsRelease { .. } => "waiting for release",
            Self::Vetoed => "vetoed",
            Self::Merged => "merged",
            Self::Reverted => "reverted",
            Self::Suspended { .. } => "suspended",
            Self::Dropped { .. } => "dropped",
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())?;
        match self {
            Self::InUse { scope } => write!(f, " for {}", tasks_in(scope)),
            Self::OutOfScope { scope } => {
                write!(f, " here: it is for {}", tasks_in(scope))
            }
            Self::AwaitsApproval { why } => write!(f, " for your approval, because {why}"),
            Self::AwaitsRelease { version } => write!(f, " in version {version}"),
            Self::Vetoed => f.write_str(" for this team"),
            Self::Suspended { why: Suspension::Misfit(why) } => write!(f, ": {why}"),
            Self::Suspended { why: Suspension::Untested } => {
                f.write_str(" until it has been tested here")
            }
            Self::Suspended { why: Suspension::NotInstalled } => {
                f.write_str(" until this node installs its version")
            }
            Self::Suspended { why: Suspension::Harmful(why) } | Self::Dropped { why } => {
                write!(f, ": {why}")
            }
            Self::Merged => {
                f.write_str(" into the base or into other adaptations, and so still in the harness")
            }
            Self::OnTrial | Self::Reverted => Ok(()),
        }
    }
}

/// A catalogue, indexed by adaptation.
pub struct Standings<'a> {
    view: &'a Catalogue<'a>,
    /// What a task with no tags of its own gets.
    files: Harness,
    known: BTreeMap<AdaptationId, &'a Adaptation>,
    entries: BTreeMap<AdaptationId, &'a Entry>,
    /// The adaptations that entries stand for.
    folded: BTreeSet<AdaptationId>,
    /// The entries whose edits do not fit, each with why.
    misfits: Misfits,
    last_outcomes: BTreeMap<AdaptationId, (&'a Summary, &'a Outcome)>,
    last_records: BTreeMap<AdaptationId, &'a Record>,
}

/// Whether the files are already as an adaptation would make them.
fn is_part_of(adaptation: &Adaptation, files: &Harness) -> bool {
    adaptation.edits().iter().all(|edit| {
        let (found, text) =
            (files.get(edit.path().as_str()), files.text(edit.path().as_str()).unwrap_or_default());
        let has_lines = |added: &str| {
            added
                .lines()
                .map(str::trim_end)
                .all(|line| line.is_empty() || text.lines().any(|known| known.trim_end() == line))
        };
        match edit {
            Edit::AddBlock { text: added, .. } => has_lines(added),
            Edit::Replace { old, new, .. } => {
                text.contains(new) && (new.contains(old) || !text.contains(old))
            }
            Edit::Remove { old, .. } => found.is_some() && !text.contains(old),
            Edit::PutFile { file, .. } => {
                found == Some(file) || found.is_some() && file.text().is_some_and(has_lines)
            }
            Edit::DeleteFile { .. } => found.is_none(),
            Edit::SetKey { .. } => {
                let again = apply(
                    files,
                    [&Adaptation::new(adaptation.kind(), vec![edit.clone()], BTreeSet::new())],
                );
                again.skipped.is_empty() && again.harness == *files
            }
        }
    })
}

impl Catalogue<'_> {
    /// Whether some task of this team is in a scope.
    pub(super) fn reaches(&self, scope: &Scope) -> bool {
        reaches(&self.tags, scope)
    }

    /// A node's own. For an aggregator, those that fit for no team.
    fn misfits(&self) -> Misfits {
        let teams = self.other_teams();
        if self.team().is_some() || teams.is_empty() {
            return misfits(&self.base, &self.entries, &self.tags);
        }
        let fit = Fit::of(&self.base, &self.entries, &teams);
        self.entries
            .iter()
            .filter_map(|entry| Some((entry.id(), fit.misfit_for_all(entry)?)))
            .collect()
    }

    pub fn standings(&self) -> Standings<'_> {
        let outcomes = self.summaries.iter().flat_map(|summary| {
            summary.outcomes.iter().map(|outcome| (outcome.id, (&**summary, outcome)))
        });
        let records = self.records.iter().flat_map(|record| {
            record.adaptations.iter().map(move |adaptation| (adaptation.id(), record))
        });
        Standings {
            view: self,
            files: resolve(&self.base, &self.entries, &self.tags).harness,
            known: self.known().map(|one| (one.id(), one)).collect(),
            folded: self.entries.iter().flat_map(|entry| entry.adaptation.stands_for()).collect(),
            entries: self.entries.iter().map(|entry| (entry.id(), entry)).collect(),
            misfits: self.misfits(),
            last_outcomes: outcomes.collect(),
            last_records: records.collect(),
        }
    }
}

impl Standings<'_> {
    /// The owner's word comes first, then what is installed, then what is under way, then the past.
    pub fn of(&self, id: AdaptationId) -> Standing {
        let view = self.view;
        let suspended = |why| Standing::Suspended { why };
        let approval = view
            .approvals
            .iter()
            .find(|one| one.adaptation.id() == id && one.to == Permission::Run);
        match (view.left_out.get(&id), approval) {
            (Some(LeftOut::Vetoed), _) => return Standing::Vetoed,
            (_, Some(approval)) => return Standing::AwaitsApproval { why: approval.why.clone() },
            (Some(LeftOut::Untested), _) => return suspended(Suspension::Untested),
            (Some(LeftOut::Harmful(harm)), _) => {
                return suspended(Suspension::Harmful(harm.clone()));
            }
            (None, None) => {}
        }
        if let Some(Entry { scope, .. }) = self.entries.get(&id) {
            return match self.misfits.get(&id) {
                _ if !view.reaches(scope) => Standing::OutOfScope { scope: scope.clone() },
                Some(why) => suspended(Suspension::Misfit(*why)),
                None => Standing::InUse { scope: scope.clone() },
            };
        }
        if let Some((next, summary)) = view.release.filter(|_| !view.is_release_outdated) {
            let outcome = summary.outcomes.iter().find(|outcome| outcome.id == id);
            if next.entry(id).is_some() {
                return Standing::AwaitsRelease { version: next.number };
            } else if let Some(outcome) = outcome {
                return Standing::Dropped { why: summary.reason(outcome) };
            }
        }
        let (last_outcome, last_record) = (self.last_outcomes.get(&id), self.last_records.get(&id));
        let was_taken = last_outcome.is_some()
            || view.withdrawn.contains(&id)
            || last_record.is_none_or(|record| record.action == Action::Adopted);
        let is_merged =
            was_taken && self.known.get(&id).is_some_and(|known| is_part_of(known, &self.files));
        match (last_outcome, last_record) {
            _ if is_merged || self.folded.contains(&id) => Standing::Merged,
            _ if view.withdrawn.contains(&id) => Standing::Reverted,
            (Some((summary, outcome)), _)
                if !outcome.scope.is_nowhere() && summary.version > view.version.number =>
            {
                suspended(Suspension::NotInstalled)
            }
            _ if view.on_trial.contains(&id) => Standing::OnTrial,
            (Some((summary, outcome)), _) if outcome.scope.is_nowhere() => {
                Standing::Dropped { why: summary.reason(outcome) }
            }
            (None, Some(record)) if record.action == Action::Waiting => {
                Standing::Dropped { why: "it left the queue before it was tried".into() }
            }
            (None, Some(record))
                if !matches!(record.action, Action::Adopted | Action::Reverted) =>
            {
                Standing::Dropped { why: record.text.clone() }
            }
            // It was adopted, and no trial has taken it out since.
            _ => Standing::Reverted,
        }
    }
}
