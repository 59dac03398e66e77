//! Taking a harness from someone's folder, without what is theirs alone.

use std::path::Path;

use protocol::{Harness, HarnessPath};

use crate::{folder, input::Mistake};

fn is_personal(path: &HarnessPath) -> bool {
    let name = path.name().to_lowercase();
    let is_env = (name == ".env" || name.starts_with(".env.") || name.ends_with(".env"))
        && !name.ends_with(".example");
    let credentials = [
        "auth.json",
        "credentials.json",
        ".credentials.json",
        ".netrc",
        ".npmrc",
        ".pypirc",
        "id_rsa",
        "id_ed25519",
    ];
    is_env
        || credentials.contains(&name.as_str())
        || name.contains(".local.")
        || ["pem", "key", "p12"].contains(&path.extension().as_str())
}

/// Reads a folder as a base. The names of the files that were left out are added to `left_out`.
pub fn read(root: &Path, left_out: &mut Vec<String>) -> Result<Harness, Mistake> {
    let all = folder::read_base(root)?;
    let (personal, shared): (Vec<_>, Vec<_>) = all.files().partition(|(path, _)| is_personal(path));
    left_out.extend(personal.iter().map(|(path, _)| path.to_string()));
    Ok(shared.into_iter().map(|(path, file)| (path.clone(), file.clone())).collect())
}
