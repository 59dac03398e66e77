//! The `claude`, `codex` and `pi` agents. The harness is deployed into the workspace as `deploy
//! --host` does it, so the program finds its instructions and skills as an engineer's would.

use std::{fs, path::Path, sync::Arc};

use harness::{
    deploy::{self, Target, Written},
    git, hosts,
    input::Fixable,
};
use protocol::{Digest, Harness, Resolved, text_of};

use super::{Agent, AgentConfig, Answer, Made, Request};
use crate::builtin::setup::{Setup, SetupError};
use crate::{
    model::{Coder, Program},
    template,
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

/// Where most lines of a checkout's instruction file are the base's, leaves only its other lines. A
/// task's commit is often older than the harness, and a line that an edit has taken out must not come
/// back through it. Returns the files that it has changed.
fn take_out_older_instructions<'a>(
    base: &'a Harness,
    folder: &Path,
) -> std::io::Result<Vec<&'a str>> {
    let mut rewritten = Vec::new();
    for (path, file) in base.files().filter(|(path, _)| hosts::is_instructions(path.name())) {
        let (place, ours) = (folder.join(path.as_str()), file.text().unwrap_or_default());
        let is_inside = place.canonicalize().is_ok_and(|real| {
            folder.canonicalize().is_ok_and(|top| real == top.join(path.as_str()))
        });
        let Some(found) = is_inside.then(|| fs::read_to_string(&place).ok()).flatten() else {
            continue;
        };
        let lines = found.lines().filter(|line| !line.trim().is_empty());
        let (known, own): (Vec<_>, Vec<_>) =
            lines.partition(|line| ours.lines().any(|it| it.trim() == line.trim()));
        if known.len() > own.len() && found != ours {
            rewritten.push(path.as_str());
            fs::write(place, if own.is_empty() { ours.to_owned() } else { own.join("\n") + "\n" })?;
        }
    }
    Ok(rewritten)
}

impl CoderAgent {
    pub fn new(coder: Coder) -> Result<Self, Fault> {
        Ok(Self { fingerprint: coder.fingerprint()?, coder })
    }

    /// Returns the files as the host sees them. In a checkout they are committed, so that the agent
    /// does not take them for someone's unfinished work.
    fn deploy(&self, resolved: &Resolved, folder: &Path) -> Result<Harness, Fault> {
        let host = self.coder.program.host();
        let [files, base] =
            [&resolved.harness, &resolved.base].map(|all| hosts::workspace(all, host).files);
        let rewritten = take_out_older_instructions(&base, folder)?;
        let failed = |error: &dyn std::error::Error| {
            Fault::Failed(format!("the harness cannot be put into the task's checkout: {error}"))
        };
        let target = Target { folder, last: &Written::default(), base: &base, force: true };
        let steps = target.beside(&files).map_err(|obstacle| failed(&obstacle))?.steps;
        for (path, file) in &steps {
            deploy::carry_out(&folder.join(path.as_str()), file.as_ref(), false)?;
        }
        let paths: Vec<_> = steps.iter().map(|(path, _)| path.as_str()).chain(rewritten).collect();
        if folder.join(".git").is_dir() && !paths.is_empty() {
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
        let input = template::fill_named(&request.harness.harness, request.input)?.input;
        let prompt = text_of(&input);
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
