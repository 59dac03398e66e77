//! What it takes to run one host.

use std::path::Path;

use protocol::Harness;
use serde_json::{Map, Value};

use super::{home::Home, session::Session};
use crate::Fault;

/// One session that is to be run.
pub(super) struct Order<'a> {
    pub folder: &'a Path,
    /// The files of the harness that are in the folder. It is empty for a session with no harness.
    pub files: &'a Harness,
    pub model: Option<&'a str>,
    pub tools: &'a [String],
    pub money_left: Option<f64>,
    pub is_sandboxed: bool,
}

#[derive(Default)]
pub(super) struct Launch {
    pub arguments: Vec<String>,
    /// The variable that names the session's home, if it is to have one of its own.
    pub home_variable: Option<&'static str>,
    /// How the names of the variables start that it needs in a sandbox.
    pub variables: Vec<String>,
}

impl Launch {
    pub fn new(arguments: &str, variables: &[&str]) -> Self {
        Self {
            arguments: arguments.split(' ').map(Into::into).collect(),
            home_variable: None,
            variables: variables.iter().map(|start| start.to_string()).collect(),
        }
    }

    pub fn option(&mut self, flag: &str, value: Option<impl ToString>) {
        self.arguments.extend(value.into_iter().flat_map(|value| [flag.into(), value.to_string()]));
    }
}

pub(super) trait Driver {
    /// The user's own settings that say how to reach which model. No others of theirs are used.
    fn access(&self) -> Result<Map<String, Value>, Fault>;

    /// Fills the session's home.
    fn launch(&self, order: &Order, home: &mut Home) -> Result<Launch, Fault>;

    /// Takes in one line of the host's output.
    fn read(&self, event: &Value, session: &mut Session);

    /// Takes in what the host left in its home.
    fn finish(&self, _home: &Home, _session: &mut Session) {}
}
