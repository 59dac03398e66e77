//! `propose`: the owner's own edits of the harness folder, as adaptations.

use harness::diff;
use node::{Action, Goal};
use protocol::{AdaptationId, Manifest, Scope};
use serde_json::{Value, json};

use super::running::Running;
use crate::{
    error::{Error, Result},
    packed::Packed,
    project::{
        Project,
        deployment::{Deployment, with_files},
    },
    requests::{Done, Installed, Queued, Request, node::ask},
    text::{Report, count, some_of},
};

#[derive(Debug, thiserror::Error)]
#[error(
    "your edits are not tried yet: the run was interrupted, or the budget is too small; run \
     `evolvenet propose` again, or raise `rollouts` under [budget]"
)]
struct NotTried;

pub struct Proposed {
    /// The edited files that cannot be learnt, which went into the base.
    rebased: Vec<String>,
    ids: Vec<AdaptationId>,
    ruling: Ruling,
    version: u64,
}

enum Ruling {
    NoEdits,
    /// A running process will try them.
    Queued,
    Adopted(String),
    Rejected(String),
}

/// Has a node that is not running try what was queued, and finds the result in its journal.
fn try_queued(project: &Project, queued: &Queued) -> Result<Ruling> {
    let (node, _) = Running::prepare(project, Goal::Propose, None)?.alone()?;
    let mut records = node.history().records_from(queued.record).map(|(_, record)| record);
    let found =
        records.find(|record| record.adaptations.iter().any(|one| queued.ids.contains(&one.id())));
    let record = found.ok_or(Error::failed(NotTried))?;
    Ok(if record.action == Action::Adopted {
        Ruling::Adopted(record.text)
    } else {
        Ruling::Rejected(record.text)
    })
}

pub fn propose(project: &Project, why: String, scope: Scope, force: bool) -> Result<Proposed> {
    let (installed, files) = (Installed::of(project)?, project.read_harness()?);
    let mut deployment =
        Deployment::open(&project.home, &project.harness_folder(), &installed.variant.entries)?;
    let mut worker = project.equip(Goal::Rest, installed.team.as_deref())?.worker;
    let (manifest, written) =
        (Manifest::of(&files).unwrap_or_default(), deployment.written().clone());
    let fixed: Vec<_> = diff::changed_paths(&written, &files)
        .into_iter()
        .filter(|path| !manifest.is_learnable(path))
        .collect();
    // A file that cannot be learnt has no adaptations, so a change to it is a change of base.
    if !fixed.is_empty() {
        let base = with_files(&installed.variant.base, &files, |path| fixed.contains(&path));
        ask::<Done>(project, Request::Rebase(Packed(base)))?;
        deployment.accept(with_files(&written, &files, |path| fixed.contains(&path)))?;
    }
    let rebased = fixed.iter().map(ToString::to_string).collect();
    let edits = diff::edits(deployment.written(), &files).into_iter();
    let edits: Vec<_> = edits.map(|edit| (diff::kind_of(edit.path()), edit)).collect();
    let (ids, ruling) = if edits.is_empty() {
        (Vec::new(), Ruling::NoEdits)
    } else {
        let screened = worker.scanner.screen(edits, why, scope, &installed.variant.base);
        let queued: Queued = ask(project, Request::Propose { screened, force })?;
        deployment.accept_once_adopted(files.clone(), queued.ids.clone())?;
        let ruling = match (force, queued.running) {
            (true, _) => Ruling::Adopted("--force skipped the trial".into()),
            (false, true) => Ruling::Queued,
            (false, false) => try_queued(project, &queued)?,
        };
        (queued.ids, ruling)
    };
    if matches!(ruling, Ruling::Adopted(_)) {
        deployment.accept(files)?;
    }
    Ok(Proposed { rebased, ids, ruling, version: Installed::of(project)?.version })
}

impl Report for Proposed {
    fn text(&self) -> String {
        let ids = some_of(&Vec::from_iter(self.ids.iter().map(AdaptationId::short)), 5);
        let (named, version) =
            (format!("{} ({ids})", count(self.ids.len(), "adaptation")), self.version);
        let base = (!self.rebased.is_empty())
            .then(|| format!("Your edits to {} went into the base untried, since harness.toml does not list that as learnable.\n", some_of(&self.rebased, 5)));
        let ruling = match &self.ruling {
            Ruling::NoEdits if base.is_some() => String::new(),
            Ruling::NoEdits => {
                format!(
                    "There is nothing to propose: the harness folder has no edits beyond version {version}."
                )
            }
            Ruling::Queued => format!(
                "The running process will try {named}; `evolvenet log` then shows the result."
            ),
            Ruling::Adopted(why) => {
                format!("Adopted your edits as {named}: {why}. This is version {version}.")
            }
            Ruling::Rejected(why) => format!(
                "Rejected your edits, {named}: {why}.\nYour files are as you left them. `--force` adopts the \
                 edits anyway."
            ),
        };
        base.unwrap_or_default() + ruling.as_str()
    }

    fn json(&self) -> Value {
        let adopted = if matches!(self.ruling, Ruling::Adopted(_)) { self.ids.len() } else { 0 };
        let mut json =
            json!({"adopted": adopted, "adaptations": self.ids, "version": self.version});
        match &self.ruling {
            Ruling::Adopted(why) | Ruling::Rejected(why) => json["reason"] = why.as_str().into(),
            Ruling::Queued => json["queued"] = true.into(),
            Ruling::NoEdits => {}
        }
        json
    }
}
