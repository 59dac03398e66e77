//! A node's answers.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use net::Store;
use node::{Goal, Membership, Node, Out, tasks::Tasks, work::RunLog};
use protocol::{Entry, Identity, Stored};

use super::{
    Done, Installed, Queued, Reply, Request,
    decisions::{self, Decision},
    done::Change,
    socket::{Reached, reach},
    taken_out,
};
use crate::{
    error::{Error, Refusal, Result, cannot},
    packed::Packed,
    project::{Project, deployment::Deployment},
    state::{Home, KEY},
    views::{Catalogue, Log, Status, page::Page},
};

#[derive(Debug, thiserror::Error)]
#[error("the key of this node is missing; restore {}, or set $EVOLVENET_KEY", .0.display())]
struct MissingKey(PathBuf);

/// The node's key. It is made on first use, and never again once the node has joined.
pub fn identity(home: &Home, stored: &Stored) -> Result<Identity> {
    match home.read_key(KEY)? {
        Some(identity) => Ok(identity),
        None if Membership::of(stored)?.is_some_and(|member| member.installed.is_some()) => {
            Err(Error::input(MissingKey(home.folder.join(KEY))))
        }
        None => home.new_key(KEY),
    }
}

/// Loads a node that only takes orders.
fn at_rest(project: &Project, stored: &Stored) -> Result<Node> {
    let team = Membership::of(stored)?.map(|member| member.team);
    let meter = RunLog::on_disk(&project.home.folder, true)
        .map_err(cannot("write", &project.home.folder))?
        .meter();
    let settings = project.settings(Goal::Rest, team.as_deref());
    Ok(Node::load(identity(&project.home, stored)?, settings, Tasks::default(), stored, meter)?)
}

pub fn ask<T: TryFrom<Reply, Error = Error>>(project: &Project, request: Request) -> Result<T> {
    let (mut store, stored) = match reach(&project.home, &request)? {
        Reached::Reply(reply) => return reply.try_into(),
        Reached::Store(opened) => *opened,
    };
    let (mut node, mut out) = (at_rest(project, &stored)?, Out::default());
    // A project's first command, whichever it is, takes the harness folder as version 0.
    if !stored.0.contains_key("node")
        && !matches!(request, Request::Installed { start_from: Some(_) })
        && project.harness_folder().exists()
    {
        let base = project.read_harness()?;
        node.order(net::now(), &mut out, |node, out| node.start_from(base.clone(), out));
        Deployment::open(&project.home, &project.harness_folder(), &[])?
            .accept_as_original(base)?;
    }
    let reply = answer(&mut node, &store, request, &mut out, &project.home.folder, false)?;
    store.commit(&out.writes)?;
    reply.try_into()
}

fn changed(node: &Node, change: Change) -> Reply {
    let version = node.history().version();
    Done::Changed { change, version: version.number, hash: version.hash() }.into()
}

/// `state` is the node's state folder.
pub fn answer(
    node: &mut Node,
    store: &Store,
    request: Request,
    out: &mut Out,
    state: &Path,
    running: bool,
) -> Result<Reply> {
    let (now, view) = (net::now(), || Catalogue::of_node(node, state));
    let (takes_out, is_backup) =
        (taken_out::bears_on(&request), matches!(request, Request::Backup));
    // Going back to a version disowns nothing, so only this shows what it takes out.
    let before =
        if matches!(request, Request::Revert(_)) { node.entries().to_vec() } else { Vec::new() };
    let decide = |node: &mut Node, decision, names: &str, out: &mut Out| {
        decisions::on_node(node, decision, names, out, state, running)
            .map(|change| changed(node, change))
    };
    let reply = match request {
        Request::TakeOut(ids) => {
            let restored = node.history().version().number;
            let adaptations = node.order(now, out, |node, out| node.take_out(&ids, out));
            let version = Some(node.history().version().number).filter(|now| *now != restored);
            Done::TakenOut { adaptations, version }.into()
        }
        Request::Status => Status::of_node(node, state, running).into(),
        Request::Log { all } => Log { history: view().history(), all }.into(),
        Request::Step(number) => Packed(view().step(number)).into(),
        Request::Page => Page::of_node(node, state, running).into(),
        Request::Modules => view().modules().into(),
        Request::Show(name) => view().show(&name)?.into(),
        Request::Diff { from, to, tags } => view().diff(from, to, tags)?.into(),
        Request::Review => view().review_of_node(node).into(),
        Request::Outgoing => view().outgoing(node.outgoing()).into(),
        Request::Backup => Packed(store.read_all()?.0).into(),
        Request::Installed { start_from } => {
            if let Some(Packed(base)) = start_from.filter(|_| node.is_untouched()) {
                node.order(now, out, |node, out| node.start_from(base, out));
            }
            let version = node.history().version();
            let installed = Installed {
                variant: Arc::new(node.current().with(node.entries().to_vec())),
                version: version.number,
                hash: version.hash(),
                team: node.membership().map(|member| member.team.clone()),
                follows_network: node.follows_network(),
                is_untouched: node.is_untouched(),
                measured: node.measured_with().zip(node.noise().map(|noise| noise.changed > 0)),
            };
            installed.into()
        }
        Request::Follow { base, changes, .. } => {
            node.order(now, out, |node, out| node.follow(base.map(|base| base.0), &changes, out))?;
            Done::Followed(Some(node.history().version().number)).into()
        }
        Request::Remark(name, remark) => {
            let id = view().adaptation(&name)?;
            node.remark(id, &remark, out)
                .then_some(Done::Remarked)
                .ok_or(Refusal::BoardLimit)?
                .into()
        }
        Request::Rebase(Packed(base)) => {
            node.order(now, out, |node, out| node.rebase(base, out))?;
            changed(node, Change::Rebased)
        }
        Request::Propose { screened, force } => {
            let ids = node.order(now, out, |node, out| node.propose(screened, force, out));
            Queued { ids, running, record: node.history().next_record() }.into()
        }
        Request::Revert(names) | Request::Veto(Some(names)) => {
            decide(node, Decision::Veto, &names, out)?
        }
        Request::Approve(Some(names)) => decide(node, Decision::Approve, &names, out)?,
        Request::UndoVeto(Some(names)) => decide(node, Decision::Undo, &names, out)?,
        Request::Pin(number) => {
            node.order(now, out, |node, _| node.pin(number))?;
            changed(node, Change::Pinned(number))
        }
        Request::Approve(None) | Request::Veto(None) | Request::UndoVeto(None) => {
            return Err(Refusal::NoId.into());
        }
        Request::Invite { .. }
        | Request::Revoke(_)
        | Request::Round
        | Request::Disputes
        | Request::Suggest(..) => {
            return Err(Refusal::NeedsAggregator.into());
        }
    };
    if takes_out {
        let mut list = taken_out::read(state).unwrap_or_default();
        list.extend(before.iter().flat_map(Entry::ids));
        let written = taken_out::write(state, &node.still_out(list));
        // A backup has to work on a full disk.
        written.or_else(|error| if is_backup { Ok(()) } else { Err(error) })?;
    }
    Ok(reply)
}
