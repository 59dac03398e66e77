//! What commands ask of a node or an aggregator.
//!
//! A request is answered by the same code whether the member is running, and gets it through the
//! control socket, or is loaded from its store just for this.

mod show;

pub mod aggregator;
mod card;
pub mod catalogue;
pub mod estimates;
pub mod lineage;
mod modules;
pub mod node;
pub mod status;

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use net::{Driver, Store, control};
use protocol::{Effects, Machine, Tags, codec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    failure::{Failure, Result, cannot},
    output::Output,
    project::Project,
    state::{Home, Role},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Status,
    Log {
        all: bool,
    },
    Modules,
    /// A version with its card, packed.
    Step(Option<u64>),
    /// All that the dashboard shows.
    Page,
    /// From Git: a packed base and entries, and the hashes of the candidates that are merged.
    Follow {
        change: String,
        merged: Vec<protocol::Digest>,
    },
    Show(String),
    Diff {
        from: Option<u64>,
        to: Option<u64>,
        tags: Tags,
    },
    Revert(String),
    Review,
    Approve(Option<String>),
    Veto(Option<String>),
    Remark(String, protocol::Remark),
    /// All of the store, packed.
    Backup,
    // For a node.
    /// What it runs. If nothing has been done here yet, this packed harness becomes the base first.
    Installed {
        start_from: Option<String>,
    },
    Rebase(String),
    Propose {
        screened: ::node::work::Screened,
        force: bool,
    },
    Outgoing,
    Pin(Option<u64>),
    // For an aggregator.
    Invite {
        team: String,
        address: String,
        valid_for: std::time::Duration,
    },
    Revoke(String),
    Disputes,
    Suggest([protocol::AdaptationId; 2], protocol::Adaptation),
    Round,
}

/// Binary data inside JSON.
pub fn pack(value: &impl Serialize) -> String {
    STANDARD.encode(codec::encode(value))
}

pub fn unpack<T: Serialize + DeserializeOwned>(text: &str) -> Result<T> {
    codec::decode(&STANDARD.decode(text).map_err(Failure::running)?)
        .map_err(|error| Failure::running(format!("the data cannot be passed on: {error}")))
}

type Change = (Option<protocol::Harness>, Vec<protocol::Entry>);

/// Asks whichever member a folder holds.
pub fn ask(folder: &Path, request: Request) -> Result<Output> {
    let home = Home::find(folder);
    match home.role {
        Role::Aggregator => aggregator::ask(&home, request),
        Role::Node => node::ask(&Project::open(folder)?, request),
    }
}

fn remarked(written: bool) -> Result<Output> {
    let (bytes, remarks) = (protocol::Board::MAX_TEXT, protocol::Board::MAX_CHANGES);
    let refusal = format!(
        "nothing was written: the board takes changes of up to {bytes} bytes, {remarks} from each \
         member of a network"
    );
    let done = Output::new(
        serde_json::json!({"written": true}),
        "It is on the board. The other members get it when they next connect.",
    );
    written.then_some(done).ok_or(Failure::input(refusal))
}

fn backup(store: &Store) -> Result<Output> {
    let entries =
        store.read_all()?.0.into_iter().map(|(key, value)| (key, STANDARD.encode(value).into()));
    Ok(Output::new(serde_json::Value::Object(entries.collect()), ""))
}

/// Lets commands, and optionally Prometheus, reach a member for as long as its driver runs.
pub fn serve<M: Machine<Job: Send, Done: Send> + 'static>(
    home: &Home,
    driver: &Driver<M>,
    metrics: Option<&str>,
    answer: impl Fn(&mut M, &Store, Request, &mut Effects<M::Job>) -> Result<Output>
    + Clone
    + Send
    + 'static,
) -> Result<control::Listening> {
    let handle = driver.handle();
    let call = move |request: Request| {
        let answer = answer.clone();
        handle.call(move |machine, store, out| answer(machine, store, request, out))
    };
    if let Some(address) = metrics {
        let call = call.clone();
        crate::metrics::serve(address, move || Some(call(Request::Status)?.ok()?.json))?;
    }
    control::serve(&home.folder, call).map_err(cannot("open a socket in", &home.folder))
}
