//! A node's store without its tasks, for another machine or another team.

use std::collections::BTreeMap;

use protocol::{Adaptation, AdaptationId, Effects, StoreError, Stored};

use super::{Action, History, saved::Saved};

/// Takes out all that may quote a task, and returns the adaptations that are left for a scan.
pub fn strip_tasks(stored: &mut Stored) -> Result<Vec<Adaptation>, StoreError> {
    let (mut state, history, mut out) =
        (Saved::load(stored)?, History::load(stored)?, Effects::<()>::default());
    state.measurer.strip_tasks();
    state.vetoes.strip_tasks();
    state.local.strip_tasks(&mut out);
    state.link.strip_tasks(&mut out);
    state.save(&mut out);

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
