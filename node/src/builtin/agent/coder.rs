//! The `claude` and `codex` agents. The harness is laid into the workspace, as a project's own
//! files would be, so the program finds its instructions and skills by itself.

use std::{path::Path, sync::Arc};

use protocol::{Digest, text_of};

use super::{Agent, AgentConfig, Answer, Made, Request};
use crate::builtin::setup::{Setup, SetupError};
use crate::{
    model::{Coder, Program},
    work::Fault,
};

const MCP_SERVERS: &str = ".mcp.json";

pub struct CoderAgent {
    coder: Coder,
    fingerprint: Digest,
}

pub(super) fn make(program: Program, config: &AgentConfig, setup: &Setup) -> Made {
    let coder =
        Coder { tools: config.tools.clone(), ..setup.coder(program, None, config.timeout())? };
    let fix = "install the program, and put it on the PATH";
    let agent = CoderAgent::new(coder).map_err(|fault| SetupError::Unusable {
        key: "agent.kind",
        why: fault.into(),
        fix,
    })?;
    Ok(Arc::new(agent))
}

impl CoderAgent {
    pub fn new(coder: Coder) -> Result<Self, Fault> {
        Ok(Self { fingerprint: coder.fingerprint()?, coder })
    }
}

impl Agent for CoderAgent {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (harness, workspace) = (&request.harness.harness, request.scratch.new_workspace()?);
        // A checkout may have a link where the harness has a file or a folder.
        for step in harness.files().flat_map(|(path, _)| {
            Path::new(path.as_str()).ancestors().collect::<Vec<_>>().into_iter().rev()
        }) {
            if !step.as_os_str().is_empty() && workspace.join(step).is_symlink() {
                std::fs::remove_file(workspace.join(step))?;
            }
        }
        harness::folder::write(harness, &workspace)?;
        let mcp = harness.get(MCP_SERVERS).map(|_| workspace.join(MCP_SERVERS));
        self.coder.run(&text_of(request.input), &workspace, mcp.as_deref())
    }
}
