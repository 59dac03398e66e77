//! The `prompt-only` evolver: one call rewrites the instructions.

use harness::diff;
use protocol::{File, Harness, HarnessPath, Kind};

use super::{Brief, Evolver, Proposal};
use crate::{
    model::{Model, file_in},
    work::Fault,
};

pub struct PromptOnly(pub Model);

/// The brief's harness, with one file as a model has rewritten it.
pub(super) fn rewrite(model: &Model, brief: &Brief, path: &HarnessPath) -> Result<Harness, Fault> {
    let task = format!(
        "You improve the instructions of an AI agent. Read its failures, and rewrite {path} \
         so that it avoids them. Keep what works. State general rules, and do not quote a \
         task. Reply with the whole new file, and nothing else."
    );
    let request = brief.request(model, &task)?;
    let before = brief.harness.text(path.as_str()).unwrap_or_default();
    // A rewrite of a file that was shown in part would drop the rest.
    if !request.turns.iter().any(|(_, shown)| shown.contains(before)) {
        return Err(Fault::Failed(format!(
            "{path} is too long to be rewritten in the model's context; use `reflect`"
        )));
    }
    let reply = model.ask(&request)?.complete()?;
    let text = file_in(&reply, before);
    let mut after = brief.harness.clone();
    after.insert(path.clone(), File::from_text(text));
    Ok(after)
}

impl Evolver for PromptOnly {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let path = brief.components()?[0];
        let edits = diff::edits(brief.harness, &rewrite(&self.0, brief, path)?);
        Ok(Proposal {
            edits: edits.into_iter().map(|edit| (Kind::Rule, edit)).collect(),
            why: format!("{path}, rewritten from its failures"),
            ..Proposal::default()
        })
    }
}
