//! An agent that stays running: a persistent command or a Python function, here or on a Ray cluster.

use std::{collections::BTreeMap, fs, sync::Arc};

use protocol::{Digest, HarnessPath, Hasher, text_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Agent, AgentConfig, Answer, Made, Request,
    command::{CommandAgent, cards_for},
};
use crate::{
    builtin::{
        persistent::Role,
        setup::{Setup, SetupError},
    },
    template,
    words::clip,
    work::{Fault, Folders, Server},
};

/// As for a command.
const MAX_OUTPUT: usize = 1 << 20;
const MAX_TRACE: usize = 256 << 10;

/// Where rollouts run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Engine {
    #[default]
    Local,
    Ray,
}

/// `[agent.ray]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RayConfig {
    pub address: Option<String>,
    /// How many rollouts share one of Ray's processes.
    pub threads: Option<std::num::NonZeroU16>,
    /// Ray's options for each of those, such as `num_gpus`.
    pub options: Map<String, Value>,
}

struct PersistentAgent {
    /// First, so that its copies go before the folder that they are in.
    folders: Folders,
    server: Server,
    /// Whether it is in a sandbox or on another machine, where no workspace is.
    is_apart: bool,
    fingerprint: Digest,
}

#[derive(Deserialize)]
struct Reply {
    output: Value,
    #[serde(default)]
    trace: String,
    #[serde(default)]
    tokens: u64,
    #[serde(default)]
    money: f64,
    #[serde(default)]
    artifacts: BTreeMap<HarnessPath, String>,
}

pub(in crate::builtin) fn make(config: &AgentConfig, setup: &Setup) -> Made {
    let (is_remote, timeout) = (config.engine == Engine::Ray, config.timeout());
    let is_sandboxed = setup.shell.sandbox().is_some();
    let clash = |key, other| Err(SetupError::Clash { table: "agent", key, other });
    let ray = is_remote.then(|| json!({"settings": config.ray, "jobs": config.jobs.unwrap_or(1), "seconds": timeout.as_secs_f64()}));
    let versioned = |(server, code)| {
        (server, Hasher::new("persistent agent").digest(code).bytes(&config.version).finish())
    };
    let (server, fingerprint) = match (&config.python, &config.command) {
        _ if is_remote && is_sandboxed => {
            return clash("engine", "[sandbox], which cannot confine another machine");
        }
        (Some(function), _) => versioned(Role::Agent.python(
            json!({"function": function, "ray": ray}),
            setup,
            timeout,
        )?),
        (None, _) if is_remote && config.persistent => return clash("engine", "`persistent`"),
        (None, Some(command)) if is_remote => {
            // Where a command runs is no part of what it is, so its results stay cached.
            let local =
                CommandAgent::new(command.clone(), timeout, &config.version, setup.shell.clone());
            (
                Role::Agent.python(json!({"command": command, "ray": ray}), setup, timeout)?.0,
                local.fingerprint(),
            )
        }
        (None, command) => versioned(Role::Agent.command(
            command.as_deref().unwrap_or_default(),
            setup,
            timeout,
        )?),
    };
    Ok(Arc::new(PersistentAgent {
        folders: Folders::inside(server.folder.path()),
        server,
        is_apart: is_remote || is_sandboxed,
        fingerprint,
    }))
}

impl Agent for PersistentAgent {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (Request { id, tags, seed, .. }, workspace) = (request, request.scratch.workspace());
        if workspace.is_some() && self.is_apart {
            return Err(Fault::Fatal(format!(
                "task {id} needs a workspace, which an agent that stays running cannot reach from Ray or a sandbox\n  \
                 fix: use a plain `command` on this machine"
            )));
        }
        let (harness, digest) = (self.folders.lend(request.harness)?, request.harness.digest);
        let input = template::fill_named(&request.harness.harness, request.input)?.input;
        // A larger number is not exact in JavaScript.
        let call = json!({
            "id": id, "input": input, "tags": tags, "harness": harness.path(), "digest": digest,
            "seed": seed >> 11, "cards": cards_for(request), "workspace": workspace,
        });
        let reply = self.server.call(Hasher::new("rollout").number(*seed).finish(), call)?;
        let wrong = |why: String| Fault::Failed(format!("the agent's reply is wrong: {why}"));
        let Reply { output, trace, tokens, money, artifacts } =
            Reply::deserialize(reply).map_err(|error| wrong(error.to_string()))?;
        let output = text_of(&output).into_owned();
        if output.len() > MAX_OUTPUT {
            return Err(wrong(format!("its `output` is over {} MiB", MAX_OUTPUT >> 20)));
        }
        for (name, text) in artifacts {
            let place = request.scratch.artifacts()?.join(name.as_str());
            place.parent().into_iter().try_for_each(fs::create_dir_all)?;
            fs::write(place, text)?;
        }
        Ok(Answer { output, trace: clip(&trace, MAX_TRACE), tokens, money })
    }
}
