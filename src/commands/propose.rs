use std::path::Path;

use harness::diff;
use node::{Action, Goal};
use protocol::{AdaptationId, Harness, Manifest, Scope};
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    output::{Output, count, some_of},
    project::{Project, deployment::Deployment},
    requests::{
        Request,
        node::{Installed, ask},
        pack,
    },
    running::Running,
};

/// Turn your own edits of the harness folder into adaptations, unless they harm the hidden tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet propose --why \"refunds need an order number\" \
                        --scope \"topic in {refunds}\"")]
pub struct Propose {
    /// Your reason
    #[arg(long, short = 'm', default_value = "edited by the owner")]
    why: String,
    /// Where the edits apply
    #[arg(long, default_value = "global")]
    scope: Scope,
    /// Adopt them untried
    #[arg(long)]
    force: bool,
}

/// `into`, with the files that `is_taken` picks as `from` has them.
fn with_files(
    into: &Harness,
    from: &Harness,
    is_taken: impl Fn(&protocol::HarnessPath) -> bool,
) -> Harness {
    let files = into
        .files()
        .filter(|(path, _)| !is_taken(path))
        .chain(from.files().filter(|(path, _)| is_taken(path)));
    files.map(|(path, file)| (path.clone(), file.clone())).collect()
}

impl Propose {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = Project::open(folder)?;
        let (installed, files) = (Installed::of(&project)?, project.read_harness()?);
        let mut deployment =
            Deployment::open(&project.home, &project.harness_folder(), &installed.variant.entries)?;
        let mut worker = project.equip(Goal::Rest, installed.team.as_deref())?.worker;
        let (manifest, written) =
            (Manifest::of(&files).unwrap_or_default(), deployment.written().clone());
        let fixed: Vec<_> = diff::changed_paths(&written, &files)
            .into_iter()
            .filter(|path| !manifest.is_learnable(path))
            .collect();
        let mut text = String::new();
        // A file that cannot be learnt has no adaptations, so a change to it is a change of base.
        if !fixed.is_empty() {
            ask(
                &project,
                Request::Rebase(pack(&with_files(&installed.variant.base, &files, |path| {
                    fixed.contains(&path)
                }))),
            )?;
            deployment.accept(with_files(&written, &files, |path| fixed.contains(&path)))?;
            text += &format!(
                "The base now has your {}.\n",
                some_of(&fixed.iter().map(|path| path.as_str()).collect::<Vec<_>>(), 5)
            );
        }
        let edits: Vec<_> = diff::edits(deployment.written(), &files)
            .into_iter()
            .map(|edit| (diff::kind_of(edit.path()), edit))
            .collect();
        if edits.is_empty() {
            let text = if fixed.is_empty() {
                "The harness folder has no edits that are not in the version.".into()
            } else {
                text
            };
            return Ok(Output::new(
                json!({"adopted": 0, "adaptations": [], "version": Installed::of(&project)?.version}),
                text,
            ));
        }
        let screened = worker.scanner.screen(edits, self.why, self.scope, &installed.variant.base);
        let queued = ask(&project, Request::Propose { screened, force: self.force })?.json;
        let ids: Vec<AdaptationId> =
            serde_json::from_value(queued["ids"].clone()).map_err(Failure::running)?;
        deployment.accept_once_adopted(files.clone(), ids.clone())?;
        let named = format!(
            "{} ({})",
            count(ids.len(), "adaptation"),
            some_of(&ids.iter().map(AdaptationId::short).collect::<Vec<_>>(), 5)
        );
        let (adopted, reason) = if self.force {
            (true, "untried".to_owned())
        } else if queued["running"] == true {
            text += &format!(
                "The running process will try {named}; `evolvenet log` then shows the result."
            );
            return Ok(Output::new(
                json!({"adopted": 0, "adaptations": ids, "queued": true, "version": installed.version}),
                text,
            ));
        } else {
            let node = Running::prepare(&project, Goal::Propose, None)?.alone()?;
            let mut records = node
                .history()
                .records_from(queued["record"].as_u64().unwrap_or(0))
                .map(|(_, record)| record);
            let ruling = records.find(|record| {
                record.adaptations.iter().any(|adaptation| ids.contains(&adaptation.id()))
            });
            let ruling = ruling.ok_or_else(|| {
                Failure::running(
                    "your edits are not tried yet: the run was interrupted, or the budget is too \
                     small",
                )
            })?;
            (ruling.action == Action::Adopted, ruling.text)
        };
        if adopted {
            deployment.accept(files)?;
        }
        let version = Installed::of(&project)?.version;
        text += &match adopted {
            true => format!("Adopted {named}: {reason}. This is version {version}."),
            false => format!(
                "Rejected {named}: {reason}.\nYour files are as you left them. `--force` adopts \
                 the edits anyway."
            ),
        };
        Ok(Output::new(
            json!({"adopted": if adopted { ids.len() } else { 0 }, "adaptations": ids, "reason": reason, "version": version}),
            text,
        ))
    }
}
