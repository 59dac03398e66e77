//! Claude Code, through `claude -p`.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use protocol::Syntax;
use serde_json::{Map, Value, json};

use super::{
    driver::{Driver, Launch, Order},
    home::{Home, settings, users_folder},
    session::{Ending, Session, items, sum, text_in},
};
use crate::{Fault, work::Step};

const ARGUMENTS: &str = "-p --output-format stream-json --verbose --no-session-persistence \
                         --setting-sources project --permission-mode acceptEdits --strict-mcp-config";
const VARIABLES: [&str; 8] =
    ["ANTHROPIC_", "CLAUDE_CODE_", "DISABLE_", "AWS_", "CLOUD_ML_", "VERTEX_", "GOOGLE_", "AZURE_"];
const ACCESS: [&str; 11] = [
    "apiKeyHelper",
    "env",
    "model",
    "modelOverrides",
    "effortLevel",
    "alwaysThinkingEnabled",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
];
/// A hook of ours leaves this file in the home when an instruction file is loaded.
const LOADED: &str = "instructions-loaded";
/// Left alone it tries ten times in three minutes. A login may be renewed after the first.
const TRIES_TO_LOG_IN: u64 = 3;
const TRIES_TO_CONNECT: u64 = 6;

pub(super) struct Claude;

fn users() -> PathBuf {
    users_folder("CLAUDE_CONFIG_DIR", ".claude")
}

impl Driver for Claude {
    fn access(&self) -> Result<Map<String, Value>, Fault> {
        let mut keys = settings(&users().join("settings.json"), Syntax::Json)?;
        keys.retain(|key, _| ACCESS.contains(&key.as_str()));
        Ok(keys)
    }

    fn launch(&self, order: &Order, home: &mut Home) -> Result<Launch, Fault> {
        let project = settings(&order.folder.join(".claude/settings.json"), Syntax::Json);
        let project = Value::Object(project.unwrap_or_default());
        // These settings outrank the project's, where the user's own would not.
        let mut own = self.access()?;
        own.retain(|key, _| key == "env" || project.get(key).is_none());
        if let Some(Value::Object(variables)) = own.get_mut("env") {
            variables.retain(|name, _| project["env"].get(name).is_none());
        }
        // In a folder that nobody has trusted, the project's own permissions are ignored.
        let servers = order.files.text(".mcp.json").and_then(|text| Syntax::Json.read(text).ok());
        let names =
            servers.iter().filter_map(|file| file["mcpServers"].as_object()).flat_map(Map::keys);
        let is_odd = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        let allowed: Vec<_> = items(&project["permissions"]["allow"])
            .cloned()
            .chain(names.map(|name| format!("mcp__{}", name.replace(is_odd, "_")).into()))
            .chain(["Skill".into()])
            .collect();
        let above = order.folder.ancestors().skip(1).flat_map(|folder| {
            ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**"]
                .map(|name| folder.join(name).to_string_lossy().into_owned())
        });
        // With no harness, an instruction file in the folder is there to be edited, and not obeyed.
        let below = (order.files.files().len() == 0).then(|| "**/*.md".to_owned());
        let note = format!("touch \"$EVOLVENET_HOST_HOME/{LOADED}\"");
        let mut own = Value::Object(own);
        own["permissions"] = json!({"allow": allowed});
        own["claudeMdExcludes"] = above.chain(below).collect();
        own["autoMemoryEnabled"] = false.into();
        own["hooks"] =
            json!({"InstructionsLoaded": [{"hooks": [{"type": "command", "command": note}]}]});

        let mut launch = Launch::new(ARGUMENTS, &VARIABLES);
        launch.option("--settings", Some(home.write("ours.json", &own.to_string())?.display()));
        let servers =
            servers.map(|servers| home.write("servers.json", &servers.to_string())).transpose()?;
        launch.option("--mcp-config", servers.as_ref().map(|file| file.display()));
        launch.option("--model", order.model);
        launch.option(
            "--allowedTools",
            Some(order.tools.join(",")).filter(|tools| !tools.is_empty()),
        );
        launch.option("--max-budget-usd", order.money_left.map(|money| format!("{money:.4}")));
        // Outside a sandbox it keeps the user's folder, where `--setting-sources` hides all but the login.
        if order.is_sandboxed {
            home.lend(&users().join(".credentials.json"), order.is_sandboxed)?;
            launch.home_variable = Some("CLAUDE_CONFIG_DIR");
        }
        Ok(launch)
    }

    fn read(&self, event: &Value, session: &mut Session) {
        let name = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match (event["type"].as_str().unwrap_or_default(), event["subtype"].as_str()) {
            ("system", Some("init")) => {
                session.skills =
                    event["skills"].is_array().then(|| items(&event["skills"]).map(name).collect());
                let down = items(&event["mcp_servers"]).filter(|server| {
                    server["status"] == "failed" || server["status"] == "needs-auth"
                });
                session
                    .steps
                    .extend(down.map(|server| Step::NoServer { name: name(&server["name"]) }));
            }
            ("system", Some("api_retry")) => retry(event, session),
            ("rate_limit_event", _) if event["rate_limit_info"]["status"] == "rejected" => {
                let reset = event["rate_limit_info"]["resetsAt"].as_u64().map(Duration::from_secs);
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                let left = reset.and_then(|reset| reset.checked_sub(now));
                session.ending = Some(Ending::Limit("the usage limit is reached".into(), left));
            }
            ("assistant", _) if event["error"].is_string() => {
                let text = text_in(&event["message"]["content"]);
                session.ending = Some(match (event["error"].as_str(), session.ending.take()) {
                    (Some("authentication_failed" | "billing_error"), _) => Ending::NoAccess(text),
                    (Some("rate_limit"), Some(Ending::Limit(_, left))) => Ending::Limit(text, left),
                    (Some("rate_limit"), _) => Ending::Limit(text, None),
                    _ => Ending::Error(text),
                });
            }
            ("assistant", _) => {
                for block in items(&event["message"]["content"]) {
                    match block["type"].as_str() {
                        Some("tool_use") => {
                            session.call(&block["id"], &name(&block["name"]), &block["input"])
                        }
                        Some("text") => session.say(&name(&block["text"])),
                        _ => {}
                    }
                }
            }
            ("user", _) => results(event, session),
            ("result", _) => end(event, session),
            _ => {}
        }
    }

    fn finish(&self, home: &Home, session: &mut Session) {
        // The hook does not hold a session up, so that it has not run shows nothing.
        session.instructions = home.path().join(LOADED).exists().then_some(true);
    }
}

fn retry(event: &Value, session: &mut Session) {
    let (tries, status) = (event["attempt"].as_u64().unwrap_or(0), &event["error_status"]);
    let delay = Duration::from_millis(event["retry_delay_ms"].as_u64().unwrap_or(0));
    match event["error"].as_str() {
        Some("authentication_failed") if tries >= TRIES_TO_LOG_IN => {
            session.give_up(Ending::NoAccess(format!("the server answered {status}")))
        }
        // Work that is under way is worth some more tries.
        Some("rate_limit")
            if delay.as_secs() > 60 || tries >= TRIES_TO_LOG_IN && !session.has_replied() =>
        {
            session.give_up(Ending::Limit(format!("the server answered {status}"), Some(delay)))
        }
        _ if status.is_null() && tries >= TRIES_TO_CONNECT && !session.has_replied() => {
            session.give_up(Ending::Error("it cannot reach its model's server".into()))
        }
        _ => {}
    }
}

fn results(event: &Value, session: &mut Session) {
    for block in items(&event["message"]["content"]).filter(|block| block["type"] == "tool_result")
    {
        session.result(
            &block["tool_use_id"],
            &text_in(&block["content"]),
            block["is_error"] == true,
        );
    }
    // What a rule or a hook refuses is the harness at work, and no handicap.
    for refused in items(&event["tool_result_meta"]).filter(|meta| meta["refused_by"].is_string()) {
        session.close(&refused["id"]);
    }
}

fn end(result: &Value, session: &mut Session) {
    items(&result["permission_denials"]).for_each(|denial| session.deny(&denial["tool_use_id"]));
    // `usage` leaves subagents out, and `modelUsage` does not.
    let fields =
        ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let by_model = result["modelUsage"].as_object().into_iter().flat_map(Map::values);
    let tokens = by_model.map(|usage| sum(usage, &fields)).fold(0, u64::saturating_add);
    session.tokens = tokens.max(sum(&result["usage"], &["input_tokens", "output_tokens"]));
    session.money = result["total_cost_usd"].as_f64().unwrap_or(0.0);
    // A failed login is printed as if it were the answer.
    session.ending = Some(match (result["result"].as_str(), session.ending.take()) {
        (Some(text), _) if result["is_error"] != true => Ending::Answer(text.to_owned()),
        (_, Some(known @ (Ending::NoAccess(_) | Ending::Limit(..)))) => known,
        (Some(text), _) => Ending::of_message(text),
        (None, _) => Ending::Error(format!("{} {}", result["subtype"], result["errors"])),
    });
}
