//! Files that are one person's, and never part of a harness.

pub fn is_personal(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let is_env = (name == ".env" || name.starts_with(".env.") || name.ends_with(".env"))
        && !name.ends_with(".example");
    let credentials = [
        "auth.json",
        "credentials.json",
        ".credentials.json",
        ".claude.json",
        ".netrc",
        ".npmrc",
        ".pypirc",
        "id_rsa",
        "id_ed25519",
    ];
    let records = [
        "sessions",
        "history.jsonl",
        "projects",
        "todos",
        "memories",
        "logs",
        "worktrees",
        "shell-snapshots",
    ];
    is_env
        || credentials.contains(&name.as_str())
        || name.contains(".local.")
        || [".pem", ".key", ".p12"].iter().any(|ending| name.ends_with(ending))
        || path
            .split_once('/')
            .is_some_and(|(folder, rest)| folder.starts_with('.') && records.contains(&rest))
}
