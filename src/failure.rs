//! Why a command failed, and the exit code that says so.

use std::{fmt::Display, process::ExitCode};

use harness::input::Mistake;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::output::{Output, note};

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    code: u8,
    pub message: String,
    /// More fields for `--json`.
    detail: Value,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    /// Something went wrong while running.
    pub fn running(message: impl Display) -> Self {
        Self { code: 1, message: message.to_string(), detail: json!({}) }
    }

    /// The arguments, the configuration or an input is wrong.
    pub fn input(message: impl Display) -> Self {
        Self { code: 2, ..Self::running(message) }
    }

    pub fn with(self, detail: Value) -> Self {
        Self { detail, ..self }
    }

    pub fn report(mut self, json: bool) -> ExitCode {
        note(format!("error: {}", self.message));
        if json {
            self.detail["error"] = self.message.into();
            Output::new(self.detail, "").print(true);
        }
        self.code.into()
    }
}

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Self::input(&mistake).with(json!({"file": mistake.file.to_string_lossy(), "line": mistake.line, "fix": mistake.fix}))
    }
}

macro_rules! failures {
    ($kind:ident: $($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::$kind(error)
            }
        }
    )*};
}

failures!(running: net::Error, sim::Error, node::work::Fault);
failures!(input: node::OrderError, aggregator::OrderError);

impl From<protocol::StoreError> for Failure {
    fn from(error: protocol::StoreError) -> Self {
        Self::running(format!("{error}; restore it from a backup"))
    }
}

/// Turns an I/O error into a failure that names the file.
pub fn cannot(
    verb: &str,
    path: &std::path::Path,
) -> impl FnOnce(std::io::Error) -> Failure + use<> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| Failure::running(format!("{what}: {error}"))
}
