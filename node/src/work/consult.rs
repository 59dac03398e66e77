//! Consulting the evolver: its brief, the further rollouts that it asks for, and the scan of its reply.

use std::{cell::RefCell, sync::Arc};

use harness::hosts;
use protocol::{Edit, Harness, Manifest, Scope, apply};

use super::{
    Consultation, Fault, Outcome, Rollout, Worker,
    agent::Answer,
    evolver::{Brief, Episode, Proposal},
};
use crate::machine::executable_change;

/// An edit through a link goes to the file behind it, and its prose stays prose.
fn as_meant(edit: Edit, harness: &Harness) -> Edit {
    let is_of_the_link = match &edit {
        Edit::PutFile { file, .. } => file.link_target().is_some(),
        Edit::DeleteFile { path } => harness.link(path.as_str()).is_some(),
        _ => false,
    };
    match harness.real_path(edit.path().as_str()).filter(|_| !is_of_the_link) {
        Some(real) => hosts::as_prose(edit.moved_to(real), harness),
        None => edit,
    }
}

impl Worker {
    /// Has the evolver answer all the consultations at the same time.
    pub(super) fn consult(&mut self, all: &[Consultation]) -> Vec<Result<Outcome, Fault>> {
        let crashed = || (Vec::new(), Err(Fault::Fatal("the evolver's thread crashed".into())));
        let replies: Vec<_> = std::thread::scope(|scope| {
            let others: Vec<_> =
                all.iter().skip(1).map(|one| scope.spawn(|| self.ask(one))).collect();
            let first = all.first().map(|one| self.ask(one));
            first
                .into_iter()
                .chain(others.into_iter().map(|other| other.join().unwrap_or_else(|_| crashed())))
                .collect()
        });
        let screen = |(consultation, (shown, proposal)): (
            &Consultation,
            (Vec<Episode>, Result<Proposal, Fault>),
        )| {
            if let Some(first) = consultation.rollouts.first() {
                self.scanner.remember(&shown, &first.harness.harness)?;
            }
            let Proposal { edits, why, scope, state, more } = proposal?;
            let scope = scope.unwrap_or_else(Scope::global);
            let screened = self.scanner.screen(edits, why, scope, &consultation.public);
            Ok(Outcome::Proposed { screened, state, more })
        };
        all.iter().zip(replies).map(screen).collect()
    }

    /// The evolver's reply, and every episode that it was shown.
    fn ask(&self, consultation: &Consultation) -> (Vec<Episode>, Result<Proposal, Fault>) {
        let Consultation { rollouts, goal, rejected, open, state, .. } = consultation;
        let Some(harness) = rollouts.first().map(|rollout| &rollout.harness.harness) else {
            return (Vec::new(), Err(Fault::Failed("no visible task ran".into())));
        };
        let read = || Vec::from_iter(rollouts.iter().filter_map(|rollout| self.episode(rollout)));
        let mut episodes = read();
        // Old runs may have been pruned.
        if episodes.len() < rollouts.len() {
            if let Err(fault) = self.roll_out(rollouts, consultation.limit) {
                return (Vec::new(), Err(fault));
            }
            episodes = read();
        }
        let shown = RefCell::new(episodes.clone());
        let try_out = |candidate: &Harness, ids: &[&str]| {
            let episodes = self.try_out(consultation, harness, candidate, ids)?;
            shown.borrow_mut().extend(episodes.iter().flatten().cloned());
            Ok(episodes)
        };
        let (successes, failures) = episodes.into_iter().partition(|episode| episode.score >= 1.0);
        let brief = Brief {
            goal,
            failures,
            successes,
            experience: &[],
            rejected,
            open,
            state,
            harness,
            try_out: &try_out,
        };
        let proposal = self.evolver.propose(&brief).map(|mut proposal| {
            let edits = proposal.edits.into_iter();
            proposal.edits = edits.map(|(kind, edit)| (kind, as_meant(edit, harness))).collect();
            proposal
        });
        (shown.take(), proposal)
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
