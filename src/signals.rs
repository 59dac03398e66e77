//! Ending cleanly on Ctrl-C, SIGTERM and SIGHUP.

use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Failure, Result};

/// Calls `stop` on the first signal. A second one ends the process at once.
pub fn on_signal(stop: impl FnOnce() + Send + 'static) -> Result<()> {
    let listen = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let _context = runtime.enter();
        let signals = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        );
        drop(_context);
        std::io::Result::Ok((runtime, signals))
    };
    let (runtime, (mut interrupt, mut terminate, mut hangup)) =
        listen().map_err(|error| Failure::running(format!("cannot handle signals: {error}")))?;
    std::thread::spawn(move || {
        let mut wait = || {
            runtime.block_on(async { tokio::select!(_ = interrupt.recv() => (), _ = terminate.recv() => (), _ = hangup.recv() => ()) })
        };
        wait();
        stop();
        wait();
        std::process::exit(1);
    });
    Ok(())
}
