//! What a command prints at its end: its result on standard output, or its error.

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::terminal::note;
use crate::{
    error::{Error, Result},
    operations::eval::failures_json,
    requests::{self, Reply, Request, socket::ask_older},
    state::Home,
    text::{Report, printable},
};

/// One result, for a program and for a person.
#[derive(Deserialize)]
pub struct Output {
    pub json: Value,
    pub text: String,
}

impl Output {
    pub fn new(json: Value, text: impl Into<String>) -> Self {
        Self { json, text: text.into() }
    }

    pub fn of(result: &impl Report) -> Self {
        Self::new(result.json(), result.text())
    }

    /// For a command that has used standard output itself.
    pub fn none() -> Self {
        Self::new(Value::Null, "")
    }

    /// The reply of whichever member a folder holds.
    pub fn ask<T: Report + TryFrom<Reply, Error = Error>>(
        folder: &Path,
        request: Request,
    ) -> Result<Self> {
        Self::of_reply::<T>(&Home::find(folder), request, |request| requests::ask(folder, request))
    }

    /// What `ask` returns. A process of the first release, still running after an upgrade, is left to
    /// render its own reply.
    pub fn of_reply<T: Report>(
        home: &Home,
        request: Request,
        ask: impl FnOnce(Request) -> Result<T>,
    ) -> Result<Self> {
        match ask(request.clone()) {
            Err(Error::OlderProcess) => ask_older(home, &request),
            reply => Ok(Self::of(&reply?)),
        }
    }

    pub fn print(&self, json: bool) -> ExitCode {
        if self.json.is_null() {
            return ExitCode::SUCCESS;
        }
        let text = if json {
            format!("{:#}", self.json)
        } else {
            printable(self.text.trim_end_matches('\n'))
        };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                note(format!("error: cannot print the result: {error}"));
                ExitCode::FAILURE
            }
            _ => ExitCode::SUCCESS,
        }
    }
}

/// Prints an error. The exit code is 2 if the input is at fault, and otherwise 1.
pub fn fail(error: &Error, json: bool) -> ExitCode {
    note(format!("error: {error}"));
    let mut detail = json!({});
    match error {
        Error::Mistake(mistake) => {
            detail = json!({"file": mistake.file.to_string_lossy(), "line": mistake.line, "fix": mistake.fix});
        }
        Error::NoTaskRan { tasks, failed } => {
            detail["tasks"] = json!(tasks);
            failures_json(failed, &mut detail);
        }
        _ => {}
    }
    if json {
        detail["error"] = error.to_string().into();
        Output::new(detail, "").print(true);
    }
    ExitCode::from(if error.is_of_input() { 2 } else { 1 })
}
