//! Ending cleanly on Ctrl-C, SIGTERM and SIGHUP, and at once on SIGQUIT.

use std::sync::Mutex;

use node::lock;
use tokio::signal::unix::{SignalKind, signal};

type Stop = Box<dyn FnOnce() + Send>;

/// What the first signal calls. `None` until signals are handled.
static STOPS: Mutex<Option<Vec<Stop>>> = Mutex::new(None);

/// Calls `stop` on the first signal. A second one, or SIGQUIT, ends the process and its commands at once.
pub fn on_signal(stop: Stop) -> std::io::Result<()> {
    let mut stops = lock(&STOPS);
    if stops.is_none() {
        listen()?;
    }
    stops.get_or_insert_default().push(stop);
    Ok(())
}

fn listen() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _context = runtime.enter();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    std::thread::spawn(move || {
        let mut is_patient = || {
            runtime.block_on(async {
                tokio::select! {
                    _ = interrupt.recv() => true,
                    _ = terminate.recv() => true,
                    _ = hangup.recv() => true,
                    _ = quit.recv() => false,
                }
            })
        };
        if is_patient() {
            let stops = lock(&STOPS).replace(Vec::new());
            stops.into_iter().flatten().for_each(|stop| stop());
            is_patient();
        }
        node::work::exit_with_commands(1);
    });
    Ok(())
}
