//! `prune`: removing the oldest runs.

use node::work::{Pruned, RunLog};
use serde_json::{Value, json};

use crate::{
    error::{Result, cannot},
    project::Project,
    text::{Report, count},
};

/// Without `megabytes`, the project's own bound holds.
pub fn prune(project: &Project, megabytes: Option<u64>) -> Result<Pruned> {
    let (state, own) = (project.home.make()?, project.config.node.room_for_runs());
    let room = megabytes.map_or(own, |megabytes| megabytes.saturating_mul(1 << 20));
    RunLog::on_disk(state, false).and_then(|log| log.prune(room)).map_err(cannot("prune", state))
}

impl Report for Pruned {
    fn text(&self) -> String {
        let runs = |number, bytes: u64| {
            format!("{} ({:.1} MiB)", count(number, "run"), bytes as f64 / f64::from(1 << 20))
        };
        let (removed, kept) =
            (runs(self.removed, self.removed_bytes), runs(self.kept, self.kept_bytes));
        match (self.removed, self.kept) {
            (0, 0) => "No run is stored, so there is nothing to remove.".into(),
            (0, _) => format!("Nothing was removed: the limit has room for the {kept} stored."),
            (_, 0) => format!("Removed {removed}, which is all that was stored."),
            _ => format!("Removed the oldest {removed}, and kept {kept}."),
        }
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
