//! An aggregator's answers.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
};

use aggregator::{Aggregator, Amendment, Settings};
use net::Store;
use node::Membership;
use protocol::{Digest, Effects, Identity, Stored};

use super::{
    Done, Reply, Request,
    decisions::{Decision, on_aggregator},
    socket::{Reached, reach},
    taken_out,
};
use crate::{
    error::{Error, Refusal, Result, cannot},
    invite,
    packed::Packed,
    state::{Home, KEY, random},
    views::{Catalogue, Log, Named, Status, page::Page},
};

pub type Out = Effects<Infallible>;

/// A new key is written here before the roster names it, so that no crash can lose it.
pub const NEXT_KEY: &str = "key.next";

#[derive(Debug, thiserror::Error)]
enum Missing {
    #[error("there is no aggregator in {}; run `evolvenet aggregator init --harness DIR`", .0.display())]
    Aggregator(PathBuf),
    #[error("{} is missing or is not the key on the roster; restore the latest backup", .0.display())]
    Key(PathBuf),
}

pub fn require(home: &Home) -> Result<()> {
    home.exists()
        .then_some(())
        .ok_or_else(|| Error::input(Missing::Aggregator(home.project.clone())))
}

/// Loads the aggregator with the key that its roster names.
pub fn load(home: &Home, stored: &Stored, settings: &Settings) -> Result<(Aggregator, Identity)> {
    for name in [KEY, NEXT_KEY] {
        let Some(identity) = home.read_key(name)? else { continue };
        let aggregator = Aggregator::load(identity.clone(), settings.clone(), stored)?;
        if aggregator.holds_current_key() {
            let (from, to) = (home.folder.join(name), home.folder.join(KEY));
            fs::rename(from, &to).map_err(cannot("write", &to))?;
            return Ok((aggregator, identity));
        }
    }
    Err(Error::failed(Missing::Key(home.folder.join(KEY))))
}

pub fn ask<T: TryFrom<Reply, Error = Error>>(home: &Home, request: Request) -> Result<T> {
    require(home)?;
    let (mut store, stored) = match reach(home, &request)? {
        Reached::Reply(reply) => return reply.try_into(),
        Reached::Store(opened) => *opened,
    };
    let (mut aggregator, mut out) = (load(home, &stored, &Settings::default())?.0, Out::default());
    let reply = answer(&mut aggregator, &store, request, &mut out, &home.folder, false)?;
    store.commit(&out.writes)?;
    reply.try_into()
}

/// `state` is the aggregator's state folder.
pub fn answer(
    aggregator: &mut Aggregator,
    store: &Store,
    request: Request,
    out: &mut Out,
    state: &Path,
    running: bool,
) -> Result<Reply> {
    let (now, view) = (net::now(), || Catalogue::of_aggregator(aggregator));
    let takes_out = taken_out::bears_on(&request) && !matches!(request, Request::Backup);
    let reply = match request {
        Request::TakeOut(ids) => {
            Done::TakenOut { adaptations: aggregator.take_out(&ids, out), version: None }.into()
        }
        Request::Status => Status::of_aggregator(aggregator, running).into(),
        Request::Log { all } => Log { history: view().history(), all }.into(),
        Request::Step(number) => Packed(view().step(number)).into(),
        Request::Page => Page::of_aggregator(aggregator, running).into(),
        Request::Modules => view().modules().into(),
        Request::Show(name) => view().show(&name)?.into(),
        Request::Diff { from, to, tags } => view().diff(from, to, tags)?.into(),
        Request::Review => view().review_of_aggregator(aggregator).into(),
        Request::Backup => Packed(store.read_all()?.0).into(),
        Request::Disputes => aggregator.disputes().into(),
        Request::Follow { base, changes, merged } => {
            let is_queued =
                aggregator.follow(now, base.map(|base| base.0), changes, &merged, out)?;
            Done::Followed((!is_queued).then(|| aggregator.version().number)).into()
        }
        Request::Remark(name, remark) => {
            let id = view().adaptation(&name)?;
            aggregator
                .remark(id, &remark, out)
                .then_some(Done::Remarked)
                .ok_or(Refusal::BoardLimit)?
                .into()
        }
        Request::Revert(name) => {
            let named = view().name(&name)?;
            let amendment = match named {
                Named::Adaptation(id) if aggregator.unfolded(id).is_none() => {
                    let version = aggregator.version();
                    let fold =
                        version.entries.iter().find(|entry| entry.ids().any(|own| own == id));
                    return Err(fold
                        .map_or(Refusal::NotInVersion(id), |fold| Refusal::Folded(id, fold.id()))
                        .into());
                }
                Named::Adaptation(id) => Amendment::Revert(id),
                Named::Version(number) => Amendment::RevertTo(number),
            };
            aggregator.order(amendment, out)?;
            Done::RevertQueued.into()
        }
        Request::Rebase(Packed(base)) => {
            aggregator.order_base(base, out)?;
            Done::BaseQueued.into()
        }
        Request::Approve(hash) => on_aggregator(aggregator, Decision::Approve, hash, out)?.into(),
        Request::Veto(hash) => on_aggregator(aggregator, Decision::Veto, hash, out)?.into(),
        Request::UndoVeto(hash) => on_aggregator(aggregator, Decision::Undo, hash, out)?.into(),
        Request::Invite { team, address, valid_for } => {
            let (secret, replica, expires) =
                (Digest(random()?), aggregator.replica(), now + valid_for);
            let member =
                Membership::new(replica.network(), replica.me(), address, team.clone(), secret);
            aggregator.invite(now, &team, secret, expires, out)?;
            Done::Invited { invite: invite::encode(&member), team, expires }.into()
        }
        Request::Revoke(team) => {
            aggregator.revoke(&team, out)?;
            Done::Revoked(team).into()
        }
        Request::Suggest(ids, merge) => {
            aggregator.suggest(ids, merge, out);
            Done::Suggested.into()
        }
        Request::Round => {
            aggregator.request_round(out);
            Done::RoundRequested.into()
        }
        Request::Installed { .. }
        | Request::Propose { .. }
        | Request::Outgoing
        | Request::Pin(_) => {
            return Err(Refusal::NeedsNode.into());
        }
    };
    if takes_out {
        taken_out::write(state, &aggregator.taken_out())?;
    }
    Ok(reply)
}
