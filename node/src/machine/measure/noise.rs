//! Whether an agent is steady: whether a change of score means that an edit mattered.

use std::sync::Arc;

use protocol::{File, Manifest, Resolved, apply};

use serde::{Deserialize, Serialize};

use super::{Halt, Measurer, rollouts_of};
use crate::machine::{Case, Rollout, Variant, plan::FIRST_PROBES};

/// How often the agent's score changed when a task was run again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    pub changed: usize,
    pub tasks: usize,
}

/// The harness with an empty comment added. A model at temperature 0 repeats itself exactly, and
/// still changes some answers on an edit like this.
fn with_meaningless_edit(resolved: &Arc<Resolved>) -> Arc<Resolved> {
    let manifest = Manifest::of(&resolved.harness).unwrap_or_default();
    let prose = resolved.harness.files().filter(|(path, _)| {
        manifest.is_learnable(path) && matches!(path.extension().as_str(), "md" | "txt")
    });
    // A file at the top is the most likely to be read for every task.
    let top = prose.min_by_key(|(path, _)| path.as_str().contains('/'));
    let Some((path, file)) = top else { return resolved.clone() };
    let mut harness = resolved.harness.clone();
    harness.insert(
        path.clone(),
        File::new([file.bytes(), b"\n<!-- -->\n"].concat(), file.executable()),
    );
    Arc::new(apply(&harness, []))
}

impl Measurer {
    pub(crate) fn noise(&self) -> Option<Noise> {
        self.state.noise
    }

    /// Whether the agent has been found noisy. One that has not been measured is not.
    pub(crate) fn is_known_noisy(&self) -> bool {
        self.state.noise.is_some_and(|noise| noise.changed > 0)
    }

    /// Whether scores change by themselves. It is measured once for each agent.
    pub(crate) fn is_noisy(&mut self, current: &Variant) -> Result<bool, Halt> {
        if self.state.noise.is_none() {
            let plan = self.settings.plan(&self.tasks);
            // These are run for the evolver anyway.
            let batch = if plan.most_proposals == 0 { FIRST_PROBES } else { plan.batch };
            let first = self.visible_from(0, batch);
            let mut noise = self.probe(current, &first, FIRST_PROBES.min(plan.repeated))?;
            if noise.changed == 0 {
                let hidden =
                    self.tasks.hidden[..plan.repeated.saturating_sub(noise.tasks / 2)].to_vec();
                let more = self.probe(current, &hidden, hidden.len())?;
                noise = Noise { changed: more.changed, tasks: noise.tasks + more.tasks };
            }
            (self.state.noise, self.changed) = (Some(noise), true);
        }
        Ok(self.is_known_noisy())
    }

    /// Runs `cases`, and the first `count` of them again with a meaningless edit.
    fn probe(
        &mut self,
        current: &Variant,
        cases: &[Arc<Case>],
        count: usize,
    ) -> Result<Noise, Halt> {
        let plain = rollouts_of(current, cases, 0);
        let edit = |rollout: &Rollout| Rollout {
            harness: with_meaningless_edit(&rollout.harness),
            case: rollout.case.clone(),
            repeat: (!self.settings.deterministic).into(),
        };
        let edited: Vec<_> = plain.iter().take(count).map(edit).collect();
        let mut second =
            self.results.all_of([&plain[..], &edited].concat())?.split_off(cases.len());
        let first = self.results.baseline(current, cases, 0)?;
        if second.iter().all(|mark| mark.error.is_some()) {
            // The agent does not put up with the edit, so only a plain repeat can tell.
            let again =
                |(plain, edited): (Rollout, Rollout)| Rollout { repeat: edited.repeat, ..plain };
            second = self.results.all_of(plain.into_iter().zip(edited).map(again).collect())?;
        }
        let both = first.iter().zip(&second).take(count);
        let both = both.filter(|(a, b)| a.error.is_none() && b.error.is_none());
        Ok(Noise {
            changed: both.clone().filter(|(a, b)| a.score != b.score).count(),
            tasks: both.count(),
        })
    }
}
