//! The `command` evolver: any program that edits a scratch copy of the harness.

use std::{path::Path, sync::Arc, time::Duration};

use harness::{diff, folder};
use protocol::{Digest, Edit, Harness, Kind, Scope};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Brief, Evolver, Proposal};
use crate::work::{Fault, Server, Shell};

pub struct CommandEvolver {
    pub command: String,
    pub timeout: Duration,
    pub shell: Arc<Shell>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    why: Option<String>,
    scope: Option<Scope>,
    kind: Option<Kind>,
    state: Option<Value>,
    more: usize,
}

/// The JSON object that is the whole output or its last line. Other output is the program's own log.
fn reply(stdout: &str) -> Result<Reply, Fault> {
    let last_line = stdout.trim().lines().next_back().unwrap_or_default();
    let object = [stdout, last_line]
        .into_iter()
        .filter_map(|text| serde_json::from_str(text).ok())
        .find(Value::is_object);
    match object {
        Some(object) => serde_json::from_value(object)
            .map_err(|e| Fault::Failed(format!("the evolver's reply is wrong: {e}"))),
        // A cut-off reply may have held a scope, and without it the edits would apply everywhere.
        None if last_line.starts_with("{\"") => {
            Err(Fault::Failed("the evolver's reply is cut off or is not JSON".into()))
        }
        None => Ok(Reply::default()),
    }
}

pub(super) fn read_copy(copy: &Path) -> Result<Harness, Fault> {
    folder::read(copy).map_err(|mistake| {
        Fault::Failed(format!("the evolver left a harness that cannot be read: {mistake}"))
    })
}

/// What a program did to its copy of the harness. With no `kind`, each file's name suggests one.
pub(super) fn edits_to(mut copy: Harness, brief: &Brief, kind: Option<Kind>) -> Vec<(Kind, Edit)> {
    // Editors such as `sed -i` put a file in place of a link, where they mean the file behind it.
    for (path, link) in brief.harness.files().filter(|(_, file)| file.link_target().is_some()) {
        let edited = copy.get(path.as_str()).filter(|file| file.link_target().is_none()).cloned();
        if let Some((file, real)) = edited.zip(brief.harness.real_path(path.as_str())) {
            copy.insert(real, file);
            copy.insert(path.clone(), link.clone());
        }
    }
    let edits = diff::edits(brief.harness, &copy).into_iter();
    edits.map(|edit| (kind.unwrap_or_else(|| diff::kind_of(edit.path())), edit)).collect()
}

impl Evolver for CommandEvolver {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let scratch = tempfile::tempdir()?;
        folder::write(brief.harness, scratch.path())?;
        let mut call = self.shell.call(&self.command, self.timeout);
        let finished = call
            .writes("EVOLVENET_HARNESS", scratch.path())
            .run_with(brief)?
            .succeeded("the evolver")?;
        reply(&finished.stdout)?.with_edits(scratch.path(), brief)
    }
}

impl Reply {
    fn with_edits(self, copy: &Path, brief: &Brief) -> Result<Proposal, Fault> {
        let Self { why, scope, kind, state, more } = self;
        Ok(Proposal {
            edits: edits_to(read_copy(copy)?, brief, kind),
            why: why.unwrap_or_default(),
            scope,
            state,
            more,
        })
    }
}

/// The same, for a command that stays running or a Python function.
pub(in crate::builtin) struct PersistentEvolver(pub Server);

impl Evolver for PersistentEvolver {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let (scratch, mut call) = (tempfile::tempdir_in(self.0.folder.path())?, json!(brief));
        folder::write(brief.harness, scratch.path())?;
        let subject = Digest::of(call.to_string().as_bytes());
        call["harness"] = json!(scratch.path());
        reply(&self.0.call(subject, call)?.to_string())?.with_edits(scratch.path(), brief)
    }
}
