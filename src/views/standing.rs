//! Where an adaptation stands for a team, and why. Every view asks [`Standings::of`].

use std::{collections::BTreeMap, fmt};

use node::{Action, LeftOut, Permission, Record};
use protocol::{AdaptationId, Entry, Outcome, Scope, Summary, resolve};
use serde::{Deserialize, Serialize};

use super::Catalogue;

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
    Misfit(String),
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
            Self::InUse { scope } => write!(f, " for: {scope}"),
            Self::OutOfScope { scope } => write!(f, " here; it is for: {scope}"),
            Self::AwaitsApproval { why } => write!(f, " for your approval, because {why}"),
            Self::AwaitsRelease { version } => write!(f, " in version {version}"),
            Self::Vetoed => f.write_str(" for this team"),
            Self::Suspended { why: Suspension::Untested } => {
                f.write_str(" until it has been tested here")
            }
            Self::Suspended { why: Suspension::NotInstalled } => {
                f.write_str(" until this node installs its version")
            }
            Self::Suspended { why: Suspension::Harmful(why) | Suspension::Misfit(why) }
            | Self::Dropped { why } => write!(f, ": {why}"),
            Self::OnTrial | Self::Reverted => Ok(()),
        }
    }
}

/// A catalogue, indexed by adaptation.
pub struct Standings<'a> {
    view: &'a Catalogue<'a>,
    entries: BTreeMap<AdaptationId, &'a Entry>,
    /// The entries whose edits do not fit, each with why.
    misfits: BTreeMap<AdaptationId, String>,
    last_outcomes: BTreeMap<AdaptationId, (&'a Summary, &'a Outcome)>,
    last_records: BTreeMap<AdaptationId, &'a Record>,
}

impl Catalogue<'_> {
    pub fn standings(&self) -> Standings<'_> {
        let entries: BTreeMap<_, _> =
            self.entries.iter().map(|entry| (entry.id(), entry)).collect();
        let skipped = resolve(&self.base, &self.entries, &self.tags).skipped.into_iter();
        let mut misfits: BTreeMap<_, _> =
            skipped.map(|one| (one.id, one.why.to_string())).collect();
        // Those for some tasks only are not resolved above. Each comes after what it builds on.
        for entry in &self.entries {
            let is_gone =
                |id: &&AdaptationId| !entries.contains_key(id) || misfits.contains_key(id);
            if let Some(gone) = entry.adaptation.builds_on().iter().find(is_gone) {
                let why = || format!("it builds on {}, which is not in use", gone.short());
                misfits.entry(entry.id()).or_insert_with(why);
            }
        }
        let outcomes = self.summaries.iter().flat_map(|summary| {
            summary.outcomes.iter().map(|outcome| (outcome.id, (&**summary, outcome)))
        });
        let records = self.records.iter().flat_map(|record| {
            record.adaptations.iter().map(move |adaptation| (adaptation.id(), record))
        });
        Standings {
            view: self,
            entries,
            misfits,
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
            let reaches = view.tags.iter().all(|(key, value)| scope.reaches(key, value));
            return match self.misfits.get(&id) {
                _ if !reaches => Standing::OutOfScope { scope: scope.clone() },
                Some(why) => suspended(Suspension::Misfit(why.clone())),
                None => Standing::InUse { scope: scope.clone() },
            };
        }
        if let Some((next, summary)) = view.release {
            let outcome = summary.outcomes.iter().find(|outcome| outcome.id == id);
            if next.entry(id).is_some() {
                return Standing::AwaitsRelease { version: next.number };
            } else if let Some(outcome) = outcome {
                return Standing::Dropped { why: summary.reason(outcome) };
            }
        }
        if view.withdrawn.contains(&id) {
            return Standing::Reverted;
        }
        let last_outcome = self.last_outcomes.get(&id);
        match (last_outcome, self.last_records.get(&id)) {
            (Some((summary, outcome)), _)
                if !outcome.scope.is_nowhere() && summary.version > view.version.number =>
            {
                suspended(Suspension::NotInstalled)
            }
            _ if view.on_trial.contains(&id) => Standing::OnTrial,
            (Some((summary, outcome)), _) if outcome.scope.is_nowhere() => {
                Standing::Dropped { why: summary.reason(outcome) }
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
