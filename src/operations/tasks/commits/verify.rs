//! Whether a repository task proves anything: it must fail when nothing is done, and pass with the real change.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use node::tasks::Case;

use super::record::Skip;
use crate::{
    error::Result,
    project::{StandIn, StandIns},
};

/// Before a fix, tests may never end. They get this many times as long as they took after it.
const PATIENCE: u32 = 5;
const LEAST_TIME: Duration = Duration::from_secs(20);

/// Why it is no task, with the end of what its tests printed.
pub type Rejection = (Skip, String);

/// Runs it twice in each way, exactly as a rollout would be run.
pub fn verify(stand_ins: &StandIns, case: &Arc<Case>) -> Result<Option<Rejection>> {
    let (mut stand_ins, started) = (stand_ins.clone(), Instant::now());
    let steps = [
        (StandIn::RealChange, Skip::CannotRun, Skip::FailsAfter),
        (StandIn::Idle, Skip::HangsBefore, Skip::PassesBefore),
        (StandIn::RealChange, Skip::Flaky, Skip::Flaky),
        (StandIn::Idle, Skip::Flaky, Skip::Flaky),
    ];
    for (stand_in, on_error, on_surprise) in steps {
        match stand_ins.run(stand_in, std::slice::from_ref(case))?.remove(0) {
            Err(error) => return Ok(Some((on_error, error.to_string()))),
            Ok(judgement)
                if (judgement.score >= 1.0) != matches!(stand_in, StandIn::RealChange) =>
            {
                return Ok(Some((on_surprise, judgement.feedback)));
            }
            Ok(_) => {
                stand_ins.timeout =
                    stand_ins.timeout.min(LEAST_TIME.max(started.elapsed() * PATIENCE))
            }
        }
    }
    Ok(None)
}
