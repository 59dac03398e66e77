//! Why a proposal was turned down.

use std::fmt;

use protocol::{Counts, Estimate};

use crate::{
    machine::measure::Refusal,
    words::{count, in_trial, on_hidden_tasks},
};

const SMOKE: &str = "with it, the agent fails its smoke test";

pub(super) enum Rejection {
    Invalid(Refusal),
    /// The agent's complaint, on a task that works without the proposal.
    BreaksAgent(String),
    Harms(Counts),
    Regresses(Counts),
    /// It helps some tasks and harms others, and is tried again under a narrower scope.
    Mixed(Counts),
    NoGain(Counts),
    /// It fixed none of the hidden tasks that were wrong, but only this many were.
    TooFewWrong(u32),
    /// Its trial has ended. `compared` is its comparison by itself, if it had one.
    Dropped {
        is_ruled_out: bool,
        estimate: Estimate,
        compared: Option<Counts>,
    },
}

impl Rejection {
    /// Whether it is never paid for again.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Invalid(refusal) => refusal.is_final(),
            Self::Dropped { is_ruled_out, .. } => *is_ruled_out,
            _ => true,
        }
    }

    pub fn rules_out_gain(&self) -> bool {
        self.is_final() && !matches!(self, Self::TooFewWrong(_))
    }

    /// An agent's complaint may quote a hidden task, and the evolver must not read one.
    pub fn for_evolver(&self) -> String {
        match self {
            Self::BreaksAgent(_) => SMOKE.into(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(refusal) => refusal.fmt(f),
            Self::BreaksAgent(complaint) => {
                write!(f, "{SMOKE}, a task that runs without it: {complaint}")
            }
            Self::Harms(counts) => f.write_str(&on_hidden_tasks(*counts)),
            Self::Regresses(counts) => write!(
                f,
                "{}, and `no_regressions` under [gate] lets none break",
                on_hidden_tasks(*counts)
            ),
            Self::Mixed(counts) => {
                write!(f, "{}, so it is tried for some tasks only", on_hidden_tasks(*counts))
            }
            Self::NoGain(counts) => write!(f, "no gain: {}", on_hidden_tasks(*counts)),
            Self::TooFewWrong(0) => f.write_str(
                "not shown to help: the hidden tasks that it applies to were all right already",
            ),
            Self::TooFewWrong(wrong) => write!(
                f,
                "not shown to help: it fixed nothing, but only {} had room to improve",
                count(*wrong, "hidden task")
            ),
            Self::Dropped { is_ruled_out, estimate, compared } => {
                f.write_str(if *is_ruled_out { "no gain: " } else { "not shown to help: " })?;
                f.write_str(&compared.map_or_else(|| in_trial(*estimate), on_hidden_tasks))
            }
        }
    }
}
