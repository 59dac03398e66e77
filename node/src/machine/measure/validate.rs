//! Why a proposal may not even be tried.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{Adaptation, Manifest, Violation};

use super::{
    Halt, Measurer, affected,
    validity::{self, Flaw},
};
use crate::machine::{Case, Variant, pending::Pending};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Manifest(Violation),
    #[error("its edits to {files} are over {} KiB", Adaptation::MAX_BYTES >> 10)]
    TooLarge { files: String },
    #[error("it would leave {0} with {1}")]
    Broken(String, Flaw),
    /// The complaint of the manifest's `check` command.
    #[error("{0}")]
    Check(String),
    #[error("it does not apply: {0}")]
    Misfit(protocol::Misfit),
    #[error("it changes nothing for any hidden task")]
    NoEffect,
}

impl Refusal {
    /// If not, it may be proposed again: what has no room may fit once something has been retired.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Manifest(Violation::Size(..)))
    }
}

impl Measurer {
    /// Why the harness `after`, which has these new adaptations, breaks the manifest's rules.
    pub(crate) fn validate(
        &mut self,
        current: &Variant,
        adaptations: &[Adaptation],
        after: &Variant,
        cases: &[Arc<Case>],
    ) -> Result<Option<Refusal>, Halt> {
        let manifest = Manifest::of(&current.base).unwrap_or_default();
        for adaptation in adaptations {
            if let Err(violation) = manifest.admits(adaptation) {
                return Ok(Some(Refusal::Manifest(violation)));
            } else if !adaptation.is_well_formed() {
                return Ok(Some(Refusal::TooLarge { files: adaptation.files() }));
            }
        }
        let mut seen = BTreeSet::new();
        let untagged = protocol::Task { tags: self.settings.tags.clone(), ..Default::default() };
        for task in cases.iter().map(|case| &case.task).chain([&untagged]) {
            let (old, new) = (current.for_task(task), after.for_task(task));
            if !seen.insert((old.digest, new.digest)) {
                continue;
            }
            if let Err(violation) = manifest.allows(&old.harness, &new.harness) {
                return Ok(Some(Refusal::Manifest(violation)));
            }
            if let Some((path, flaw)) = validity::broken(&old.harness, &new.harness, &task.input) {
                return Ok(Some(Refusal::Broken(path, flaw)));
            }
            if let Some(command) = manifest.check.as_ref().filter(|_| old.digest != new.digest)
                && let Some(complaint) = self.results.check(command, new.clone())?
            {
                return Ok(Some(Refusal::Check(complaint)));
            }
        }
        Ok(None)
    }

    /// Why a proposal may not go on trial: it is invalid, or no hidden task could tell what it does.
    pub(crate) fn refusal(
        &mut self,
        current: &Variant,
        pending: &Pending,
        after: &Variant,
    ) -> Result<Option<Refusal>, Halt> {
        let cases = affected(current, after, &self.deciders());
        let invalid = self.validate(current, &pending.adaptations(), after, &cases)?;
        if invalid.is_some() || !cases.is_empty() {
            return Ok(invalid);
        }
        let (resolved, ids) = (after.resolve(&self.settings.tags), pending.ids());
        Ok(match resolved.skipped.iter().find(|skipped| ids.contains(&skipped.id)) {
            Some(skipped) => Some(Refusal::Misfit(skipped.why)),
            None if pending.by_owner => None,
            None => Some(Refusal::NoEffect),
        })
    }
}
