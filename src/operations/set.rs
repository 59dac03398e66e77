//! `set`: changing keys of `evolvenet.toml` from a script.

use std::path::Path;

use harness::input::{MAX_SETTINGS, Mistake, Source};
use protocol::Syntax;
use serde_json::{Value, json};

use crate::{
    error::{Result, cannot},
    project::Project,
    state::CONFIG,
    text::{Report, listed},
};

pub struct Changed(Vec<String>);

/// The file is made if there is none, and is left as it is if the result would be wrong.
pub fn set(folder: &Path, keys: &[(String, String)]) -> Result<Changed> {
    let file = folder.join(CONFIG);
    let empty = || Ok(Source { file: file.clone(), text: String::new() });
    let (mut source, mut changed) =
        (if file.exists() { Source::read(&file, MAX_SETTINGS) } else { empty() }?, Vec::new());
    for (key, value) in keys {
        let value = Some(serde_json::from_str(value).unwrap_or(json!(value)))
            .filter(|value| !value.is_null());
        let path: Vec<_> = key.split('.').map(String::from).collect();
        if source.toml::<Value>()?.pointer(&format!("/{}", path.join("/"))) != value.as_ref() {
            let refused = || {
                Mistake::new(
                    &file,
                    format!("`{key}` cannot be given that value"),
                    "name a key in a table, and a value without null in it",
                )
            };
            source.text = Syntax::Toml.set(&source.text, &path, value).ok_or_else(refused)?;
            changed.push(key.clone());
        }
    }
    Project::vet_settings(&source)?;
    if !changed.is_empty() || !file.exists() {
        harness::folder::write_atomically(&file, source.text.as_bytes(), 0o644)
            .map_err(cannot("write", &file))?;
    }
    Ok(Changed(changed))
}

impl Report for Changed {
    fn text(&self) -> String {
        match &self.0[..] {
            [] => format!("{CONFIG} has those values already."),
            keys => format!("Changed {} in {CONFIG}.", listed(keys)),
        }
    }

    fn json(&self) -> Value {
        json!({"changed": self.0})
    }
}
