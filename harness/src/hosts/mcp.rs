//! MCP servers. Claude Code's form is the one in between.

use protocol::{HarnessPath, Syntax, text_of};
use serde_json::{Map, Value, json};

use super::Host;

pub(super) type Servers = Map<String, Value>;

const COMMON: [&str; 6] = ["command", "args", "env", "type", "url", "headers"];

fn variable(value: &Value) -> Option<&str> {
    value
        .as_str()?
        .strip_prefix("${")?
        .strip_suffix('}')
        .filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A file's servers. What only its own host understands is added to `losses`.
pub(super) fn read(path: &HarnessPath, text: &str, losses: &mut Vec<String>) -> Servers {
    let settings = Syntax::of(path).map_or(Ok(Value::Null), |syntax| syntax.read(text));
    let settings = settings
        .inspect_err(|problem| losses.push(format!("it cannot be read: {problem}")))
        .unwrap_or_default();
    // A plugin may list its servers with no key around them.
    let is_server = |value: &Value| value["command"].is_string() || value["url"].is_string();
    let is_bare = fields(&settings).any(|(_, value)| is_server(value));
    let settings = if is_bare { json!({"mcpServers": settings}) } else { settings };
    let mut servers = Servers::new();
    for (key, value) in fields(&settings) {
        if !["mcpServers", "mcp_servers"].contains(&key.as_str()) {
            losses.push(format!("`{key}` has no counterpart"));
            continue;
        }
        for (name, own) in fields(value) {
            let mut server = json!({});
            for (key, value) in fields(own) {
                match key.as_str() {
                    "env" => {
                        fields(value).for_each(|(name, value)| server["env"][name] = value.clone())
                    }
                    "headers" | "http_headers" => fields(value)
                        .for_each(|(name, value)| server["headers"][name] = value.clone()),
                    "env_vars" => value
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(text_of)
                        .for_each(|name| server["env"][&*name] = format!("${{{name}}}").into()),
                    "env_http_headers" => fields(value).for_each(|(name, from)| {
                        server["headers"][name] = format!("${{{}}}", text_of(from)).into()
                    }),
                    "bearer_token_env_var" => {
                        server["headers"]["Authorization"] =
                            format!("Bearer ${{{}}}", text_of(value)).into()
                    }
                    known if COMMON.contains(&known) => server[key] = value.clone(),
                    _ => losses.push(format!("`{key}` of the server {name} has no counterpart")),
                }
            }
            if server.get("url").is_some() && server.get("type").is_none() {
                server["type"] = "http".into();
            }
            match own["enabled"] == false {
                true => losses.push(format!("the server {name} is switched off, and is left out")),
                false => drop(servers.insert(name.clone(), server)),
            }
        }
    }
    servers
}

/// Codex expands no variables, and has keys that name them.
fn for_codex(name: &str, server: &Value, losses: &mut Vec<String>) -> Value {
    let mut own: Value = fields(server)
        .filter(|(key, _)| ["command", "args", "url"].contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let (passed, literal): (Vec<_>, Vec<_>) =
        fields(&server["env"]).partition(|(key, value)| variable(value) == Some(key));
    literal.into_iter().for_each(|(key, value)| own["env"][key] = value.clone());
    if !passed.is_empty() {
        own["env_vars"] = passed.into_iter().map(|(key, _)| key.as_str()).collect();
    }
    for (header, value) in fields(&server["headers"]) {
        let bearer: Value =
            text_of(value).strip_prefix("Bearer ").filter(|_| header == "Authorization").into();
        match (variable(&bearer), variable(value)) {
            (Some(token), _) => own["bearer_token_env_var"] = token.into(),
            (_, Some(from)) => own["env_http_headers"][header] = from.into(),
            _ => own["http_headers"][header] = value.clone(),
        }
    }
    losses.extend(own.to_string().contains("${").then(|| {
        format!("codex does not expand the variables that are left in the server {name}")
    }));
    own
}

pub(super) fn write(host: Host, servers: &Servers, losses: &mut Vec<String>) -> String {
    if host == Host::ClaudeCode {
        return format!("{:#}\n", json!({"mcpServers": servers}));
    }
    let mut own = Servers::new();
    for (name, server) in servers {
        losses.extend(matches!(server["type"].as_str(), Some("sse" | "ws")).then(|| {
            format!("{host} speaks plain HTTP to the server {name}, and not {}", server["type"])
        }));
        let untyped = || {
            fields(server)
                .filter(|(key, _)| *key != "type")
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        own.insert(
            name.clone(),
            if host == Host::Codex { for_codex(name, server, losses) } else { untyped() },
        );
    }
    let text = match host {
        Host::Codex => toml::to_string(&json!({"mcp_servers": own})).ok(),
        _ => Syntax::Yaml.set("{}", &["mcp_servers".into()], Some(own.into())),
    };
    losses.extend(text.is_none().then(|| "the servers cannot be written in that form".into()));
    text.unwrap_or_default()
}
