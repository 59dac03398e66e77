use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use node::Goal;
use protocol::{File, Harness, HarnessPath, Manifest, Stored, Syntax};
use serde_json::json;

use crate::{
    failure::{Failure, Result, cannot},
    output::{Output, count, some_of},
    project::{CONFIG, Project},
    requests::{
        Request,
        node::{Installed, ask},
    },
    state::KEY,
    unit::{Environment, Unit},
};

/// Write the project as one checked file: its goal, needs, harness, versions and evidence
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet export --with-tasks triage.unit")]
pub struct Export {
    #[arg(default_value = "project.unit")]
    file: PathBuf,
    /// Add the tasks, their splits and their runs, so that a paused run resumes elsewhere
    #[arg(long)]
    with_tasks: bool,
    /// Add the node's secret key, and allow secrets in the project's files
    #[arg(long)]
    with_key: bool,
}

/// Adds a file, or all under a folder, as `name`. Links are not followed.
fn add(files: &mut Harness, from: &Path, name: &str) -> Result<()> {
    for entry in walkdir::WalkDir::new(from)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file() || entry.depth() == 0 && from.is_file())
    {
        let inside = entry.path().strip_prefix(from).unwrap_or(from).to_string_lossy();
        let path = HarnessPath::new(format!("{name}/{inside}").trim_end_matches('/'))
            .map_err(Failure::input)?;
        let runs =
            fs::metadata(entry.path()).is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
        files.insert(
            path,
            File::new(fs::read(entry.path()).map_err(cannot("read", entry.path()))?, runs),
        );
    }
    Ok(())
}

fn inside(path: &Path) -> Option<HarnessPath> {
    HarnessPath::new(path.to_str()?.trim_start_matches("./").trim_end_matches('/')).ok()
}

fn environment(project: &Project) -> Environment {
    let config = &project.config;
    let commands = [&config.agent.command, &config.judge.command, &config.evolver.command]
        .into_iter()
        .flatten();
    let mut programs: BTreeSet<_> = commands
        .filter_map(|command| command.split_whitespace().find(|word| !word.contains('=')))
        .map(str::to_owned)
        .collect();
    let kinds = [format!("{:?}", config.agent.kind), format!("{:?}", config.evolver.kind)]
        .concat()
        .to_lowercase();
    programs.extend(
        ["claude", "codex"]
            .into_iter()
            .filter(|program| kinds.contains(program))
            .map(str::to_owned),
    );
    programs.extend(
        config.sandbox.iter().filter(|sandbox| sandbox.wrapper.is_none()).map(|_| "bwrap".into()),
    );
    let models = || {
        [Some(&config.model), config.evolver.model.as_ref(), config.judge.model.as_ref()]
            .into_iter()
            .flatten()
    };
    Environment {
        programs: Vec::from_iter(programs),
        variables: models()
            .filter_map(|model| model.key_env.clone())
            .chain(config.sandbox.iter().flat_map(|sandbox| sandbox.env.clone()))
            .collect(),
        models: models().filter_map(|model| model.name.clone()).collect(),
    }
}

impl Export {
    fn files(&self, project: &Project) -> Result<Harness> {
        let (config, mut files, mut text) =
            (&project.config, Harness::default(), project.source.text.clone());
        // What lies outside the project folder gets a place inside it.
        let mut place = |key: &str, path: &Path| match inside(path) {
            Some(name) => name.to_string(),
            None => {
                let name =
                    path.file_name().map_or(key.into(), |name| name.to_string_lossy().into_owned());
                text = Syntax::Toml
                    .set(&text, &[key.into()], Some(name.as_str().into()))
                    .unwrap_or(text.clone());
                name
            }
        };
        let (harness, tasks) = (place("harness", &config.harness), place("tasks", &config.tasks));
        if project.harness_folder().exists() {
            let own = project.read_harness()?;
            let named = own.files().filter_map(|(path, file)| {
                Some((HarnessPath::new(&format!("{harness}/{path}")).ok()?, file.clone()))
            });
            files = named.collect();
        }
        let commands = [&config.agent.command, &config.judge.command, &config.evolver.command]
            .into_iter()
            .flatten();
        let words = commands
            .flat_map(|command| command.split('>').next().unwrap_or_default().split_whitespace())
            .map(|word| word.trim_matches(['"', '\'', ';']));
        let is_program = |name: &HarnessPath| {
            project.folder.join(name.as_str()).is_file()
                && name.as_str() != tasks
                && !harness::import::is_personal(name.as_str())
        };
        for name in words.filter_map(|word| inside(word.as_ref())).filter(is_program) {
            add(&mut files, &project.folder.join(name.as_str()), name.as_str())?;
        }
        let mut state = vec!["deployed", "meter"];
        state.extend(self.with_key.then_some(KEY));
        if self.with_tasks {
            state.extend(["splits.json", "runs"]);
            add(&mut files, &project.source.beside(&config.tasks), &tasks)?;
            config.judge.database.iter().filter_map(|path| inside(path)).try_for_each(|name| {
                add(&mut files, &project.folder.join(name.as_str()), name.as_str())
            })?;
        }
        state.iter().try_for_each(|name| {
            add(
                &mut files,
                &project.home.folder.join(name),
                &format!("{}/node/{name}", crate::state::FOLDER),
            )
        })?;
        files.insert(HarnessPath::new(CONFIG).map_err(Failure::input)?, File::from_text(text));
        Ok(files)
    }

    pub fn run(self, folder: &Path) -> Result<Output> {
        let (project, file) = (Project::open(folder)?, folder.join(&self.file));
        let installed = Installed::minding_folder(&project)?;
        let packed = ask(&project, Request::Backup)?.json;
        let unpack = |(key, value): (&String, &serde_json::Value)| {
            Some((key.clone(), STANDARD.decode(value.as_str()?).ok()?.into()))
        };
        let mut stored =
            Stored(packed.as_object().into_iter().flatten().filter_map(unpack).collect());

        if !self.with_tasks {
            let mut scanner = project.equip(Goal::Rest, installed.team.as_deref())?.worker.scanner;
            let quotes = |adaptation: &&protocol::Adaptation| {
                let edits = adaptation
                    .edits()
                    .iter()
                    .map(|edit| (adaptation.kind(), edit.clone()))
                    .collect();
                scanner
                    .screen(edits, String::new(), adaptation.claim.clone(), &installed.variant.base)
                    .edits
                    .iter()
                    .any(|(_, _, hit)| hit.is_some())
            };
            let private: Vec<_> = node::strip_tasks(&mut stored)?
                .iter()
                .filter(quotes)
                .map(|adaptation| adaptation.id().short())
                .collect();
            if !private.is_empty() {
                return Err(Failure::input(format!(
                    "nothing was written, because the versions hold text from tasks, or a secret, in {}\n  fix: use --with-tasks, and send the file only where the tasks may go",
                    some_of(&private, 5)
                )));
            }
        }
        let (files, goal) =
            (self.files(&project)?, Manifest::of(&installed.variant.base).unwrap_or_default().goal);
        // The versions hold the base as it is, so a secret in it cannot be left out.
        let is_secret = |(path, file): &(&HarnessPath, &File)| {
            let is_state = path.as_str().starts_with(crate::state::FOLDER)
                || project.config.tasks.ends_with(path.as_str());
            !is_state
                && (harness::import::is_personal(path.as_str())
                    || file
                        .text()
                        .is_some_and(|text| harness::secrets::redacted(path, text).is_some()))
        };
        if let Some((path, _)) = files
            .files()
            .chain(installed.variant.base.files())
            .find(is_secret)
            .filter(|_| !self.with_key)
        {
            return Err(Failure::input(format!(
                "nothing was written, because {path} looks secret or personal\n  fix: move the secret into a variable, or use --with-key"
            )));
        }
        let unit = Unit::new(
            goal,
            environment(&project),
            installed.version,
            self.with_tasks,
            &files,
            &stored,
        );
        harness::folder::write_atomically(&file, &unit.to_bytes(), 0o600)
            .map_err(cannot("write", &file))?;
        let holds =
            |what: &str, is_in: bool| format!("{what} {}in it.", if is_in { "" } else { "not " });
        let text = format!(
            "Wrote version {} and {} to {}. {} {}",
            installed.version,
            count(files.files().len(), "file"),
            file.display(),
            holds("The tasks are", self.with_tasks),
            holds("The key is", self.with_key)
        );
        Ok(Output::new(
            json!({"file": file.to_string_lossy(), "version": installed.version, "hash": installed.hash, "tasks": self.with_tasks, "key": self.with_key}),
            text,
        ))
    }
}
