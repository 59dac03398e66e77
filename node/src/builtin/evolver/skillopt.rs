//! The `skillopt` evolver: a few edits a step, under a budget that decays like a learning rate.

use serde::Deserialize;

use super::{Brief, Evolver, Proposal, reflect::Change};
use crate::{
    model::{Chat, Model},
    work::Fault,
};

pub struct SkillOpt(pub Model);

#[derive(Deserialize)]
struct Step {
    #[serde(default)]
    why: String,
    edits: Vec<Change>,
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
{{"why": "one sentence", "edits": [{{"file": "its path", "old": "exact text to replace; or empty, to add to the end", "new": "the new text; or empty, to delete"}}]}}"#,
            budget(step)
        );
        let Step { why, edits } =
            self.0.ask(&Chat::new(task, brief.prompt(self.0.room())))?.object()?;
        let edits = edits
            .into_iter()
            .take(budget(step))
            .filter_map(|change| change.edit(brief).transpose());
        Ok(Proposal {
            edits: edits.collect::<Result<_, _>>()?,
            why,
            state: Some((step + 1).into()),
            ..Proposal::default()
        })
    }
}
