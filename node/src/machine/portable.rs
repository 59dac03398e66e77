//! A node's store without its tasks, for another machine or another team.

use std::collections::BTreeMap;

use protocol::{Adaptation, AdaptationId, Effects, StoreError, Stored, text_of};

use super::{Action, History, shown::Shown, state::State};

/// Takes out all that may quote a task, and returns the adaptations that are left for a scan.
/// A regression case stays as the digest of its input, and counts again wherever that task is.
pub fn strip_tasks(stored: &mut Stored) -> Result<Vec<Adaptation>, StoreError> {
    let (mut state, history, mut out) =
        (State::load(stored)?, History::load(stored)?, Effects::<()>::default());
    let cases = std::mem::take(&mut state.regressions);
    state
        .absent_regressions
        .extend(cases.iter().map(|task| protocol::Digest::of(text_of(&task.input).as_bytes())));
    state.rejected.iter_mut().for_each(|(_, rejected)| *rejected = Default::default());
    state.evolution.iter_mut().for_each(|evolution| evolution.faults.1.clear());
    (state.trouble, state.pending, state.waiting, state.hopes, state.last_hopes) =
        Default::default();
    state.shown = Shown::Unknown;
    state.save(&mut out);
    for key in ["evolver", super::own_trial::KEY, super::answer_wave::KEY] {
        out.delete(key);
    }

    let versions = (0..=history.version().number).filter_map(|number| history.numbered(number));
    let entries = versions
        .flat_map(|(version, _)| version.entries.clone())
        .chain(state.overlay.locals().map(|local| local.entry.clone()));
    let kept: BTreeMap<AdaptationId, _> =
        entries.map(|entry| (entry.id(), entry.adaptation)).collect();
    for (number, mut record) in history.records_from(0) {
        record.adaptations.retain(|adaptation| kept.contains_key(&adaptation.id()));
        (record.why, record.fixed, record.broke, record.runs) = Default::default();
        if matches!(record.action, Action::Rejected | Action::Discarded | Action::Waiting) {
            record.text = record
                .evidence
                .as_ref()
                .map(|evidence| evidence.total().to_string())
                .unwrap_or_default();
        }
        out.save(format!("journal/{number:012}"), &record);
    }
    stored.apply(out.writes);
    Ok(kept.into_values().collect())
}

impl State {
    pub(super) fn find_regressions(&mut self, tasks: &crate::tasks::Tasks) {
        for case in
            tasks.all().take(if self.absent_regressions.is_empty() { 0 } else { usize::MAX })
        {
            if self
                .absent_regressions
                .remove(&protocol::Digest::of(text_of(&case.task.input).as_bytes()))
            {
                self.regressions.push_back(case.task.clone());
            }
        }
    }
}
