//! The project that `init --from` writes for a harness that a host runs.

use std::path::{Path, PathBuf};

use harness::hosts;
use node::model::Program;
use protocol::Harness;
use serde_json::json;

use super::tasks::test_runners;
use crate::project::EVALS;

const CONFIG: &str = include_str!("../../templates/host/evolvenet.toml");

/// The host that a harness shows most signs of. Of equals, one that is installed.
pub(super) fn likeliest(harness: &Harness) -> Program {
    let has = |starts: &[&str]| {
        starts.iter().filter(|start| harness.under(start).next().is_some()).count()
    };
    let is_installed = |program: Program| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).any(|folder| folder.join(program.name()).is_file())
    };
    let signs = [
        (Program::Pi, has(&[".pi/skills/", ".pi/prompts/", ".pi/settings.json"])),
        (Program::Codex, has(&["AGENTS.md", ".agents/skills/", ".codex"])),
        (Program::Claude, has(&["CLAUDE.md", ".claude", ".mcp.json"])),
    ];
    let best = signs
        .into_iter()
        .max_by_key(|(program, signs)| (*signs > 0, is_installed(*program), *signs));
    best.map_or(Program::Claude, |(program, _)| program)
}

/// Takes the skills' evals out of a harness, where the agent would read its answers. Returns the files
/// among them that hold tasks.
pub(super) fn take_evals(harness: &mut Harness) -> Vec<String> {
    let folders: Vec<_> =
        hosts::skills(harness).iter().map(|skill| format!("{}{EVALS}/", skill.folder())).collect();
    let mut lists = Vec::new();
    for folder in &folders {
        let holds_tasks = |name: &str, text: &str| {
            name == "evals.json"
                || name.ends_with(".json")
                    && !name.contains('/')
                    && text.contains("\"should_trigger\"")
        };
        let files: Vec<_> = harness
            .files()
            .filter_map(|(path, file)| {
                Some((path.clone(), path.as_str().strip_prefix(folder)?.to_owned(), file.clone()))
            })
            .collect();
        let found = files
            .iter()
            .filter(|(_, name, file)| holds_tasks(name, file.text().unwrap_or_default()));
        let found: Vec<_> = found.map(|(path, ..)| path.to_string()).collect();
        if !found.is_empty() {
            files.iter().for_each(|(path, ..)| drop(harness.remove(path.as_str())));
        }
        lists.extend(found);
    }
    lists
}

/// A path from the project's folder: relative if the project is inside it, so that they can move together.
fn seen_from(project: &Path, source: &Path) -> PathBuf {
    let [project, source] =
        [project, source].map(|path| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    match project.strip_prefix(&source).map(|down| down.components().count()) {
        Ok(0) => ".".into(),
        Ok(depth) => std::iter::repeat_n("..", depth).collect(),
        Err(_) => source,
    }
}

/// The project's files, by name. Its only tasks are the `evals` in `source`.
pub(super) fn files(
    program: Program,
    project: &Path,
    source: &Path,
    evals: &[String],
) -> Vec<(&'static str, String)> {
    let named = seen_from(project, source);
    let rules: Vec<_> =
        test_runners(source).iter().map(|runner| format!("Bash({runner}:*)")).collect();
    let tools = match program {
        Program::Claude if !rules.is_empty() => {
            format!("tools = {}", json!(rules).to_string().replace("\",\"", "\", \""))
        }
        _ => "# tools = [\"Bash(make:*)\"]".into(),
    };
    let config = CONFIG.replace("PROGRAM", program.name()).replace("TOOLS", &tools);
    let config = config.replace("REPOSITORY", &json!(named.to_string_lossy()).to_string());
    let line =
        |file: &String| format!("{}\n", json!(format!("file://{}", named.join(file).display())));
    vec![("evolvenet.toml", config), ("tasks.jsonl", evals.iter().map(line).collect())]
}
