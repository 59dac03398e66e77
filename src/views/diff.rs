//! `diff`: what changed between two versions.

use harness::diff;
use protocol::{HarnessPath, Tags, resolve};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Catalogue;
use crate::{error::Result, text::Report};

#[derive(Serialize, Deserialize)]
pub struct Diff {
    files: Vec<HarnessPath>,
    diff: String,
}

impl Catalogue<'_> {
    /// By default, from the base to what is in use.
    pub fn diff(&self, from: Option<u64>, to: Option<u64>, tags: Tags) -> Result<Diff> {
        let tags = self.tags.clone().into_iter().chain(tags).collect();
        let of = |number| {
            self.numbered(number)
                .map(|(version, base)| resolve(&base, &version.entries, &tags).harness)
        };
        let before = from.map_or_else(|| Ok((*self.base).clone()), of)?;
        let after = to.map_or_else(|| Ok(resolve(&self.base, &self.entries, &tags).harness), of)?;
        let files = diff::changed_paths(&before, &after).into_iter().cloned().collect();
        Ok(Diff { files, diff: diff::unified(&before, &after) })
    }
}

impl Report for Diff {
    fn text(&self) -> String {
        if self.diff.is_empty() {
            "The two versions have the same files. Adaptations that apply only to some tasks show with `--tag KEY=VALUE`.".into()
        } else {
            self.diff.clone()
        }
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
