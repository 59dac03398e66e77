//! The `command` agent: any program, run through the shell.

use std::{sync::Arc, time::Duration};

use protocol::{Digest, Hasher, text_of};

use super::{Agent, AgentConfig, Answer, Made, Request};
use crate::builtin::setup::Setup;
use crate::{
    cards, template,
    words::clip,
    work::{Fault, Folders, Shell},
};

/// How many retrieved cards an agent is handed, and how much of each.
const CARDS_GIVEN: usize = 3;
const MAX_CARD: usize = 4000;

pub struct CommandAgent {
    command: String,
    timeout: Duration,
    shell: Arc<Shell>,
    folders: Folders,
    fingerprint: Digest,
}

pub(super) fn make(config: &AgentConfig, setup: &Setup) -> Made {
    let command = config.command.clone().unwrap_or_default();
    Ok(Arc::new(CommandAgent::new(command, config.timeout(), &config.version, setup.shell.clone())))
}

/// The cards that fit a task best, as one text.
pub(super) fn cards_for(request: &Request) -> String {
    let cards = cards::retrieve(&request.harness.harness, &text_of(request.input));
    Vec::from_iter(
        cards.iter().take(CARDS_GIVEN).map(|(_, card)| clip(card, MAX_CARD).replace('\0', "")),
    )
    .join("\n")
}

impl CommandAgent {
    /// `version` stands for whatever the command's text and files do not show, such as its model.
    pub fn new(command: String, timeout: Duration, version: &str, shell: Arc<Shell>) -> Self {
        let fingerprint =
            Hasher::new("command agent").digest(shell.fingerprint(&command)).bytes(version);
        Self {
            command,
            timeout,
            shell,
            folders: Folders::default(),
            fingerprint: fingerprint.finish(),
        }
    }
}

impl Agent for CommandAgent {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let harness = self.folders.lend(request.harness)?;
        let artifacts = request.scratch.artifacts()?;
        let mut call = self.shell.call(&self.command, self.timeout);
        call.reads("EVOLVENET_HARNESS", harness.path()).writes("EVOLVENET_ARTIFACTS", &artifacts);
        call.env("EVOLVENET_SEED", request.seed.to_string());
        call.env("EVOLVENET_CARDS", cards_for(request));
        if let Some(workspace) = request.scratch.workspace() {
            call.writes("EVOLVENET_WORKSPACE", &workspace);
        }
        let input = template::fill_named(&request.harness.harness, request.input)?.input;
        let finished =
            call.run_with(&Request { input: &input, ..*request })?.succeeded("the agent")?;
        let (tokens, money) = request.scratch.reported_usage().unwrap_or_default();
        Ok(Answer {
            output: finished.stdout.trim_end().to_owned(),
            trace: finished.stderr,
            tokens,
            money,
        })
    }
}
