//! The `skillopt` evolver: a few edits a step, under a budget that decays like a learning rate.

use serde::Deserialize;

use super::{
    Brief, Evolver, Proposal,
    change::{self, Tried},
};
use crate::{model::Model, work::Fault};

pub struct SkillOpt(pub Model);

#[derive(Deserialize)]
struct Step {
    why: Option<String>,
    edits: Vec<serde_json::Value>,
}

/// Four edits at first, and one fewer after every third step, down to two.
fn budget(step: u64) -> usize {
    4 - (step / 3).min(2) as usize
}

impl Evolver for SkillOpt {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let step = brief.state.as_u64().unwrap_or(0);
        let task = format!(
            r#"You improve the skills of an AI agent, a few edits at a time. Read its failures, and find what several of them have in common. Make at most {} small edits, the most useful first. State general rules, and do not quote a task. Edits that were tried and rejected are listed: do not make them again.
Reply with one JSON object:
{{"why": "one sentence", "edits": [{{"file": "its path", "old": "exact text to replace; or empty, to add to the end or to make a new file", "new": "the new text; or empty, to delete"}}]}}"#,
            budget(step)
        );
        let reply = change::ask(&self.0, &task, brief)?;
        let list = change::list_in(&reply.clone().complete()?);
        let Step { why, mut edits } = reply
            .object()
            .or_else(|fault| list.map(|edits| Step { why: None, edits }).ok_or(fault))?;
        // A step is one proposal, so its edits have no reason or scope of their own.
        for edit in edits.iter_mut().filter_map(serde_json::Value::as_object_mut) {
            edit.retain(|key, _| key != "why" && key != "scope");
        }
        let edits = change::usable(&self.0, edits, budget(step), Tried::Together, brief.harness)?;
        Ok(Proposal {
            edits: edits.iter().map(|change| change.edit(brief.harness)).collect(),
            why: why.unwrap_or_default(),
            state: Some((step + 1).into()),
            ..Proposal::default()
        })
    }
}
