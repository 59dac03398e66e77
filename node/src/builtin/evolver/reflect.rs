//! The `reflect` evolver: a model reads raw failures, and offers several different edits at once.
//!
//! Each becomes a proposal of its own, so that a trial can tell them apart. Those that wait their turn
//! are the evolver's state.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Brief, Evolver, Proposal,
    change::{self, Change, Tried, list_in},
};
use crate::{model::Model, work::Fault};

const MAX_IDEAS: usize = 5;
/// A reply with less room than this for each edit would be cut off.
const TOKENS_PER_IDEA: usize = 300;

const TASK: &str = r#"You improve the files that steer an AI agent. Read its failures, find their causes, and decide which file owns each. Offer up to COUNT small edits, the most promising first. Each is tested alone and with the others, so each must work by itself, and try something different. No two may replace the same text or make the same file; add rather than replace where you can.
State general rules. Do not quote a task, and do not give the answer to a single task. Do not repeat what was rejected.
Reply with one JSON object:
{"edits": [{"why": "the cause, in one sentence",
 "file": "the file's path",
 "old": "exact text to replace, which occurs once; or empty, to add to the end or to make a new file",
 "new": "the new text, in at most ten lines unless it is a new file",
 "scope": "global; or, if the rule is right only for some tags, like: topic in {a, b}"}]}"#;

pub struct Reflect(pub Model);

#[derive(Deserialize)]
struct Reflection {
    edits: Vec<Value>,
}

impl Reflect {
    fn ask(&self, brief: &Brief) -> Result<Vec<Change>, Fault> {
        let count = (self.0.max_tokens() / TOKENS_PER_IDEA).clamp(1, MAX_IDEAS);
        let reply = change::ask(&self.0, &TASK.replace("COUNT", &count.to_string()), brief)?;
        let written = match (reply.clone().object(), list_in(&reply.clone().complete()?)) {
            (Ok(Reflection { edits }), _) | (_, Some(edits)) => edits,
            _ => vec![serde_json::json!(reply.object::<Change>()?)],
        };
        change::usable(&self.0, written, MAX_IDEAS, Tried::Apart, brief.harness)
    }
}

impl Evolver for Reflect {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let mut ideas = Vec::<Change>::deserialize(brief.state).unwrap_or_default();
        ideas.retain(|idea| idea.still_fits(brief.harness));
        if ideas.is_empty() {
            ideas = self.ask(brief)?;
        }
        let mut ideas = ideas.into_iter();
        let next = ideas.next().map(|idea| Proposal {
            edits: vec![idea.edit(brief.harness)],
            why: idea.why.unwrap_or_default(),
            scope: idea.scope,
            ..Proposal::default()
        });
        let state = serde_json::to_value(ideas.as_slice()).ok();
        Ok(Proposal { state, ..next.unwrap_or_default() })
    }
}
