use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{
    failure::{Failure, Result, cannot},
    output::Output,
    project::CONFIG,
    state::{FOLDER, Home, Role},
    unit::Unit,
};

/// Make a project from a file that `export` wrote. Nothing in it is run
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet -C triage import triage.unit && evolvenet -C triage evolve"
)]
pub struct Import {
    file: PathBuf,
}

fn is_installed(program: &str, folder: &Path) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain([folder.to_owned()])
        .any(|place| place.join(program).exists())
}

impl Import {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let (unit, files, stored) = Unit::read(&super::beside(folder, &self.file))?;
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
                return Err(Failure::input(format!(
                    "nothing was written, because {} is in the way; import into a new folder with -C",
                    there.display()
                )));
            }
        }
        let home = Home::new(folder, Role::Node);
        home.make()?;
        for (path, file) in files.files() {
            let (target, is_state) =
                (folder.join(path.as_str()), path.as_str().starts_with(FOLDER));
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
                std::fs::set_permissions(
                    &target,
                    std::os::unix::fs::PermissionsExt::from_mode(mode),
                )
            };
            write().map_err(cannot("write", &target))?;
        }
        home.take()?.0.fill(&stored)?;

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
        let mut text = format!("Imported version {}. {}\n", unit.version, unit.goal);
        text.extend(
            (!missing.is_empty()).then(|| format!("It still needs {}.\n", missing.join(", "))),
        );
        text += &format!("{CONFIG} names commands that will run as you, so read it first.");
        Ok(Output::new(
            json!({"version": unit.version, "goal": unit.goal, "environment": needs, "missing": missing}),
            text,
        ))
    }
}
