//! Ending or pausing a project's commands.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use crate::{Fault, lock};

const POLL: Duration = Duration::from_millis(100);

/// Ends all commands: on a signal, or when the time budget is used up.
#[derive(Default)]
pub struct Stop {
    requested: AtomicBool,
    is_impatient: AtomicBool,
    deadline: Mutex<Option<Instant>>,
}

impl Stop {
    pub fn request(&self) {
        self.requested.store(true, Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.requested.load(Relaxed)
    }

    /// From now on a usage limit is an error, and is not waited out.
    pub fn refuse_pauses(&self) {
        self.is_impatient.store(true, Relaxed);
    }

    pub(crate) fn allows_pauses(&self) -> bool {
        !self.is_impatient.load(Relaxed)
    }

    /// Waits, unless it is stopped first. The time that the machine sleeps counts.
    pub(crate) fn pause(&self, time: Duration) -> Result<(), Fault> {
        let (awake, wall) = (Instant::now(), SystemTime::now());
        while awake.elapsed().max(wall.elapsed().unwrap_or_default()) < time {
            if self.is_due() {
                return Err(Fault::Stopped);
            }
            std::thread::sleep(POLL.min(time));
        }
        Ok(())
    }

    pub(super) fn set_deadline(&self, deadline: Option<Instant>) {
        *lock(&self.deadline) = deadline;
    }

    pub(crate) fn is_due(&self) -> bool {
        let deadline = *lock(&self.deadline);
        self.is_requested() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
