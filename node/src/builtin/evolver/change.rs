//! Edits as a model writes them, and what it is told that it may write.

use harness::diff::kind_of;
use protocol::{Edit, HarnessPath, Kind, Scope};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Brief;
use crate::{
    agent::hooks,
    examples,
    model::{Model, Reply},
    work::Fault,
};

const MAX_EDIT_BYTES: usize = 2000;
/// A new file, such as a skill or a hook, has to be whole.
const MAX_FILE_BYTES: usize = 6000;

const SKILL: &str = "An edit may make a skill, for a procedure that only some tasks need: the file \
    FOLDER/NAME/SKILL.md, which starts with front matter that has `name: NAME` and a `description` of when to use it.";
const HOOK: &str = r#"An edit may make a hook, which helps where the agent does not follow instructions: the file hooks/NAME.rhai, in the Rhai language, with any of these functions. `task.input` is the task. Returning () changes nothing.
fn probe(task): text to add to the prompt
fn transform(output, task): a corrected answer
fn validate(output, task): a complaint, on which the agent tries again
Besides Rhai's own functions there are matches(text, regex), which gives an array of strings; first_match(text, regex), a string or (); and json_in(text), the first JSON object as a map, or (). A map has to_json(). A string's trim() and replace() change it in place, and return nothing. A function sees no outer variable. A hook that fails fails its task."#;
const EXAMPLES: &str = "An edit may add worked examples, which a weak agent follows better than rules: the file \
    examples/NAME.md. Each example is a line `## Input`, a task that you make up in the form of the real ones, a line \
    `## Answer`, and the exact reply. The few that are most like a task come before it, as earlier turns.";

/// The new files that the model may make in this harness.
fn new_files(brief: &Brief) -> Vec<String> {
    let is_learnable = |folder: &str, name| brief.may_learn(&format!("{folder}{name}")).is_some();
    let skills = harness::hosts::skills(brief.harness);
    let beside = skills.iter().find_map(|skill| skill.path.as_str().rsplitn(3, '/').nth(2));
    let folder = beside.unwrap_or("skills");
    let has_hooks = is_learnable(hooks::FOLDER, "new.rhai");
    // Any Markdown is learnable by default, but only the agent that runs hooks retrieves examples.
    let reads_examples = has_hooks || !examples::all(brief.harness).is_empty();
    let files = [
        (is_learnable(folder, "/new/SKILL.md"), SKILL.replace("FOLDER", folder)),
        (reads_examples && is_learnable(examples::FOLDER, "new.md"), EXAMPLES.into()),
        (has_hooks, HOOK.into()),
    ];
    files.into_iter().filter_map(|(is_allowed, text)| is_allowed.then_some(text)).collect()
}

/// Asks for changes. The model gets `task`, the new files that it may make, and the brief.
pub(super) fn ask(model: &Model, task: &str, brief: &Brief) -> Result<Reply, Fault> {
    let limits = format!(
        "An edit has at most {MAX_EDIT_BYTES} bytes, or {MAX_FILE_BYTES} if it makes a file."
    );
    let task = [vec![task.to_owned(), limits], new_files(brief)].concat().join("\n");
    model.ask(&brief.request(model, &task)?)
}

/// The first `most` of a model's edits that can be used. The user is told of the others.
pub(super) fn usable(
    model: &Model,
    written: Vec<Value>,
    most: usize,
    brief: &Brief,
) -> Result<Vec<Change>, Fault> {
    let read = written.into_iter().map(|change| Change::read(change, brief));
    let (changes, unusable): (Vec<_>, Vec<_>) = read.partition(Result::is_ok);
    for fault in unusable.into_iter().filter_map(Result::err) {
        if changes.is_empty() {
            return Err(fault);
        }
        model.shell().notice(fault.to_string(), &format!("{fault}; its others are used"));
    }
    let changes = changes.into_iter().flatten();
    Ok(changes.filter(|change| change.clone().edit(brief).is_some()).take(most).collect())
}

/// One edit, as a model writes it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    file: HarnessPath,
    old: Option<String>,
    new: String,
    /// These two are asked for where each edit is a proposal of its own.
    pub why: Option<String>,
    pub scope: Option<Scope>,
    /// Whether the file was missing when the edit was written. It is not the model's to say.
    #[serde(default)]
    makes_file: bool,
}

impl Change {
    fn read(written: Value, brief: &Brief) -> Result<Self, Fault> {
        let unusable = |problem| Fault::Failed(format!("one of the model's edits is {problem}"));
        let mut change = Self::deserialize(written)
            .map_err(|error| unusable(format!("not in the form asked for: {error}")))?;
        change.makes_file = brief.harness.get(change.path(brief).as_str()).is_none();
        let most = if change.makes_file { MAX_FILE_BYTES } else { MAX_EDIT_BYTES };
        if change.new.len().max(change.old.as_ref().map_or(0, String::len)) > most {
            return Err(unusable(format!("over {most} bytes, in {}", change.file)));
        }
        Ok(change)
    }

    fn path(&self, brief: &Brief) -> HarnessPath {
        brief.harness.real_path(self.file.as_str()).unwrap_or_else(|| self.file.clone())
    }

    /// Whether it can still be made, after the edits that were adopted since it was written.
    pub fn still_fits(&self, brief: &Brief) -> bool {
        let text = brief.harness.text(self.path(brief).as_str());
        !(self.makes_file && text.is_some())
            && self.old.as_ref().is_none_or(|old| text.unwrap_or_default().contains(old.trim()))
    }

    /// `None` if it changes nothing.
    pub fn edit(self, brief: &Brief) -> Option<(Kind, Edit)> {
        let path = self.path(brief);
        let (old, new, kind) = (self.old.unwrap_or_default(), self.new, kind_of(&path));
        let edit = match (old.trim().is_empty(), new.trim().is_empty()) {
            (true, true) => return None,
            (true, false) => brief.append(path, format!("{}\n", new.trim_end())),
            (false, true) => Edit::Remove { path, old },
            (false, false) => Edit::Replace { path, old, new },
        };
        Some((kind, edit))
    }
}
