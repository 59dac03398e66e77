//! `mcp`: the harness for any agent, as an MCP server.

use std::{io::Write, path::PathBuf};

use protocol::{Tags, Task};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::{Value, json};

use node::evolver::Cards;

use crate::{
    error::{Error, Result, cannot, errors_of},
    project::Project,
    requests::Installed,
};

const OUTCOMES: &str = "outcomes.jsonl";
const MAX_OUTCOME: usize = 1 << 20;
const MAX_OUTCOMES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    task: String,
    #[serde(default)]
    tags: Tags,
    limit: Option<usize>,
    score: Option<f64>,
    output: Option<String>,
    expected: Option<String>,
    feedback: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum BadCall {
    #[error("there is no tool `{0}`")]
    NoTool(String),
    #[error("give a `score` from 0 to 1")]
    Score,
    #[error("an outcome is limited to 1 MiB, and {} to 256 MiB", .0.display())]
    TooLarge(PathBuf),
}

errors_of!(input: BadCall);

struct Server(PathBuf);

impl Server {
    /// The project is read anew for each call, so that an agent gets each version as it comes.
    fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let Arguments { task, mut tags, limit, score, output, expected, feedback } =
            serde_json::from_value(arguments).map_err(Error::input)?;
        let project = Project::open(&self.0)?;
        let installed = Installed::of(&project)?;
        tags.extend(project.tags(installed.team.as_deref()));
        let resolved = installed.variant.for_task(&Task {
            input: task.as_str().into(),
            tags: tags.clone(),
            ..Task::default()
        });
        let file =
            |(path, text): (&protocol::HarnessPath, &str)| json!({"path": path, "text": text});
        let cards: Vec<_> = Cards::retrieve(&resolved.harness, &task)
            .into_iter()
            .take(limit.unwrap_or(3))
            .map(file)
            .collect();
        match tool {
            "get_harness" => {
                let files = resolved
                    .harness
                    .files()
                    .filter(|(path, _)| !path.as_str().starts_with("cards/"));
                let files: Vec<_> = files
                    .filter_map(|(path, content)| Some(file((path, content.text()?))))
                    .collect();
                Ok(json!({"version": installed.version, "files": files, "cards": cards}))
            }
            "search_cards" => Ok(json!({"cards": cards})),
            "report_outcome" => {
                let score =
                    score.filter(|score| (0.0..=1.0).contains(score)).ok_or(BadCall::Score)?;
                let row = json!({"input": task, "expected": expected, "tags": tags, "output": output, "score": score, "feedback": feedback, "version": installed.version});
                let (line, path) = (format!("{row}\n"), project.home.make()?.join(OUTCOMES));
                if line.len() > MAX_OUTCOME
                    || path.metadata().is_ok_and(|file| file.len() > MAX_OUTCOMES)
                {
                    return Err(BadCall::TooLarge(path).into());
                }
                let appended = std::fs::File::options()
                    .create(true)
                    .append(true)
                    .open(&path)
                    .and_then(|mut file| file.write_all(line.as_bytes()));
                appended.map_err(cannot("write", &path))?;
                Ok(json!({"recorded": path.to_string_lossy()}))
            }
            _ => Err(BadCall::NoTool(tool.into()).into()),
        }
    }
}

fn tool(name: &'static str, about: &'static str, mut properties: Value, required: &[&str]) -> Tool {
    properties["task"] = json!({"type": "string", "description": "The task's text."});
    properties["tags"] = json!({"type": "object", "additionalProperties": {"type": "string"}, "description": "What is known of the task beforehand."});
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Tool::new(name, about, schema.as_object().cloned().unwrap_or_default())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("evolvenet", env!("CARGO_PKG_VERSION")))
            .with_instructions("Call get_harness before a task, and follow its files. Call report_outcome afterwards.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let text = json!({"type": "string"});
        let outcome = json!({"score": {"type": "number", "minimum": 0, "maximum": 1}, "output": text, "expected": text, "feedback": text});
        Ok(ListToolsResult::with_all_items(vec![
            tool(
                "get_harness",
                "The instructions, skills and cards that apply to a task.",
                json!({}),
                &["task"],
            ),
            tool(
                "search_cards",
                "Notes from similar tasks, the best first.",
                json!({"limit": {"type": "integer", "minimum": 1}}),
                &["task"],
            ),
            tool(
                "report_outcome",
                "Record how a task went. It stays on this machine.",
                outcome,
                &["task", "score"],
            ),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match self.call(&request.name, request.arguments.unwrap_or_default().into()) {
            Ok(json) => CallToolResult::success(vec![ContentBlock::text(json.to_string())]),
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.to_string())]),
        };
        Ok(result.into())
    }
}

/// Serves on standard input and output, until the client goes away.
pub fn serve(project: &Project) -> Result<()> {
    Installed::minding_folder(project)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::failed)?;
    runtime.block_on(async {
        let service = Server(project.folder.clone())
            .serve(rmcp::transport::stdio())
            .await
            .map_err(Error::failed)?;
        service.waiting().await.map_err(Error::failed)
    })?;
    Ok(())
}
