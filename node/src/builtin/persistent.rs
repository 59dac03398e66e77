//! Starting a tool that stays running: a command, or a Python function behind the runner that is built in.

use std::{env, fs, io, path::PathBuf, time::Duration};

use protocol::{Digest, Hasher, text_of};
use serde::Deserialize;
use serde_json::Value;

use super::setup::{Setup, SetupError};
use crate::{
    Fault,
    work::{SESSION, Server, Way},
};

macro_rules! runner {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../python/evolvenet/runner/", $name)))),*] };
}

/// The package that calls a function. It is in the binary, so that Python needs nothing installed.
const RUNNER: [(&str, &str); 6] =
    runner!["__init__.py", "__main__.py", "cluster.py", "roles.py", "serve.py", "sources.py"];

#[derive(Clone, Copy)]
pub(super) enum Role {
    Agent,
    Judge,
    Evolver,
}

#[derive(Deserialize)]
struct Session {
    socket: PathBuf,
    roles: Vec<String>,
}

/// A server, and the digest of the code that answers.
pub(super) type Started = (Server, Digest);

impl Role {
    /// Its table, its key for a function, and its name in a sentence.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Agent => ["agent", "agent.python", "the agent"],
            Self::Judge => ["judge", "judge.python", "the judge"],
            Self::Evolver => ["evolver", "evolver.python", "the evolver"],
        }
    }

    fn unusable(self, fix: &'static str) -> impl Fn(Fault) -> SetupError {
        move |why| SetupError::Unusable { key: self.names()[1], why: why.into(), fix }
    }

    fn server(
        self,
        way: Way,
        opening: Option<Value>,
        setup: &Setup,
        timeout: Duration,
    ) -> Result<Server, SetupError> {
        let server = Server::new(self.names()[2], way, opening, setup.shell.clone(), timeout);
        server.map_err(Fault::from).map_err(self.unusable("make room in the temporary folder"))
    }

    pub fn command(
        self,
        command: &str,
        setup: &Setup,
        timeout: Duration,
    ) -> Result<Started, SetupError> {
        let way = Way::Command { command: command.into(), env: Vec::new() };
        Ok((self.server(way, None, setup, timeout)?, setup.shell.fingerprint(command)))
    }

    /// `opening` tells the runner what to call, and where. The function is imported now, so a mistake in it shows at once.
    pub fn python(
        self,
        mut opening: Value,
        setup: &Setup,
        timeout: Duration,
    ) -> Result<Started, SetupError> {
        opening["role"] = self.names()[0].into();
        let session =
            env::var(SESSION).ok().and_then(|json| serde_json::from_str::<Session>(&json).ok());
        let way = match session.filter(|session| session.roles.iter().any(|role| role == self.names()[0])) {
            Some(_) if setup.shell.sandbox().is_some() => {
                let why = Fault::Fatal("a function of a running Python program cannot be put into a sandbox".into());
                return Err(self.unusable("name it as \"module:function\", or remove [sandbox]")(why));
            }
            Some(session) => Way::Socket(session.socket),
            None => Way::Command {
                command: r#"PYTHONPATH="$EVOLVENET_FOLDERS${PYTHONPATH:+:$PYTHONPATH}" exec "$EVOLVENET_PROGRAM" -B -m evolvenet_runner"#.into(),
                env: vec![("EVOLVENET_PROGRAM", interpreter(setup).into())],
            },
        };
        let server = self.server(way, Some(opening), setup, timeout)?;
        let unusable = self.unusable("correct it, or name the Python that has its packages as `interpreter` at the top of this file");
        write_runner(&server).map_err(Fault::from).map_err(&unusable)?;
        let code = server.greet().map_err(unusable)?;
        Ok((server, Hasher::new("python 1").bytes(&*text_of(&code["fingerprint"])).finish()))
    }
}

fn write_runner(server: &Server) -> io::Result<()> {
    let package = server.folder.path().join("evolvenet_runner");
    fs::create_dir(&package)?;
    RUNNER.iter().try_for_each(|(name, text)| fs::write(package.join(name), text))
}

/// The one that is named, or that of the project's `.venv`, or the one that this program was installed with.
fn interpreter(setup: &Setup) -> PathBuf {
    let (project, beside) =
        (setup.shell.folder(), env::current_exe().unwrap_or_default().with_file_name("python3"));
    let is_installed_with =
        beside.parent().is_some_and(|bin| bin.with_file_name("pyvenv.cfg").exists());
    let found = [Some(project.join(".venv/bin/python3")), is_installed_with.then_some(beside)]
        .into_iter()
        .flatten()
        .find(|it| it.exists());
    let named = setup
        .interpreter
        .as_ref()
        .map(|name| if name.contains('/') { project.join(name) } else { name.into() });
    named.or(found).unwrap_or("python3".into())
}
