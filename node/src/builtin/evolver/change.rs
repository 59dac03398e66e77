//! Edits as a model writes them, and what it is told that it may write.

use harness::diff::kind_of;
use protocol::{Adaptation, Edit, File, Harness, HarnessPath, Kind, Misfit, Scope};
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

/// The edits of a model that has left out the object around them.
pub(super) fn list_in(reply: &str) -> Option<Vec<Value>> {
    let first = reply.find('{').or_else(|| reply.rfind(']'))?;
    let start = reply[..first].trim_end().strip_suffix('[')?.len();
    serde_json::Deserializer::from_str(&reply[start..]).into_iter().next()?.ok()
}

/// Adds text to the end of a file, which is made if it is not there.
pub(super) fn append(harness: &Harness, path: HarnessPath, text: String) -> Edit {
    match harness.get(path.as_str()) {
        Some(_) => Edit::AddBlock { path, after: None, text },
        None => Edit::PutFile { path, file: File::from_text(text) },
    }
}

/// How the edits of one reply are tried.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tried {
    Apart,
    /// Each is made after those before it.
    Together,
}

/// The first `most` of a model's edits that can be used. The user is told of the others.
pub(super) fn usable(
    model: &Model,
    written: Vec<Value>,
    most: usize,
    tried: Tried,
    harness: &Harness,
) -> Result<Vec<Change>, Fault> {
    let (mut changes, mut misfits, mut faults) = (Vec::<Change>::new(), Vec::new(), Vec::new());
    let (mut draft, mut count) = (harness.clone(), 0);
    for change in written.into_iter().map(|change| Change::read(change, harness)) {
        match change.map(|change| (change.made_in(&draft), change)) {
            _ if count == most => break,
            Err(fault) => faults.push(fault),
            Ok((_, change)) if change.is_empty() => {}
            Ok((Err(misfit), change)) => {
                faults.push(unusable(format!("in {}, {misfit}", change.file)));
                misfits.push(change);
            }
            Ok((Ok(next), change)) => {
                let path = change.path(harness);
                let text = next.text(path.as_str()).unwrap_or_default();
                let maker = changes.iter_mut().find(|c| c.makes_file && c.path(harness) == path);
                match maker.filter(|_| tried == Tried::Together) {
                    Some(_) if text.len() > MAX_FILE_BYTES => {
                        faults.push(too_long(MAX_FILE_BYTES, &path));
                        continue;
                    }
                    // A proposal makes a file in one edit, so that one gets the whole text.
                    Some(maker) => maker.new = text.into(),
                    None => changes.push(change),
                }
                count += 1;
                if tried == Tried::Together {
                    draft = next;
                }
            }
        }
    }
    changes.retain(|change| !change.is_empty());
    if changes.is_empty() {
        // One that does not fit is proposed all the same: its rejection is what tells the model.
        changes.extend(misfits.into_iter().next());
    }
    let discarded = (changes.is_empty() && !faults.is_empty()).then(|| faults.remove(0));
    for fault in faults.iter().map(Fault::to_string) {
        model.shell().notice(fault.clone(), &fault);
    }
    discarded.map_or(Ok(changes), Err)
}

fn too_long(most: usize, file: &HarnessPath) -> Fault {
    unusable(format!("it has over {most} bytes, in {file}"))
}

fn unusable(problem: String) -> Fault {
    Fault::Failed(format!("one of the model's edits cannot be used: {problem}"))
}

/// One edit, as a model writes it.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with `file` and `new`")]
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
    fn read(written: Value, harness: &Harness) -> Result<Self, Fault> {
        let mut change = Self::deserialize(written)
            .map_err(|error| unusable(format!("it is not in the form asked for: {error}")))?;
        change.makes_file = harness.get(change.path(harness).as_str()).is_none();
        let most = if change.makes_file { MAX_FILE_BYTES } else { MAX_EDIT_BYTES };
        if change.new.len().max(change.old.as_ref().map_or(0, String::len)) > most {
            return Err(too_long(most, &change.file));
        }
        Ok(change)
    }

    fn path(&self, harness: &Harness) -> HarnessPath {
        harness.real_path(self.file.as_str()).unwrap_or_else(|| self.file.clone())
    }

    fn old(&self) -> Option<&String> {
        self.old.as_ref().filter(|old| !old.trim().is_empty())
    }

    fn is_empty(&self) -> bool {
        self.old().is_none() && self.new.trim().is_empty()
    }

    fn made_in(&self, harness: &Harness) -> Result<Harness, Misfit> {
        let (kind, edit) = self.edit(harness);
        let made = protocol::apply(harness, [&Adaptation::new(kind, vec![edit], <_>::default())]);
        made.skipped.first().map_or(Ok(made.harness), |skipped| Err(skipped.why))
    }

    /// Whether it can still be made, after the edits that were adopted since it was written.
    pub fn still_fits(&self, harness: &Harness) -> bool {
        !(self.makes_file && harness.get(self.path(harness).as_str()).is_some())
            && self.made_in(harness).is_ok()
    }

    pub fn edit(&self, harness: &Harness) -> (Kind, Edit) {
        let path = self.path(harness);
        let kind = kind_of(&path);
        let edit = match self.old().cloned() {
            None => append(harness, path, format!("{}\n", self.new.trim_end())),
            Some(old) if self.new.trim().is_empty() => Edit::Remove { path, old },
            Some(old) => Edit::Replace { path, old, new: self.new.clone() },
        };
        (kind, edit)
    }
}
