//! Noticing that the agent, the evolver or the tasks have changed, and trying what is in use again.

use protocol::{Digest, Entry, TEAM};
use serde::{Deserialize, Serialize};

use super::{
    Action, LeftOut, Out, Record, Settings,
    installed::Installed,
    measure::{Halt, Measurer},
};

/// The first journal record, and the last round, after which results are those of today's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentChange {
    pub record: u64,
    pub round: u64,
}

/// What differs from the last run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Changes {
    pub agent: bool,
    pub evolver: bool,
    /// The tasks, or the rules by which they decide.
    pub gate: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Staleness {
    /// As [`Settings::context`] gave it for the last run.
    context: [Digest; 3],
    pub agent_change: Option<AgentChange>,
    /// Whether what is in use has yet to be tried with the changed agent.
    pub is_stale: bool,
}

impl Staleness {
    /// The digest of the agent and the judge that the node last ran with.
    pub fn agent(&self) -> Option<Digest> {
        Some(self.context[0]).filter(|agent| *agent != Digest::default())
    }

    pub fn evolver(&self) -> Digest {
        self.context[1]
    }

    /// Takes this run's context in place of the last one's.
    pub fn meet(&mut self, context: Option<[Digest; 3]>) -> Changes {
        let Some(context) = context else { return Changes::default() };
        let last = std::mem::replace(&mut self.context, context);
        let [agent, evolver, gate] = [0, 1, 2].map(|at| last[at] != context[at]);
        Changes { agent, evolver, gate }
    }

    /// Marks as stale all that was measured up to `round`, and says so in the journal.
    pub fn note_new_agent(&mut self, installed: &mut Installed, round: u64, out: &mut Out) {
        self.agent_change = Some(AgentChange { record: installed.history.next_record(), round });
        self.is_stale = !installed.entries().is_empty();
        if self.is_stale {
            let text = "the agent, its model or the judge has changed, so earlier measurements are \
                        stale, and the adaptations in use go on trial again";
            if installed.follows_network {
                tracing::warn!("{text}");
            }
            installed.record(Record::new(Action::Base, text), out);
        }
    }

    /// Puts what is in use on trial again, if the agent has changed since it was adopted.
    pub fn retry(
        &mut self,
        settings: &Settings,
        installed: &mut Installed,
        measurer: &mut Measurer,
        out: &mut Out,
    ) -> Result<(), Halt> {
        if !self.is_stale {
            return Ok(());
        }
        let (current, name) = (installed.current.clone(), settings.fingerprint);
        let in_use =
            current.entries.iter().filter(|entry| entry.scope.reaches(TEAM, settings.team()));
        let screening =
            match measurer.screen(&current, &current, &in_use.map(Entry::id).collect(), name, true)
            {
                Err(Halt::Spent) => return Ok(()),
                screening => screening?,
            };
        let harmful = &screening.harmful;
        installed.overlay.retain_locals(|local| !harmful.contains(&local.entry.id()));
        if installed.follows_network {
            let why = LeftOut::Harmful("it does harm with the changed agent".into());
            installed.overlay.left_out.extend(harmful.iter().map(|id| (*id, why.clone())));
        } else if !harmful.is_empty() {
            installed.install_next(current.without(harmful).entries, out);
        }
        for (ids, estimate) in screening.estimates {
            let action = if ids.is_subset(harmful) { Action::LeftOut } else { Action::Adopted };
            let fate = if action == Action::LeftOut { "does harm" } else { "stays in use" };
            let text = format!(
                "it was tried again because the agent has changed, and {fate}: {}",
                crate::words::in_trial(estimate)
            );
            let tried = current.entries.iter().filter(|entry| ids.contains(&entry.id()));
            let adaptations = tried.map(|entry| entry.adaptation.clone()).collect();
            let record =
                Record { adaptations, estimate: Some(estimate), ..Record::new(action, text) };
            installed.record(record, out);
        }
        (self.is_stale, measurer.changed) = (false, true);
        installed.refresh();
        Ok(())
    }
}
