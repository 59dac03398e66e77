use std::{
    io::Write,
    path::{Path, PathBuf},
};

use node::evolver::Cards;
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

use crate::{
    failure::{Failure, Result, cannot},
    output::Output,
    project::Project,
    requests::node::Installed,
};

const OUTCOMES: &str = "outcomes.jsonl";
const MAX_OUTCOME: usize = 1 << 20;
const MAX_OUTCOMES: u64 = 256 << 20;

/// Serve the harness to any agent, as an MCP server on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  claude mcp add harness -- evolvenet -C ~/triage mcp")]
pub struct Mcp {}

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

struct Server(PathBuf);

impl Server {
    /// The project is read anew for each call, so that an agent gets each version as it comes.
    fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let Arguments { task, mut tags, limit, score, output, expected, feedback } =
            serde_json::from_value(arguments).map_err(Failure::input)?;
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
                let score = score
                    .filter(|score| (0.0..=1.0).contains(score))
                    .ok_or(Failure::input("give a `score` from 0 to 1"))?;
                let row = json!({"input": task, "expected": expected, "tags": tags, "output": output, "score": score, "feedback": feedback, "version": installed.version});
                let (line, path) = (format!("{row}\n"), project.home.make()?.join(OUTCOMES));
                if line.len() > MAX_OUTCOME
                    || path.metadata().is_ok_and(|file| file.len() > MAX_OUTCOMES)
                {
                    return Err(Failure::input(format!(
                        "an outcome is limited to 1 MiB, and {} to 256 MiB",
                        path.display()
                    )));
                }
                let appended = std::fs::File::options()
                    .create(true)
                    .append(true)
                    .open(&path)
                    .and_then(|mut file| file.write_all(line.as_bytes()));
                appended.map_err(cannot("write", &path))?;
                Ok(json!({"recorded": path.to_string_lossy()}))
            }
            _ => Err(Failure::input(format!("there is no tool `{tool}`"))),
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
            Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.message)]),
        };
        Ok(result.into())
    }
}

impl Mcp {
    pub fn run(self, folder: &Path) -> Result<Output> {
        Installed::minding_folder(&Project::open(folder)?)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Failure::running)?;
        runtime.block_on(async {
            let service = Server(folder.to_owned())
                .serve(rmcp::transport::stdio())
                .await
                .map_err(Failure::running)?;
            service.waiting().await.map_err(Failure::running)
        })?;
        Ok(Output::none())
    }
}
