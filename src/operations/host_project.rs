//! The project that `init --from` writes for a harness that a host runs.

use std::path::Path;

use node::model::Program;
use protocol::Harness;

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

/// The project's files, by name. It has no tasks yet.
pub(super) fn files(program: Program, repository: &Path) -> Vec<(&'static str, String)> {
    let repository = repository.canonicalize().unwrap_or_else(|_| repository.to_owned());
    let config = CONFIG
        .replace("PROGRAM", program.name())
        .replace("REPOSITORY", &serde_json::json!(repository.to_string_lossy()).to_string());
    vec![("evolvenet.toml", config), ("tasks.jsonl", String::new())]
}
