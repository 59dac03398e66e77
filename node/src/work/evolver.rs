//! What the worker needs of an evolver.

use protocol::{Edit, Harness, Kind, Scope};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use serde_json::Value;

use super::skill_use::skill_uses;
pub use super::{episode::Episode, skill_use::SkillUse};
use crate::{Fault, machine::Rejected};

/// Runs the brief's tasks that have these ids with another harness. `None` means that the budget
/// does not cover it, that the agent failed, or that the harness may not be run.
pub type TryOut<'a> = dyn Fn(&Harness, &[&str]) -> Result<Option<Vec<Episode>>, Fault> + 'a;

/// All that an evolver is shown. Every failure and success ran with `harness`.
pub struct Brief<'a> {
    pub goal: &'a str,
    pub failures: Vec<Episode>,
    pub successes: Vec<Episode>,
    /// Episodes from real work, with whatever harness was in use then. They cannot be run again.
    pub experience: &'a [Episode],
    pub rejected: &'a [Rejected],
    /// The proposals on trial. They are not in `harness`, and a new one should differ from them.
    pub open: &'a [Rejected],
    /// What the evolver saved last time.
    pub state: &'a Value,
    pub harness: &'a Harness,
    pub try_out: &'a TryOut<'a>,
}

impl Brief<'_> {
    /// The skills that fired in its episodes, and those that should have.
    pub fn skills(&self) -> Vec<SkillUse> {
        skill_uses(self.harness, &self.failures, &self.successes)
    }
}

impl Serialize for Brief<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut brief = to.serialize_struct("Brief", 8)?;
        brief.serialize_field("goal", self.goal)?;
        brief.serialize_field("failures", &self.failures)?;
        brief.serialize_field("successes", &self.successes)?;
        brief.serialize_field("rejected", self.rejected)?;
        brief.serialize_field("open", self.open)?;
        brief.serialize_field("state", self.state)?;
        brief.serialize_field("skills", &self.skills())?;
        brief.serialize_field("experience", self.experience)?;
        brief.end()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub edits: Vec<(Kind, Edit)>,
    pub why: String,
    /// Where the edits are meant to apply. The default is everywhere.
    pub scope: Option<Scope>,
    /// Replaces the saved state.
    pub state: Option<Value>,
    /// With no edits, asks for this many more rollouts on visible tasks first.
    pub more: usize,
}

/// Proposes edits to a harness, from what happened on visible tasks.
pub trait Evolver: Send + Sync {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault>;
}
