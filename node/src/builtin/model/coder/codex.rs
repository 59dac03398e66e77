//! Codex, through `codex exec`.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use protocol::Syntax;
use serde_json::{Map, Value, json};

use super::{
    driver::{Driver, Launch, Order},
    home::{Home, settings, users_folder},
    session::{Ending, Session, items, sum, text_in},
};
use crate::{Fault, work::Step};

const VARIABLES: [&str; 4] = ["OPENAI_", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_REFRESH_"];
/// With every key that starts with `model`, but for the one that names instructions.
const ACCESS: [&str; 14] = [
    "openai_base_url",
    "chatgpt_base_url",
    "oss_provider",
    "service_tier",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
    "preferred_auth_method",
    "project_doc_max_bytes",
    "sandbox_workspace_write",
    "shell_environment_policy",
    "check_for_update_on_startup",
    "features",
    "analytics",
    "feedback",
];
/// How a call's output says that it needed a person's approval.
const REFUSALS: [&str; 3] =
    ["approval policy is Never", "approval policy is never", "rejected by user approval settings"];
/// With no network it would wait for ever.
const TRIES_TO_CONNECT: u32 = 3;

pub(super) struct Codex;

fn users() -> PathBuf {
    users_folder("CODEX_HOME", ".codex")
}

fn files_named(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).max_depth(8).into_iter().flatten();
    walk.filter(move |entry| is_wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.into_path())
}

impl Driver for Codex {
    fn access(&self) -> Result<Map<String, Value>, Fault> {
        let mut keys = settings(&users().join("config.toml"), Syntax::Toml)?;
        let profile =
            keys.get("profile").and_then(|name| keys.get("profiles")?.get(name.as_str()?));
        keys.extend(profile.and_then(Value::as_object).cloned().unwrap_or_default());
        keys.retain(|key, _| {
            ACCESS.contains(&key.as_str())
                || key.starts_with("model") && !key.contains("instructions")
        });
        Ok(keys)
    }

    fn launch(&self, order: &Order, home: &mut Home) -> Result<Launch, Fault> {
        let mut config = Value::Object(self.access()?);
        config["approval_policy"] = "never".into();
        config["projects"] = json!({order.folder.to_string_lossy(): {"trust_level": "trusted"}});
        for personal in ["memories", "plugins", "apps"] {
            config["features"][personal] = false.into();
        }
        // It loads these whatever its home is.
        let skills = std::env::home_dir().unwrap_or_default().join(".agents/skills");
        let personal = files_named(&skills, |name| name == "SKILL.md");
        let off = personal.map(|path| json!({"path": path.to_string_lossy(), "enabled": false}));
        config["skills"] = json!({"config": off.collect::<Vec<_>>()});
        let own =
            order.files.text(".codex/config.toml").and_then(|text| Syntax::Toml.read(text).ok());
        for (name, server) in own.iter().filter_map(|own| own["mcp_servers"].as_object()).flatten()
        {
            let mut approved = server.as_object().cloned().unwrap_or_default();
            approved.insert("default_tools_approval_mode".into(), "approve".into());
            approved.insert("required".into(), true.into());
            config["mcp_servers"][name] = approved.into();
        }
        let text = toml::to_string(&config)
            .map_err(|error| Fault::Failed(format!("codex's settings: {error}")))?;
        home.write("config.toml", &text)?;
        home.lend(&users().join("auth.json"), order.is_sandboxed)?;

        // It reads providers' keys from this file too.
        if let Ok(variables) = fs::read_to_string(users().join(".env")) {
            home.write(".env", &variables)?;
        }

        let mut launch = Launch::new("exec --json --skip-git-repo-check", &VARIABLES);
        // Its own sandbox cannot start inside another.
        launch.option(
            "--sandbox",
            Some(if order.is_sandboxed { "danger-full-access" } else { "workspace-write" }),
        );
        launch.option("-m", order.model);
        // The hooks of a harness run only once their team's owner has approved them.
        let has_hooks = order.files.get(".codex/hooks.json").is_some()
            || own.is_some_and(|own| own["hooks"].is_object());
        launch.arguments.extend(has_hooks.then(|| "--dangerously-bypass-hook-trust".into()));
        launch.arguments.push("-".into());
        let providers = config["model_providers"].as_object().into_iter().flat_map(Map::values);
        let named = providers.flat_map(|provider| {
            let headers =
                provider["env_http_headers"].as_object().into_iter().flat_map(Map::values);
            headers.chain([&provider["env_key"]])
        });
        launch.variables.extend(
            named.filter_map(Value::as_str).filter(|name| !name.is_empty()).map(Into::into),
        );
        Ok(Launch { home_variable: Some("CODEX_HOME"), ..launch })
    }

    fn read(&self, event: &Value, session: &mut Session) {
        let (item, id) = (&event["item"], &event["item"]["id"]);
        match (event["type"].as_str().unwrap_or_default(), item["type"].as_str()) {
            ("item.completed", Some("agent_message")) => {
                session.say(&text_in(item));
                session.ending = Some(Ending::Answer(text_in(item)));
            }
            (
                "item.completed",
                Some(kind @ ("command_execution" | "mcp_tool_call" | "file_change")),
            ) => {
                let first = |keys: &[&str]| {
                    keys.iter().map(|key| &item[key]).find(|value| !value.is_null())
                };
                let input = first(&["command", "arguments", "changes"]).unwrap_or(&Value::Null);
                let output = first(&["aggregated_output", "result", "error"]).map(text_in);
                session.call(id, item["tool"].as_str().unwrap_or(kind), input);
                session.result(id, &output.unwrap_or_default(), item["status"] == "failed");
            }
            ("turn.completed", _) => {
                session.tokens += sum(&event["usage"], &["input_tokens", "output_tokens"]);
                session.ending.get_or_insert(Ending::Answer(String::new()));
            }
            ("turn.failed", _) => {
                session.ending = Some(Ending::of_message(&text_in(&event["error"]["message"])))
            }
            ("error", _) if text_in(&event["message"]).contains("waiting for network") => {
                session.retries += 1;
                if session.retries >= TRIES_TO_CONNECT && !session.has_replied() {
                    session.give_up(Ending::Error("it cannot reach its model's server".into()));
                }
            }
            _ => {}
        }
    }

    /// Its output leaves out what it loaded, and every call that it refused. Its transcript has both.
    fn finish(&self, home: &Home, session: &mut Session) {
        let sessions = home.path().join("sessions");
        let transcripts = files_named(&sessions, |name| name.ends_with(".jsonl"));
        // Their names start with the time, and those of subagents come later.
        let Some(file) = transcripts.min().and_then(|path| fs::File::open(path).ok()) else {
            return;
        };
        let streamed = std::mem::take(&mut session.steps);
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let mut commands = Vec::new();
        for line in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
            if line["type"] == "response_item" {
                take_item(&line["payload"], &mut commands, session);
            } else if line["payload"]["item"]["type"] == "CommandExecution" {
                commands.push(line["payload"]["item"].clone());
            }
        }
        if !session.steps.iter().any(|step| !matches!(step, Step::Said { .. })) {
            session.steps = streamed;
        }
    }
}

fn has_failed(command: &Value) -> bool {
    command["exit_code"].as_i64().is_some_and(|code| code != 0)
}

/// Whether a command failed because Codex's sandbox kept it from writing, or is broken.
fn was_confined(command: &Value) -> bool {
    let output = text_in(&command["aggregated_output"]);
    has_failed(command)
        && (output.starts_with("bwrap: ") || output.contains("Read-only file system"))
}

/// A call is a script, and `commands` are the shell commands that it has run.
fn take_item(item: &Value, commands: &mut Vec<Value>, session: &mut Session) {
    let (id, kind) = (&item["call_id"], item["type"].as_str().unwrap_or_default());
    if kind.ends_with("_call") {
        let input = item.get("input").or(item.get("arguments")).unwrap_or(&item["action"]);
        session.call(id, item["name"].as_str().unwrap_or(kind), input);
    } else if kind.ends_with("_call_output") {
        let (text, mut commands) = (text_in(&item["output"]), std::mem::take(commands));
        // One that the sandbox has blocked gets no event, and shows only if the script prints its result.
        let printed = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        if commands.is_empty() {
            let as_event = |result: Value| json!({"exit_code": result["exit_code"], "aggregated_output": result["output"]});
            commands.extend(printed.filter(|result| result["exit_code"].is_i64()).map(as_event));
        }
        let is_broken = text.starts_with("Script failed");
        let outputs =
            Vec::from_iter(commands.iter().map(|command| text_in(&command["aggregated_output"])));
        let result = if is_broken || outputs.is_empty() { text.clone() } else { outputs.concat() };
        session.result(id, &result, is_broken || commands.iter().any(has_failed));
        // A file that a command prints may have such words too.
        let is_refused = |words: &&str| {
            text.contains(words) && !outputs.iter().any(|output| output.contains(words))
        };
        if REFUSALS.iter().any(is_refused) || commands.iter().any(was_confined) {
            session.deny(id);
        }
    } else if item["role"] == "assistant" {
        session.say(&text_in(&item["content"]));
    } else {
        for text in items(&item["content"]).map(text_in) {
            let is_instructions = text.starts_with("# AGENTS.md instructions");
            *session.instructions.get_or_insert(false) |= is_instructions;
            session.instructions_shown.extend(is_instructions.then(|| text.clone()));
            if let Some((_, list)) = text.split_once("### Available skills") {
                let names =
                    list.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(": "));
                session.skills = Some(names.map(|(name, _)| name.to_owned()).collect());
            } else if let Some(named) = text.strip_prefix("<skill>\n<name>") {
                // The task named it, so Codex put it in by itself.
                session
                    .steps
                    .extend(named.split('<').next().map(|name| Step::Skill { name: name.into() }));
            }
        }
    }
}
