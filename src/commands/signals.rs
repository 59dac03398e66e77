//! Ending cleanly on Ctrl-C, SIGTERM and SIGHUP.

use tokio::signal::unix::{SignalKind, signal};

/// Calls `stop` on the first signal. A second one ends the process at once.
pub fn on_signal(stop: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate, mut hangup) = {
        let _context = runtime.enter();
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        )
    };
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
