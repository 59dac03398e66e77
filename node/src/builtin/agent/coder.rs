//! The `claude`, `codex` and `pi` agents. The harness is deployed into the workspace as `deploy
//! --host` does it, so the program finds its instructions and skills as an engineer's would.

use std::{path::Path, sync::Arc};

use harness::{
    deploy::{self, Target, Written},
    git, hosts,
    input::Fixable,
};
use protocol::{Digest, File, Harness, HarnessPath, Resolved, text_of};

use super::{Agent, AgentConfig, Answer, Made, Request};
use crate::builtin::setup::{Setup, SetupError};
use crate::{
    model::{Coder, Program},
    work::{Fault, Handicap, Trace},
};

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

/// The checkout's instruction files of which most lines are the base's. A task's commit is often older
/// than the harness, and a line that an edit has taken out must not come back through it.
fn older_instructions(base: &Harness, folder: &Path) -> Vec<(HarnessPath, File)> {
    let older = |(path, file): (&HarnessPath, &File)| {
        let (place, ours) = (folder.join(path.as_str()), file.text()?);
        let found = std::fs::read_to_string(&place).ok().filter(|_| !place.is_symlink())?;
        let lines = found.lines().map(str::trim).filter(|line| !line.is_empty());
        let (known, other): (Vec<_>, Vec<_>) =
            lines.partition(|line| ours.lines().any(|own| own.trim() == *line));
        (known.len() > other.len()).then(|| (path.clone(), File::from_text(found)))
    };
    base.files().filter(|(path, _)| hosts::is_instructions(path.name())).filter_map(older).collect()
}

impl CoderAgent {
    pub fn new(coder: Coder) -> Result<Self, Fault> {
        Ok(Self { fingerprint: coder.fingerprint()?, coder })
    }

    /// Returns the files as the host sees them. In a checkout they are committed, so that the agent
    /// does not take them for someone's unfinished work.
    fn deploy(&self, resolved: &Resolved, folder: &Path) -> Result<Harness, Fault> {
        let host = self.coder.program.host();
        let [files, mut base] =
            [&resolved.harness, &resolved.base].map(|all| hosts::workspace(all, host).files);
        for (path, older) in older_instructions(&base, folder) {
            base.insert(path, older);
        }
        let failed = |error: &dyn std::error::Error| {
            Fault::Failed(format!("the harness cannot be put into the task's checkout: {error}"))
        };
        let target = Target { folder, last: &Written::default(), base: &base, force: true };
        let steps = target.beside(&files).map_err(|obstacle| failed(&obstacle))?.steps;
        for (path, file) in &steps {
            deploy::carry_out(&folder.join(path.as_str()), file.as_ref(), false)?;
        }
        if folder.join(".git").is_dir() && !steps.is_empty() {
            let paths: Vec<_> = steps.iter().map(|(path, _)| path.as_str()).collect();
            git::commit_paths(folder, &paths, "Update the instructions for agents")
                .map_err(|error| failed(&error))?;
        }
        Ok(files.without_links())
    }
}

impl Agent for CoderAgent {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (scratch, workspace) = (request.scratch, request.scratch.new_workspace()?);
        let files = self.deploy(request.harness, &workspace)?;
        let prompt = text_of(request.input);
        let Some(answer) = self.coder.run(&prompt, &workspace, &files, scratch.restarts())? else {
            scratch.start_over()?;
            return Err(Fault::Failed("a usage limit cut the session off".into()));
        };
        if let Some(handicap) = Trace::read(&answer.trace).handicap() {
            let (Handicap::Denied { tool: subject, .. } | Handicap::NoServer(subject)) = &handicap;
            let text = format!(
                "note: in task {}, {handicap}. `eval` counts a wrong answer after that as an error.\n  fix: {}",
                request.id,
                handicap.fix()
            );
            self.coder.shell.notice(subject.clone(), &text);
        }
        Ok(answer)
    }
}
