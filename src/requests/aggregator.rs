//! An aggregator's answers.

use std::{convert::Infallible, fs};

use aggregator::{Aggregator, Amendment, Settings};
use net::Store;
use node::Membership;
use protocol::{Digest, Effects, Identity, Stored, Tags, Verified};
use serde_json::json;

use super::{
    Request, backup,
    catalogue::{Catalogue, Named},
    status, unpack,
};
use crate::{
    failure::{Failure, Result, cannot},
    invite,
    output::{Output, some_of},
    state::{Home, KEY, Reached, random},
};

pub type Out = Effects<Infallible>;

/// A new key is written here before the roster names it, so that no crash can lose it.
pub const NEXT_KEY: &str = "key.next";

pub fn require(home: &Home) -> Result<()> {
    let missing = || {
        Failure::input(format!(
            "there is no aggregator in {}; run `evolvenet aggregator init --harness DIR`",
            home.project.display()
        ))
    };
    home.exists().then_some(()).ok_or_else(missing)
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
    Err(Failure::running(format!(
        "{} is missing or is not the key on the roster; restore the latest backup",
        home.folder.join(KEY).display()
    )))
}

pub fn ask(home: &Home, request: Request) -> Result<Output> {
    require(home)?;
    let (mut store, stored) = match home.reach(&request)? {
        Reached::Answer(output) => return Ok(output),
        Reached::Store(opened) => *opened,
    };
    let (mut aggregator, mut out) = (load(home, &stored, &Settings::default())?.0, Out::default());
    let output = answer(&mut aggregator, &store, request, &mut out, false)?;
    store.commit(&out.writes)?;
    Ok(output)
}

fn catalogue(aggregator: &Aggregator) -> Catalogue<'_> {
    let (replica, version) = (aggregator.replica(), aggregator.version());
    let older = (0..version.number)
        .rev()
        .map_while(|number| aggregator.archived(number))
        .flat_map(|(old, _)| old.entries.clone());
    let waiting =
        aggregator.waiting_release().into_iter().flat_map(|(next, _)| next.entries.clone());
    Catalogue {
        base: replica.base().map(Verified::shared).unwrap_or_default(),
        entries: version.entries.clone(),
        others: waiting.chain(older).map(|entry| entry.adaptation).collect(),
        tags: Tags::new(),
        records: Vec::new(),
        summaries: replica.summaries().map(Verified::shared).collect(),
        numbered: Box::new(|number| aggregator.archived(number)),
        runs: None,
        estimates: super::estimates::Measurements::of_network(
            replica,
            aggregator.waiting_estimates(),
        ),
        replica: Some(replica),
        version,
    }
}

pub fn answer(
    aggregator: &mut Aggregator,
    store: &Store,
    request: Request,
    out: &mut Out,
    running: bool,
) -> Result<Output> {
    let now = net::now();
    let done = |text: &str| Ok(Output::new(json!({"done": text}), text));
    let queued =
        "It becomes a new version once the aggregator runs and a quorum of members has connected.";
    match request {
        Request::Status => Ok(status::of_aggregator(aggregator, running)),
        Request::Log { all } => Ok(catalogue(aggregator).log(all)),
        Request::Step(number) => {
            Ok(catalogue(aggregator).step(number, aggregator.waiting_release()))
        }
        Request::Page => {
            let mut view = catalogue(aggregator);
            view.summaries
                .extend(aggregator.waiting_release().map(|(_, summary)| summary.clone().into()));
            Ok(crate::page::of_member(
                &view,
                status::of_aggregator(aggregator, running).json,
                review(aggregator).json,
            ))
        }
        Request::Follow { change, merged } => {
            let (base, changes): super::Change = unpack(&change)?;
            let is_queued = aggregator.follow(now, base, changes, &merged, out)?;
            let text = if is_queued {
                queued.into()
            } else {
                format!("This is version {}.", aggregator.version().number)
            };
            Ok(Output::new(json!({"queued": is_queued}), text))
        }
        Request::Modules => Ok(catalogue(aggregator).modules()),
        Request::Show(name) => catalogue(aggregator).show(&name),
        Request::Diff { from, to, tags } => catalogue(aggregator).diff(from, to, tags),
        Request::Review => Ok(review(aggregator)),
        Request::Backup => backup(store),
        Request::Remark(name, remark) => {
            let id = catalogue(aggregator).adaptation(&name)?;
            super::remarked(aggregator.remark(id, &remark, out))
        }
        Request::Revert(name) => {
            let named = catalogue(aggregator).name(&name)?;
            let amendment = match named {
                Named::Adaptation(id) if aggregator.version().entry(id).is_none() => {
                    return Err(Failure::input(format!(
                        "adaptation {} is not in the current version",
                        id.short()
                    )));
                }
                Named::Adaptation(id) => Amendment::Revert(id),
                Named::Version(number) => Amendment::RevertTo(number),
            };
            aggregator.order(amendment, out)?;
            done(&format!("The revert is recorded. {queued}"))
        }
        Request::Rebase(base) => {
            aggregator.order_base(unpack(&base)?, out)?;
            done(&format!(
                "The base is recorded. {queued} Adaptations that no longer apply are then retired \
                 as conflicts; `evolvenet log` shows them."
            ))
        }
        Request::Approve(ref hash) | Request::Veto(ref hash) => {
            let approve = matches!(request, Request::Approve(_));
            let waiting =
                aggregator.waiting_release().map(|(version, _)| version.hash().to_string());
            if let Some((hash, waiting)) =
                hash.as_ref().zip(waiting).filter(|(hash, waiting)| !waiting.starts_with(*hash))
            {
                return Err(Failure::input(format!(
                    "the release that waits has the hash {waiting}, not {hash}; review it again"
                )));
            }
            aggregator.decide_release(now, approve, out)?;
            done(if approve { "Released." } else { "The current version stays." })
        }
        Request::Invite { team, address, valid_for } => {
            let (secret, replica) = (Digest(random()?), aggregator.replica());
            let line = invite::encode(&Membership::new(
                replica.network(),
                replica.me(),
                address,
                team.clone(),
                secret,
            ));
            aggregator.invite(now, &team, secret, now + valid_for, out)?;
            Ok(Output::new(json!({"invite": line, "team": team, "expires": now + valid_for}), line))
        }
        Request::Revoke(team) => {
            aggregator.revoke(&team, out)?;
            done(&format!(
                "{team} is off the roster. What it has contributed stays until you revert it."
            ))
        }
        Request::Disputes => Ok(Output::new(json!(aggregator.disputes()), "")),
        Request::Suggest(ids, merge) => {
            aggregator.suggest(ids, merge, out);
            done("The next round tries it.")
        }
        Request::Round => {
            aggregator.request_round(out);
            done("A round opens as soon as none is open and a quorum of members has connected.")
        }
        Request::Installed { .. }
        | Request::Propose { .. }
        | Request::Outgoing
        | Request::Pin(_) => Err(Failure::input("only a node can do that")),
    }
}

fn review(aggregator: &Aggregator) -> Output {
    let Some((version, summary)) = aggregator.waiting_release() else {
        return Output::new(json!({"waiting": []}), "Nothing waits for you.");
    };
    let (view, hash) = (catalogue(aggregator), version.hash());
    let mut text = format!("Version {} waits, with the hash {}.\n\n", version.number, hash.short());
    for finding in summary.claims.iter().chain(&summary.findings) {
        text += &format!("{}: {} {}\n", finding.team, finding.subject, finding.counts);
    }
    for outcome in &summary.outcomes {
        let (authors, reason) =
            (some_of(&Vec::from_iter(outcome.authors.iter()), 5), summary.reason(outcome));
        text += &format!(
            "\n{}  by {authors}: {} ({}), {reason}\n",
            outcome.id.short(),
            outcome.fate,
            outcome.scope
        );
        text.extend(view.estimates.of(outcome.id).map(|estimate| estimate.text("  ")));
        text.extend(version.entry(outcome.id).map(|entry| view.diff_of(&entry.adaptation)));
    }
    text += &format!(
        "\nDecide with `evolvenet review approve {0}` or `evolvenet review veto {0}`.",
        hash.short()
    );
    Output::new(
        json!({"waiting": [{"id": hash, "version": version.number, "summary": summary, "estimates": aggregator.waiting_estimates()}]}),
        text,
    )
}
