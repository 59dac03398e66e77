//! The tools that a model may call: scripts and programs under `tools/`.
//!
//! A call is a line of text, so that it works with any model and any server.

use std::time::Duration;

use protocol::{File, Harness, HarnessPath, text_of};
use serde_json::Value;

use super::{Request, script};
use crate::{
    words::{clip, object_in},
    work::{Fault, Folders, Shell},
};

pub(crate) const FOLDER: &str = "tools/";
const CALL: &str = "CALL ";
const PROGRAM_TIME: Duration = Duration::from_secs(60);
const MAX_RESULT: usize = 2000;

fn all(harness: &Harness) -> impl Iterator<Item = (&str, &HarnessPath, &File)> {
    harness.files().filter_map(|(path, file)| {
        let name = path.as_str().strip_prefix(FOLDER)?.split('.').next()?;
        (path.extension() == "rhai" || file.executable()).then_some((name, path, file))
    })
}

/// The part of the system prompt that lists the tools, each with its opening comment.
pub(super) fn listing(harness: &Harness) -> Option<String> {
    let line = |(name, _, file): (&str, _, &File)| {
        let lines = file.text().unwrap_or_default().lines().filter(|line| !line.starts_with("#!"));
        let comment = lines.map_while(|line| line.strip_prefix("//").or(line.strip_prefix('#')));
        format!("\n- {name}:{}", String::from_iter(comment))
    };
    let tools: String = all(harness).map(line).collect();
    (!tools.is_empty()).then(|| format!("To use a tool, reply with the one line `{CALL}name {{\"argument\": value}}`, and you get its result. The tools:{tools}"))
}

/// Runs the tool that a reply calls, if it calls one. A failure is a result, for the model to read.
pub(super) fn answer_call(
    reply: &str,
    request: &Request,
    shell: &Shell,
    folders: &Folders,
) -> Result<Option<String>, Fault> {
    let harness = &request.harness.harness;
    let starts_line = |at: &usize| {
        matches!(reply[..*at].trim_end_matches('`').chars().next_back(), None | Some('\n'))
    };
    let start = reply.match_indices(CALL).map(|(at, _)| at).find(starts_line);
    let Some(start) = start.filter(|_| all(harness).next().is_some()) else { return Ok(None) };
    let call = reply[start + CALL.len()..].trim_start();
    let name = call.split([' ', '{', '(', '`', '\n']).next().unwrap_or_default();
    let arguments = object_in(call).unwrap_or(Value::Object(Default::default()));
    let result = match all(harness).find(|(known, ..)| *known == name) {
        None => Err(format!("there is no tool `{name}`")),
        Some((_, path, file)) if file.executable() => {
            let folder = folders.lend(request.harness)?;
            let mut call = shell.call("exec \"$EVOLVENET_HARNESS/$EVOLVENET_TOOL\"", PROGRAM_TIME);
            call.reads("EVOLVENET_HARNESS", folder.path()).env("EVOLVENET_TOOL", path.as_str());
            match call.run_with(&arguments).and_then(|finished| finished.succeeded(name)) {
                Ok(finished) => Ok(finished.stdout),
                Err(Fault::Failed(problem)) => Err(problem),
                Err(fault) => return Err(fault),
            }
        }
        Some((_, _, file)) => {
            match script::call(file.text().unwrap_or_default(), "run", &[&arguments], harness) {
                Ok(Some(result)) => Ok(text_of(&result).into_owned()),
                Ok(None) => Err("it has no function `run`".into()),
                Err(error) => Err(error.to_string()),
            }
        }
    };
    Ok(Some(match result {
        Ok(result) => format!("Result: {}", clip(result.trim(), MAX_RESULT)),
        Err(problem) => format!("The tool failed: {}", clip(&problem, MAX_RESULT)),
    }))
}
