//! `dashboard`: the live page.

use std::{
    net::{SocketAddr, TcpListener},
    path::Path,
};

use hyper::{Method, Request as HttpRequest, StatusCode, body::Incoming};
use protocol::Digest;

use crate::{
    error::{Error, Result},
    http,
    observer::Observer,
    requests::{Done, Request, ask},
    state::random,
    text::Report,
    views::{
        Status,
        page::{self, Page},
    },
};

const TEXT: &str = "text/plain; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {0}: {1}")]
struct CannotListen(SocketAddr, std::io::Error);

/// The token is in the address's fragment, which no browser sends anywhere. Another site can
/// neither read it nor set this header, and another user of the machine does not have it.
fn answer(request: &HttpRequest<Incoming>, token: &str, folder: &Path) -> http::Answer {
    let given = request
        .headers()
        .get("Authorization")
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    // By digest, so that the time that it takes says nothing.
    let is_owner =
        given.is_some_and(|given| Digest::of(given.as_bytes()) == Digest::of(token.as_bytes()));
    let asked =
        match (request.method(), &Vec::from_iter(request.uri().path().split('/').skip(1))[..]) {
            (&Method::GET, [""]) => return (StatusCode::OK, HTML, page::html(None)),
            _ if !is_owner => {
                return (
                    StatusCode::FORBIDDEN,
                    TEXT,
                    "Open the whole address that `evolvenet dashboard` printed.".into(),
                );
            }
            (&Method::GET, ["api", "page"]) => {
                ask::<Page>(folder, Request::Page).map(|page| page.json().to_string())
            }
            (&Method::POST, ["api", "approve", id]) => {
                ask::<Done>(folder, Request::Approve(Some((*id).into()))).map(|done| done.text())
            }
            (&Method::POST, ["api", "veto", id]) => {
                ask::<Done>(folder, Request::Veto(Some((*id).into()))).map(|done| done.text())
            }
            (&Method::POST, ["api", "undo", id]) => {
                ask::<Done>(folder, Request::UndoVeto(Some((*id).into()))).map(|done| done.text())
            }
            _ => return (StatusCode::NOT_FOUND, TEXT, "There is no such page.".into()),
        };
    asked.map_or_else(
        |failure| (StatusCode::CONFLICT, TEXT, failure.to_string()),
        |text| (StatusCode::OK, TEXT, text),
    )
}

/// Serves until it is stopped. `ready` is given the page's address, which holds its token.
pub fn serve(
    folder: &Path,
    listen: SocketAddr,
    observer: &dyn Observer,
    ready: impl FnOnce(&str),
) -> Result<()> {
    ask::<Status>(folder, Request::Status)?;
    let cannot_listen = |error| Error::failed(CannotListen(listen, error));
    let listener = TcpListener::bind(listen).map_err(cannot_listen)?;
    let (token, (stop, stopped)) = (Digest(random()?).to_string(), tokio::sync::oneshot::channel());
    observer.stoppable(Box::new(move || _ = stop.send(())));
    if !listen.ip().is_loopback() {
        observer.note(
            "warning: the page is not encrypted, so others on the network could read its token; \
             prefer an SSH tunnel",
        );
    }
    ready(&format!("http://{}/#{token}", listener.local_addr().map_err(cannot_listen)?));
    let folder = folder.to_owned();
    // An observer that cannot stop it drops `stop`, which must not end it.
    let stopped = async {
        if stopped.await.is_err() {
            std::future::pending().await
        }
    };
    http::serve(listener, move |request| answer(request, &token, &folder), stopped)
        .map_err(cannot_listen)
}
