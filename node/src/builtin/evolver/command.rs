//! The `command` evolver: any program that edits a scratch copy of the harness.

use std::{path::Path, sync::Arc, time::Duration};

use harness::{diff, folder};
use protocol::{Edit, Harness, Kind, Scope};
use serde::Deserialize;
use serde_json::Value;

use super::{Brief, Evolver, Proposal};
use crate::work::{Fault, Shell};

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
        let Reply { why, scope, kind, state, more } = reply(&finished.stdout)?;
        let edits = edits_to(read_copy(scratch.path())?, brief, kind);
        Ok(Proposal { edits, why: why.unwrap_or_default(), scope, state, more })
    }
}
