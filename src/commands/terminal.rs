//! What a command shows on standard error while it works.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
    sync::OnceLock,
};

use indicatif::{ProgressBar, ProgressStyle};
use node::{Action, Record};

use super::signals::on_signal;
use crate::{
    error::Result,
    observer::Observer,
    project::Project,
    text::{count, printable, word},
};

/// A line on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Opens a project whose work shows on the terminal, and ends cleanly on a signal.
pub fn open(folder: &Path) -> Result<Project> {
    Ok(Project::open(folder)?.with_observer(Terminal::counting("rollouts")))
}

#[derive(Default)]
pub struct Terminal {
    /// What its bar counts.
    steps: &'static str,
    /// It shows only on a terminal.
    bar: OnceLock<ProgressBar>,
}

impl Terminal {
    pub fn counting(steps: &'static str) -> Self {
        Self { steps, bar: OnceLock::new() }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Observer for Terminal {
    fn note(&self, text: &str) {
        match self.bar.get() {
            Some(bar) => bar.suspend(|| note(text)),
            None => note(text),
        }
    }

    fn progress(&self, done: u64, total: u64) {
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg} ({elapsed})");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(total).with_style(style).with_message(self.steps)
        });
        bar.set_position(done);
    }

    fn decided(&self, record: &Record) {
        let (action, text) = (word(record.action), &record.text);
        self.note(&match (record.action, &record.adaptations[..]) {
            (Action::Base, _) => text.clone(),
            (_, []) => format!("{action}: {text}"),
            (_, [one]) => format!("{action} {}: {text}", one.id().short()),
            (_, all) => format!("{action} a change of {}: {text}", count(all.len(), "adaptation")),
        });
    }

    fn stoppable(&self, stop: Box<dyn FnOnce() + Send>) {
        if let Err(error) = on_signal(stop) {
            self.note(&format!(
                "warning: a signal will end this at once, because none can be handled: {error}"
            ));
        }
    }
}
