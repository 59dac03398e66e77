use std::{net::SocketAddr, path::Path, sync::Arc};

use protocol::Digest;
use serde_json::json;
use tiny_http::{Header, Method, Response, Server};

use crate::{
    failure::{Failure, Result},
    output::{Output, note},
    page,
    requests::{Request, ask},
    signals::on_signal,
    state::random,
};

const HEADERS: [(&str, &str); 3] = [
    ("Cache-Control", "no-store"),
    ("X-Frame-Options", "DENY"),
    ("X-Content-Type-Options", "nosniff"),
];

/// Serve a live page of scores, adaptations and members, from which you can approve and veto
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet dashboard --listen 127.0.0.1:7401")]
pub struct Dashboard {
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

/// The token is in the address's fragment, which no browser sends anywhere. Another site can
/// neither read it nor set this header, and another user of the machine does not have it.
fn answer(request: &tiny_http::Request, token: &str, folder: &Path) -> (u16, &'static str, String) {
    let given = request
        .headers()
        .iter()
        .find(|header| header.field.equiv("Authorization"))
        .and_then(|header| header.value.as_str().strip_prefix("Bearer "));
    // By digest, so that the time that it takes says nothing.
    let is_owner =
        given.is_some_and(|given| Digest::of(given.as_bytes()) == Digest::of(token.as_bytes()));
    let asked = match (request.method(), &request.url().split('/').collect::<Vec<_>>()[1..]) {
        (Method::Get, [""]) => return (200, "text/html", page::html(None)),
        _ if !is_owner => {
            return (
                403,
                "text/plain",
                "Open the whole address that `evolvenet dashboard` printed.".into(),
            );
        }
        (Method::Get, ["api", "page"]) => {
            ask(folder, Request::Page).map(|page| page.json.to_string())
        }
        (Method::Post, ["api", "approve", id]) => {
            ask(folder, Request::Approve(Some((*id).into()))).map(|done| done.text)
        }
        (Method::Post, ["api", "veto", id]) => {
            ask(folder, Request::Veto(Some((*id).into()))).map(|done| done.text)
        }
        _ => return (404, "text/plain", "There is no such page.".into()),
    };
    asked.map_or_else(
        |failure| (409, "text/plain", failure.message),
        |text| (200, "text/plain", text),
    )
}

impl Dashboard {
    pub fn run(self, folder: &Path, json: bool) -> Result<Output> {
        ask(folder, Request::Status)?;
        let server = Arc::new(Server::http(self.listen).map_err(|error| {
            Failure::running(format!("cannot listen on {}: {error}", self.listen))
        })?);
        let (token, stopping) = (Digest(random()?).to_string(), server.clone());
        on_signal(move || stopping.unblock())?;
        if !self.listen.ip().is_loopback() {
            note(
                "warning: the page is not encrypted, so others on the network could read its token; prefer an SSH tunnel",
            );
        }
        let url = format!("http://{}/#{token}", server.server_addr());
        Output::new(json!({"url": url}), &url).print(json);

        for request in server.incoming_requests() {
            let (status, kind, body) = answer(&request, &token, folder);
            let kind = format!("{kind}; charset=utf-8");
            let headers = HEADERS
                .into_iter()
                .chain([("Content-Type", kind.as_str())])
                .filter_map(|(name, value)| Header::from_bytes(name, value).ok());
            let _ =
                request.respond(headers.fold(
                    Response::from_data(body).with_status_code(status),
                    Response::with_header,
                ));
        }
        Ok(Output::none())
    }
}
