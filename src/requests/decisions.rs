//! A person's decisions: approving, vetoing and reverting, and undoing a veto.

use std::{convert::Infallible, path::Path};

use aggregator::Aggregator;
use node::{Node, OrderError, Out};
use protocol::{AdaptationId, Digest, Effects};

use super::{
    Done,
    done::{Acts, Change},
};
use crate::{
    error::{Refusal, Result},
    views::{Catalogue, Named, Standing, Suspension},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    Approve,
    Veto,
    Undo,
}

/// What a node decides on.
enum Subject {
    Base(Digest),
    Adaptations(Vec<AdaptationId>),
    Version(u64),
}

/// Every name is looked up before anything is done, so that a mistyped one changes nothing.
fn subject(node: &Node, names: &str, state: &Path) -> Result<Subject> {
    let base = node.unapproved_base().or(node.vetoed_base()).map(|(digest, _)| digest);
    let is_base =
        |name: &str| name.len() >= 4 && base.is_some_and(|base| base.to_string().starts_with(name));
    let (view, names) = (Catalogue::of_node(node, state), names.trim().to_lowercase());
    match (&Vec::from_iter(names.split(','))[..], base) {
        ([name], Some(base)) if is_base(name) => Ok(Subject::Base(base)),
        (names, _) if names.iter().any(|name| is_base(name)) => Err(Refusal::BaseAlone.into()),
        ([name], _) => Ok(match view.name(name)? {
            Named::Adaptation(id) => Subject::Adaptations(vec![id]),
            Named::Version(number) => Subject::Version(number),
        }),
        (names, _) => {
            let ids = names.iter().map(|name| view.adaptation(name));
            Ok(Subject::Adaptations(ids.collect::<Result<_>>()?))
        }
    }
}

/// Refuses a decision on several adaptations before any part of it is carried out.
fn check_all(node: &Node, decision: Decision, ids: &[AdaptationId]) -> Result<()> {
    let (waiting, version, out) = (node.approvals(), node.history().version(), node.taken_out());
    let is_here = |id: &AdaptationId| {
        let mut entries = node.entries().iter().chain(&version.entries);
        entries.any(|entry| entry.id() == *id)
            || waiting.iter().any(|one| one.adaptation.id() == *id)
            || node.overlay().left_out.contains_key(id)
    };
    let refusal = ids.iter().find_map(|id| match decision {
        _ if is_here(id) => None,
        Decision::Approve => Some(OrderError::NotWaiting(id.short())),
        Decision::Veto => (!out.contains(id)).then(|| OrderError::NotInUse(id.short())),
        Decision::Undo => None,
    });
    refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// How many entries no longer fit the files.
fn misfits(node: &Node, state: &Path) -> usize {
    let view = Catalogue::of_node(node, state);
    let standings = view.standings();
    let is_misfit = |standing: &Standing| {
        matches!(standing, Standing::Suspended { why: Suspension::Misfit(_) })
    };
    view.entries.iter().map(|entry| standings.of(entry.id())).filter(is_misfit).count()
}

/// `state` is the node's state folder.
pub fn on_node(
    node: &mut Node,
    decision: Decision,
    names: &str,
    out: &mut Out,
    state: &Path,
    running: bool,
) -> Result<Change> {
    let acts = match node.membership() {
        _ if running => Acts::Now,
        Some(_) => Acts::OnNextRun,
        None => Acts::OnNextEvolve,
    };
    let subject = subject(node, names, state)?;
    if let Subject::Adaptations(ids) = &subject
        && ids.len() > 1
    {
        check_all(node, decision, ids)?;
    }
    node.order(net::now(), out, |node, out| match (subject, decision) {
        (Subject::Base(base), Decision::Approve) => {
            node.approve_base(base);
            Ok(Change::ApprovedBase(base, acts))
        }
        (Subject::Base(base), Decision::Veto) => {
            node.veto_base(Some(base));
            Ok(Change::VetoedBase(base))
        }
        (Subject::Base(base), Decision::Undo) => {
            node.vetoed_base().ok_or(Refusal::NotVetoed(base.short()))?;
            node.veto_base(None);
            Ok(Change::BaseWaitsAgain(base))
        }
        (Subject::Version(number), Decision::Veto) => {
            node.revert_to(number, out)?;
            Ok(Change::WentBackTo(number, misfits(node, state)))
        }
        (Subject::Version(_), _) => Err(Refusal::NotAnId(names.into()).into()),
        (Subject::Adaptations(ids), Decision::Approve) => {
            ids.iter().try_for_each(|id| node.approve(*id))?;
            Ok(Change::Approved(ids, acts))
        }
        (Subject::Adaptations(ids), Decision::Veto) => {
            let before = node.taken_out();
            for id in &ids {
                // Of several, one may be out already, or have gone with an earlier part of its proposal.
                if ids.len() == 1 || !node.taken_out().contains(id) {
                    node.revert(*id, out)?;
                }
            }
            let along = &(&node.taken_out() - &before) - &ids.iter().copied().collect();
            Ok(Change::TookOut(ids.into_iter().chain(along).collect(), misfits(node, state)))
        }
        (Subject::Adaptations(ids), Decision::Undo) => {
            if let Some(id) = ids.iter().find(|id| !node.undoable().contains(id)) {
                return Err(Refusal::NotVetoed(id.short()).into());
            }
            ids.iter().for_each(|id| _ = node.undo_veto(*id, out));
            let standing = Catalogue::of_node(node, state).standings().of(ids[0]);
            Ok(Change::PutBack(ids, standing))
        }
    })
}

/// `hash` is the start of that of the release which the operator has looked at.
pub fn on_aggregator(
    aggregator: &mut Aggregator,
    decision: Decision,
    hash: Option<String>,
    out: &mut Effects<Infallible>,
) -> Result<Done> {
    let waiting = aggregator.waiting_release().map(|(version, _)| version);
    let release = waiting.or(aggregator.vetoed_release().filter(|_| decision == Decision::Undo));
    let version = release.map_or(0, |version| version.number);
    if let Some((named, waiting)) = hash.zip(release.map(|version| version.hash()))
        && !waiting.to_string().starts_with(&named.trim().to_lowercase())
    {
        return Err(Refusal::OtherRelease { waiting, named }.into());
    }
    if decision == Decision::Undo {
        aggregator.undo_veto(out).then_some(()).ok_or(Refusal::NoVetoedRelease)?;
        let is_outdated = aggregator.is_release_outdated();
        return Ok(Done::ReleaseWaitsAgain { version, is_outdated });
    }
    let approve = decision == Decision::Approve;
    if approve && aggregator.is_release_outdated() {
        return Err(Refusal::ReleaseIsOutdated.into());
    }
    aggregator.decide_release(net::now(), approve, out)?;
    let is_queued = aggregator.queued_decision().is_some();
    Ok(match approve {
        true => Done::Released { version, is_queued },
        false => Done::NotReleased(version),
    })
}
