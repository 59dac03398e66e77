//! The `reflect` evolver: a model reads raw failures, decides which file owns them, and makes one
//! bounded edit there.

use harness::diff::kind_of;
use protocol::{Edit, HarnessPath, Kind, Scope};
use serde::Deserialize;

use super::{Brief, Evolver, Proposal};
use crate::{
    model::{Chat, Model},
    work::Fault,
};

const MAX_EDIT_BYTES: usize = 2000;
const TASK: &str = r#"You improve the files that steer an AI agent. Read its failures and find the one cause that explains the most of them. Decide which file owns that cause, and make one small edit to that file.
State a general rule. Do not quote a task, and do not give the answer to a single task. Do not repeat what was rejected.
Reply with one JSON object:
{"why": "the cause, in one sentence",
 "file": "the file's path",
 "old": "exact text to replace, which occurs once; or empty, to add to the end",
 "new": "the new text, in at most ten lines",
 "scope": "global; or, if the rule is right only for some tags, like: topic in {a, b}"}"#;

pub struct Reflect(pub Model);

/// One edit, as a model writes it.
#[derive(Deserialize)]
pub(super) struct Change {
    file: HarnessPath,
    old: Option<String>,
    new: String,
}

#[derive(Deserialize)]
struct Reflection {
    #[serde(default)]
    why: String,
    scope: Option<Scope>,
    #[serde(flatten)]
    change: Change,
}

impl Change {
    /// `None` if it changes nothing.
    pub fn edit(self, brief: &Brief) -> Result<Option<(Kind, Edit)>, Fault> {
        let Self { file: path, old, new } = self;
        let path = brief.harness.real_path(path.as_str()).unwrap_or(path);
        let (old, kind) = (old.unwrap_or_default(), kind_of(&path));
        if new.len().max(old.len()) > MAX_EDIT_BYTES {
            return Err(Fault::Failed(format!("the model's edit is over {MAX_EDIT_BYTES} bytes")));
        }
        let edit = match (old.trim().is_empty(), new.trim().is_empty()) {
            (true, true) => return Ok(None),
            (true, false) => brief.append(path, format!("{}\n", new.trim_end())),
            (false, true) => Edit::Remove { path, old },
            (false, false) => Edit::Replace { path, old, new },
        };
        Ok(Some((kind, edit)))
    }
}

impl Evolver for Reflect {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let Reflection { why, scope, change } =
            self.0.ask(&Chat::new(TASK, brief.prompt(self.0.room())))?.object()?;
        Ok(Proposal {
            edits: Vec::from_iter(change.edit(brief)?),
            why,
            scope,
            ..Proposal::default()
        })
    }
}
