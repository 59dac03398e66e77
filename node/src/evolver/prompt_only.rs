//! The `prompt-only` evolver: one call rewrites the instructions.

use harness::diff;
use protocol::{File, Kind, Manifest};

use super::{Brief, Evolver, Proposal};
use crate::{
    model::{Chat, Model},
    work::Fault,
};

const USUAL_NAMES: [&str; 5] =
    ["instructions.md", "prompt.md", "system.md", "AGENTS.md", "CLAUDE.md"];

pub struct PromptOnly(pub Model);

impl Evolver for PromptOnly {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let manifest = Manifest::of(brief.harness).unwrap_or_default();
        let learnable = brief.harness.files().filter(|(path, _)| manifest.is_learnable(path));
        let chosen = learnable.min_by_key(|(path, _)| !USUAL_NAMES.contains(&path.as_str()));
        let (path, old) =
            chosen.ok_or(Fault::Failed("the harness has no learnable file to rewrite".into()))?;
        let prompt = brief.prompt(self.0.room());
        // A rewrite of a file that was shown in part would drop the rest.
        if !prompt.contains(old.text().unwrap_or_default()) {
            return Err(Fault::Failed(format!(
                "{path} is too long to be rewritten in the model's context; use `reflect`"
            )));
        }
        let task = format!(
            "You improve the instructions of an AI agent. Read its failures, and rewrite {path} \
             so that it avoids them. Keep what works. State general rules, and do not quote a \
             task. Reply with the whole new file, and nothing else."
        );
        let reply = self.0.ask(&Chat::new(task, prompt))?.complete()?;
        let fenced =
            reply.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
        let mut after = brief.harness.clone();
        after.insert(
            path.clone(),
            File::from_text(format!("{}\n", fenced.unwrap_or(&reply).trim())),
        );
        let edits =
            diff::edits(brief.harness, &after).into_iter().map(|edit| (Kind::Rule, edit)).collect();
        Ok(Proposal {
            edits,
            why: format!("{path}, rewritten from its failures"),
            ..Proposal::default()
        })
    }
}
