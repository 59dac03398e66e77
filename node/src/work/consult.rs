//! Consulting the evolver: its brief, the further rollouts that it asks for, and the scan of its reply.

use std::{cell::RefCell, sync::Arc};

use protocol::{Harness, Manifest, Scope, apply};
use serde_json::Value;

use super::{Fault, Outcome, Rollout, Worker};
use crate::{
    agent::Answer,
    evolver::{Brief, Episode, Proposal, Rejected},
    machine::executable_change,
};

/// What an evolver's brief is made from.
pub struct Consultation {
    /// Visible rollouts, all with one harness.
    pub rollouts: Vec<Rollout>,
    pub goal: String,
    pub rejected: Vec<Rejected>,
    pub state: Arc<Value>,
    /// Text in here is known to the other members already.
    pub public: Arc<Harness>,
    /// The evolver's own rollouts may not take the meter past this.
    pub limit: u64,
}

impl Worker {
    pub(super) fn consult(&mut self, consultation: &Consultation) -> Result<Outcome, Fault> {
        let Consultation { rollouts, goal, rejected, state, public, .. } = consultation;
        let harness =
            &rollouts.first().ok_or(Fault::Failed("no visible task ran".into()))?.harness.harness;
        let episodes: Vec<_> =
            rollouts.iter().filter_map(|rollout| self.episode(rollout)).collect();
        let shown = RefCell::new(episodes.clone());
        let try_out = |candidate: &Harness, ids: &[&str]| {
            let episodes = self.try_out(consultation, harness, candidate, ids)?;
            shown.borrow_mut().extend(episodes.iter().flatten().cloned());
            Ok(episodes)
        };
        let (successes, failures) = episodes.into_iter().partition(|episode| episode.score >= 1.0);
        let proposal = self.evolver.propose(&Brief {
            goal,
            failures,
            successes,
            rejected,
            state,
            harness,
            try_out: &try_out,
        });
        shown.into_inner().iter().for_each(|episode| self.scanner.remember(episode, harness));

        let Proposal { edits, why, scope, state, more } = proposal?;
        let screened = self.scanner.screen(edits, why, scope.unwrap_or_else(Scope::global), public);
        Ok(Outcome::Proposed { screened, state, more })
    }

    fn try_out(
        &self,
        consultation: &Consultation,
        current: &Harness,
        candidate: &Harness,
        ids: &[&str],
    ) -> Result<Option<Vec<Episode>>, Fault> {
        let manifest = Manifest::of(current).unwrap_or_default();
        if manifest.allows(current, candidate).is_err()
            || executable_change(current, candidate).is_some()
        {
            return Ok(None);
        }
        let harness = Arc::new(apply(candidate, []));
        let of =
            |id: &&str| consultation.rollouts.iter().find(|rollout| rollout.case.task.id == *id);
        let rollouts: Vec<_> = ids
            .iter()
            .filter_map(of)
            .map(|rollout| Rollout { harness: harness.clone(), ..rollout.clone() })
            .collect();
        self.roll_out(&rollouts, consultation.limit)?;
        Ok(rollouts.iter().map(|rollout| self.episode(rollout)).collect())
    }

    /// A finished rollout, as an evolver sees it.
    pub fn episode(&self, rollout: &Rollout) -> Option<Episode> {
        let (run, judgement) = self.cached(rollout)?;
        let protocol::Task { id, input, expected, tags, .. } = rollout.case.task.clone();
        let Answer { output, trace, tokens, .. } = run.answer;
        Some(Episode {
            id,
            input,
            expected,
            output,
            score: judgement.score,
            feedback: judgement.feedback,
            tags,
            trace,
            tokens,
        })
    }
}
