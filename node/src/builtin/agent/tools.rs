//! The tools that a model may call: scripts and programs under `tools/`.
//!
//! They are offered through the API, and in the prompt as well: some servers ignore `tools` without a
//! word, and a call that is a line of text works with any of them.

use std::{sync::LazyLock, time::Duration};

use protocol::{File, Harness, HarnessPath, text_of};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{Request, script};
use crate::{
    model::{Tool, ToolCall},
    words::{clip, object_in},
    work::{Fault, Folders, Shell},
};

pub(crate) const FOLDER: &str = "tools/";
const CALL: &str = "CALL ";
/// Starts the line of an opening comment that has the JSON Schema of the arguments.
const SCHEMA: &str = "parameters:";
const PROGRAM_TIME: Duration = Duration::from_secs(60);
const MAX_RESULT: usize = 2000;

fn all(harness: &Harness) -> impl Iterator<Item = (&str, &HarnessPath, &File)> {
    harness.files().filter_map(|(path, file)| {
        let name = path.as_str().strip_prefix(FOLDER)?.split('.').next()?;
        (path.extension() == "rhai" || file.executable()).then_some((name, path, file))
    })
}

fn opening_comment(file: &File) -> impl Iterator<Item = &str> {
    let lines = file.text().unwrap_or_default().lines().filter(|line| !line.starts_with("#!"));
    lines.map_while(|line| line.strip_prefix("//").or(line.strip_prefix('#')))
}

/// The part of the system prompt that lists the tools, each with its opening comment.
pub(super) fn listing(harness: &Harness) -> Option<String> {
    let line = |(name, _, file)| format!("\n- {name}:{}", String::from_iter(opening_comment(file)));
    let tools: String = all(harness).map(line).collect();
    (!tools.is_empty()).then(|| format!("To use a tool, make a tool call. If you cannot make one, reply with the one line `{CALL}name {{\"argument\": value}}`, and you get its result. The tools:{tools}"))
}

/// Without a schema in its comment, a tool takes the arguments that its code reads from `args`.
fn parameters(file: &File) -> Value {
    static READ: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\bargs(?:\.get\(["']|\[["']|\.)(\w+)\b(\()?"#).expect("valid regex")
    });
    let stated =
        opening_comment(file).find_map(|line| object_in(line.trim().strip_prefix(SCHEMA)?));
    stated.unwrap_or_else(|| {
        let read =
            READ.captures_iter(file.text().unwrap_or_default()).filter(|it| it.get(2).is_none());
        let properties: Map<_, _> = read.map(|it| (it[1].to_owned(), json!({}))).collect();
        json!({"type": "object", "properties": properties})
    })
}

/// The tools whose names the APIs take.
pub(super) fn offered(harness: &Harness) -> Vec<Tool> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let mut tools: Vec<_> = all(harness)
        .filter(|(name, ..)| (1..=64).contains(&name.len()) && name.chars().all(is_plain))
        .map(|(name, _, file)| {
            let comment = opening_comment(file).filter(|line| !line.trim().starts_with(SCHEMA));
            let description = String::from_iter(comment).trim().to_owned();
            Tool { name: name.into(), description, parameters: parameters(file) }
        })
        .collect();
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    tools.dedup_by(|a, b| a.name == b.name);
    tools
}

/// The call that a reply makes by a line of text.
pub(super) fn call_in(reply: &str, harness: &Harness) -> Option<ToolCall> {
    let starts_line = |at: &usize| {
        matches!(reply[..*at].trim_end_matches('`').chars().next_back(), None | Some('\n'))
    };
    let start = reply.match_indices(CALL).map(|(at, _)| at).find(starts_line);
    let call = reply[start.filter(|_| all(harness).next().is_some())? + CALL.len()..].trim_start();
    let name = call.split([' ', '{', '(', '`', '\n']).next().unwrap_or_default();
    Some(ToolCall {
        id: String::new(),
        name: name.into(),
        arguments: object_in(call).unwrap_or(json!({})),
    })
}

/// Runs a tool. A failure is a result, for the model to read.
pub(super) fn run(
    ToolCall { name, arguments, .. }: &ToolCall,
    request: &Request,
    shell: &Shell,
    folders: &Folders,
) -> Result<String, Fault> {
    let harness = &request.harness.harness;
    let result = match all(harness).find(|(known, ..)| known == name) {
        _ if !arguments.is_object() => Err("its arguments are not a JSON object".into()),
        None => Err(format!("there is no tool `{name}`")),
        Some((_, path, file)) if file.executable() => {
            let folder = folders.lend(request.harness)?;
            let mut call = shell.call("exec \"$EVOLVENET_HARNESS/$EVOLVENET_TOOL\"", PROGRAM_TIME);
            call.reads("EVOLVENET_HARNESS", folder.path()).env("EVOLVENET_TOOL", path.as_str());
            match call.run_with(arguments).and_then(|finished| finished.succeeded(name)) {
                Ok(finished) => Ok(finished.stdout),
                Err(Fault::Failed(problem)) => Err(problem),
                Err(fault) => return Err(fault),
            }
        }
        Some((_, _, file)) => {
            match script::call(file.text().unwrap_or_default(), "run", &[arguments], harness) {
                Ok(Some(result)) => Ok(text_of(&result).into_owned()),
                Ok(None) => Err("it has no function `run`".into()),
                Err(error) => Err(error.to_string()),
            }
        }
    };
    Ok(match result {
        Ok(result) => format!("Result: {}", clip(result.trim(), MAX_RESULT)),
        Err(problem) => format!("The tool failed: {}", clip(&problem, MAX_RESULT)),
    })
}
