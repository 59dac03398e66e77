//! `import`: a project from a file that `export` wrote.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::unit::{Environment, Unit};
use crate::{
    error::{Error, Result, cannot},
    requests::socket,
    state::{CONFIG, FOLDER, Home, Role},
    text::{Report, listed},
};

#[derive(Debug, thiserror::Error)]
#[error("nothing was written, because {} is in the way; import into a new folder with -C", .0.display())]
struct InTheWay(PathBuf);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is a folder, and `import` reads a file that `evolvenet export` wrote\n  fix: to start a \
     project from the harness in that folder, run `evolvenet init --from {0}`"
)]
struct IsFolder(String);

#[derive(Serialize)]
pub struct Imported {
    version: u64,
    goal: String,
    environment: Environment,
    /// What it needs that this machine lacks.
    missing: Vec<String>,
}

fn is_installed(program: &str, folder: &Path) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain([folder.to_owned()])
        .any(|place| place.join(program).exists())
}

pub fn import(folder: &Path, file: &Path) -> Result<Imported> {
    if file.is_dir() {
        return Err(Error::input(IsFolder(file.display().to_string())));
    }
    let (unit, files, stored) = Unit::read(file)?;
    let steps = files.files().flat_map(|(path, file)| {
        Path::new(path.as_str())
            .ancestors()
            .zip([Some(file)].into_iter().chain(std::iter::repeat(None)))
    });
    for (step, file) in steps
        .filter(|(step, _)| *step != Path::new(""))
        .chain([(Path::new(FOLDER), None), (Path::new(CONFIG), None)])
    {
        let there = folder.join(step);
        let is_same = || {
            file.map_or(there.is_dir() && step != Path::new(FOLDER), |file| {
                std::fs::read(&there).is_ok_and(|bytes| bytes == file.bytes())
            })
        };
        if there.is_symlink() || there.exists() && !is_same() {
            return Err(Error::input(InTheWay(there)));
        }
    }
    let home = Home::new(folder, Role::Node);
    home.make()?;
    for (path, file) in files.files() {
        let (target, is_state) = (folder.join(path.as_str()), path.as_str().starts_with(FOLDER));
        let mode = if is_state {
            0o600
        } else if file.executable() {
            0o755
        } else {
            0o644
        };
        let write = || {
            std::fs::create_dir_all(target.parent().unwrap_or(folder))?;
            std::fs::write(&target, file.bytes())?;
            std::fs::set_permissions(&target, std::os::unix::fs::PermissionsExt::from_mode(mode))
        };
        write().map_err(cannot("write", &target))?;
    }
    socket::take(&home)?.0.fill(&stored)?;

    let needs = &unit.environment;
    let programs = needs
        .programs
        .iter()
        .filter(|program| !is_installed(program, folder))
        .map(|program| format!("the program {program}"));
    let variables = needs
        .variables
        .iter()
        .filter(|name| std::env::var_os(name).is_none())
        .map(|name| format!("the variable {name}"));
    let missing: Vec<_> = programs
        .chain(variables)
        .chain((!unit.has_tasks).then(|| "the task file".into()))
        .collect();
    Ok(Imported { version: unit.version, goal: unit.goal, environment: unit.environment, missing })
}

impl Report for Imported {
    fn text(&self) -> String {
        let mut text = format!("Imported the project, at version {}.\n", self.version);
        text.extend((!self.goal.is_empty()).then(|| format!("Its goal: {}\n", self.goal)));
        if !self.missing.is_empty() {
            text += &format!("It still needs {}.\n", listed(&self.missing));
        }
        format!(
            "{text}{CONFIG} names commands that will run as you, so read it first. Next: `evolvenet check`."
        )
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
