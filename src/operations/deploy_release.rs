//! `deploy` in an aggregator's folder: writing the version that the network has released.
//!
//! An aggregator is no team. Without a `team` tag it writes what a team that joined now would get. Only
//! a team's owner can approve an executable change, and releasing a version does not, so every such
//! adaptation is left out. The base is the operator's own, and is written whole.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use node::Variant;
use protocol::TEAM;

use super::{
    deploy::{Delivery, DeployOptions, Deployed},
    history::card,
};
use crate::{
    error::{Error, Result, cannot},
    requests::{Installed, Request, aggregator::ask},
    state::{Home, Role},
    text::some_of,
    views::{Status, Step},
};

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("an aggregator has no harness folder of its own; name one to write with --to DIR")]
    NoTarget,
    #[error(
        "nothing was written, because it would replace edits to {} in {folder}\n  fix: add --force \
         to set them aside, or name another folder with --to",
        some_of(files, 5)
    )]
    EditsInTheWay { folder: String, files: Vec<String> },
}

/// How the files differ from what the named teams run themselves.
fn caveats(status: &Status, variant: &Variant, teams: &[&str]) -> Vec<String> {
    let mut notes = Vec::new();
    if status.waiting > 0 {
        notes.push("a newer version waits for your approval; see `evolvenet review`".into());
    }
    for team in teams {
        notes.push(match status.has_team(team) {
            true => format!(
                "{team}: the team's vetoes and unshared adaptations are known only to its node; \
                 `evolvenet deploy` in its project applies them"
            ),
            false => format!(
                "{team}: no such team is in this network, so it gets what a new team would; \
                 `evolvenet status` lists the teams"
            ),
        });
    }
    // No team has the empty name, so it is reached by what would reach a new team.
    let reached = if teams.is_empty() { &[""] } else { teams };
    let executable = BTreeMap::from_iter(reached.iter().flat_map(|team| variant.unapproved(team)));
    notes.extend(executable.iter().map(|(id, why)| {
        format!(
            "adaptation {} is left out, because {why}. Only a team can approve that: run \
             `evolvenet review` and `evolvenet deploy` in its project",
            id.short()
        )
    }));
    notes
}

pub fn deploy_release(folder: &Path, options: &DeployOptions) -> Result<Deployed> {
    options.vet()?;
    let target = options.to.clone().ok_or(Error::input(Problem::NoTarget))?;
    // What was written is remembered by its path from here, however this folder is named.
    let home = Home::new(&folder.canonicalize().map_err(cannot("find", folder))?, Role::Aggregator);
    let status: Status = ask(&home, Request::Status)?;
    // By its number, since the newest version may still wait for approval.
    let Step { version, base, .. } = card(folder, Some(status.version))?;
    let variant = Arc::new(Variant::new(base, version.entries.clone(), Arc::default()));
    let teams = options.teams.iter().chain(options.tags.get(TEAM)).map(String::as_str);
    let notes = caveats(&status, &variant, &Vec::from_iter(teams));
    let installed = Installed {
        variant,
        version: version.number,
        hash: version.hash(),
        team: None,
        follows_network: true,
        is_untouched: false,
        measured: None,
    };
    let tags = options.tags.clone();
    match (Delivery { home: &home, installed, tags, target, is_own: false }).write(options) {
        Ok(mut deployed) => {
            deployed.notes.extend(notes);
            Ok(deployed)
        }
        // Its advice, `propose`, is for a node.
        Err(Error::EditsInTheWay { folder, files }) => {
            let folder = folder.display().to_string();
            Err(Error::input(Problem::EditsInTheWay { folder, files }))
        }
        Err(other) => Err(other),
    }
}
