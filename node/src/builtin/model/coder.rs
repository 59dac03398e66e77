//! Claude Code and Codex, run once in a scratch folder and apart from the user's own settings.

use std::{fs, path::Path, sync::Arc, time::Duration};

use protocol::{Digest, Hasher};
use serde_json::Value;

use super::SpendingCap;
use crate::work::{Fault, Shell, agent::Answer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Claude,
    Codex,
}

pub struct Coder {
    pub program: Program,
    pub model: Option<String>,
    /// Claude Code's rules for the tools that it may use beyond editing files.
    pub tools: Vec<String>,
    pub timeout: Duration,
    pub purse: Arc<SpendingCap>,
    pub shell: Arc<Shell>,
}

/// The least that a session costs, in tokens and money.
const LEAST: (u64, f64) = (1, 0.0001);
/// Settings reach the script as variables, so no text of the user's is ever parsed by the shell.
const CLAUDE: &str = r#"exec claude -p --output-format json --no-session-persistence --setting-sources project \
    --permission-mode acceptEdits --strict-mcp-config ${MCP:+--mcp-config "$MCP"} ${MODEL:+--model "$MODEL"} \
    ${TOOLS:+--allowedTools "$TOOLS"} ${MONEY:+--max-budget-usd "$MONEY"}"#;
const CODEX: &str = r#"exec codex exec --json --ephemeral --skip-git-repo-check --sandbox workspace-write ${MODEL:+-m "$MODEL"} -"#;

impl Coder {
    fn name(&self) -> &'static str {
        if self.program == Program::Claude { "claude" } else { "codex" }
    }

    /// Covers the installed program's version. `Err` says why it cannot be run.
    pub fn fingerprint(&self) -> Result<Digest, Fault> {
        let version = self
            .shell
            .call(&format!("{} --version", self.name()), self.timeout)
            .run(&[])?
            .succeeded(self.name())?;
        Ok(Hasher::new(self.name())
            .bytes(version.stdout)
            .value(&(&self.model, &self.tools))
            .finish())
    }

    /// `mcp` names the only MCP servers that it gets.
    pub(crate) fn run(
        &self,
        prompt: &str,
        folder: &Path,
        mcp: Option<&Path>,
    ) -> Result<Answer, Fault> {
        // What a session costs is known only afterwards, so none starts once a budget is reached.
        self.purse.reserve(LEAST)?;
        let mut call = self
            .shell
            .call(if self.program == Program::Claude { CLAUDE } else { CODEX }, self.timeout);
        call.writes("EVOLVENET_WORKSPACE", folder).inside(folder);
        call.env("MODEL", self.model.clone().unwrap_or_default())
            .env("TOOLS", self.tools.join(","))
            .env("MCP", mcp.unwrap_or(Path::new("")));
        call.env(
            "MONEY",
            self.purse.money_left().map(|money| format!("{money:.4}")).unwrap_or_default(),
        );
        // Codex reads instructions and servers from its home, so it gets a new one with only the login.
        let home = tempfile::tempdir()?;
        if self.program == Program::Codex {
            let own = std::env::var_os("CODEX_HOME")
                .map(Into::into)
                .or_else(|| Some(std::env::home_dir()?.join(".codex")));
            if let Some(login) = own
                .map(|own: std::path::PathBuf| own.join("auth.json"))
                .filter(|login| login.exists())
            {
                fs::copy(login, home.path().join("auth.json"))?;
            }
            call.writes("CODEX_HOME", home.path());
        }
        let mut finished = call.run(prompt.as_bytes())?;
        let (result, tokens, money) = if self.program == Program::Claude {
            read_claude(&finished.stdout)
        } else {
            read_codex(&finished.stdout)
        };
        self.purse.settle(LEAST, (tokens, money));
        let trace = std::mem::take(&mut finished.stdout);
        let output = match result {
            Some(Ending::Error(error)) => {
                return Err(Fault::Failed(format!("{} failed: {error}", self.name())));
            }
            Some(Ending::Answer(output)) if finished.status.success() => output,
            _ => {
                return Err(Fault::Failed(format!(
                    "{} ended with {} and no result: {}",
                    self.name(),
                    finished.status,
                    finished.last_words()
                )));
            }
        };
        Ok(Answer { output: output.trim().to_owned(), trace, tokens, money })
    }
}

/// What a program said last.
enum Ending {
    Answer(String),
    Error(String),
}

/// That, then tokens and money.
type Session = (Option<Ending>, u64, f64);

fn events(stdout: &str) -> Vec<Value> {
    match serde_json::from_str(stdout) {
        Ok(Value::Array(events)) => events,
        Ok(event) => vec![event],
        Err(_) => stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
    }
}

fn sum<'a>(usages: impl Iterator<Item = &'a Value>, fields: &[&str]) -> u64 {
    usages
        .flat_map(|usage| fields.iter().filter_map(|field| usage[field].as_u64()))
        .fold(0, u64::saturating_add)
}

fn read_claude(stdout: &str) -> Session {
    let Some(result) = events(stdout).into_iter().rfind(|event| event["type"] == "result") else {
        return (None, 0, 0.0);
    };
    // `usage` leaves subagents out, and `modelUsage` does not.
    let by_model = result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    let tokens = sum(
        by_model,
        &["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"],
    );
    let tokens =
        tokens.max(sum([&result["usage"]].into_iter(), &["input_tokens", "output_tokens"]));
    // A failed login is printed as if it were the answer.
    let outcome =
        match result["result"].as_str() {
            Some(text) if result["is_error"] != true => Ending::Answer(text.to_owned()),
            text => Ending::Error(text.map_or_else(
                || format!("{} {}", result["subtype"], result["errors"]),
                str::to_owned,
            )),
        };
    (Some(outcome), tokens, result["total_cost_usd"].as_f64().unwrap_or(0.0))
}

fn read_codex(stdout: &str) -> Session {
    let events = events(stdout);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let answer = events
        .iter()
        .rfind(|event| event["item"]["type"] == "agent_message")
        .map(|event| text(&event["item"]["text"]));
    // An `error` may be followed by a turn that completes after all, so the last word counts.
    let outcome = events.iter().rev().find_map(|event| match event["type"].as_str()? {
        "turn.completed" => Some(Ending::Answer(answer.clone().unwrap_or_default())),
        "turn.failed" => Some(Ending::Error(text(&event["error"]["message"]))),
        "error" => Some(Ending::Error(text(&event["message"]))),
        _ => None,
    });
    (
        outcome,
        sum(events.iter().map(|event| &event["usage"]), &["input_tokens", "output_tokens"]),
        0.0,
    )
}
