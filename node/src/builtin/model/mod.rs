//! Language models behind an OpenAI-compatible or an Anthropic API.

mod account;
mod api;
mod chat;
mod coder;
mod endpoint;
mod spending_cap;

use std::{
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

pub use account::Spent;
pub use api::Api;
pub use chat::{Chat, Reply};
pub use coder::{Coder, Program};
pub use endpoint::{Endpoint, EndpointError};
use harness::input::Fixable;
use protocol::Digest;
use serde_json::Value;
pub use spending_cap::SpendingCap;

use crate::lock;
use crate::{
    words::clip,
    work::{Fault, Shell},
};

const MAX_REPLY_BYTES: u64 = 8 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A server that asks for a longer pause has shut us out, and the run should say so.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Fewer than most text takes, so that an estimate of tokens errs on the high side.
const BYTES_PER_TOKEN: usize = 3;

#[deprecated(note = "use `SpendingCap`")]
pub type Purse = SpendingCap;

pub struct Model {
    endpoint: Endpoint,
    api: Api,
    key: Option<String>,
    client: ureq::Agent,
    cap: Arc<SpendingCap>,
    shell: Arc<Shell>,
    /// The requests under way.
    busy: (Mutex<usize>, Condvar),
    /// Where replies at temperature 0 are kept.
    memory: Option<std::path::PathBuf>,
}

/// How one request went wrong.
enum Setback {
    /// Worth another try, after this pause if the server named one.
    Passing(String, Option<Duration>),
    Final(Fault),
}

impl Model {
    #[deprecated(note = "use `at`")]
    pub fn new(
        endpoint: Endpoint,
        timeout: Duration,
        cap: Arc<SpendingCap>,
        shell: Arc<Shell>,
    ) -> Result<Self, String> {
        Self::at(endpoint, timeout, cap, shell).map_err(|error| error.with_fix())
    }

    /// The model at an endpoint. Nothing is sent yet.
    pub fn at(
        endpoint: Endpoint,
        timeout: Duration,
        cap: Arc<SpendingCap>,
        shell: Arc<Shell>,
    ) -> Result<Self, EndpointError> {
        let (Some(url), Some(_)) = (&endpoint.url, &endpoint.name) else {
            return Err(EndpointError::Unnamed);
        };
        let uri = url
            .parse::<ureq::http::Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains('@'));
        let host = uri.as_ref().and_then(|uri| uri.host()).ok_or(EndpointError::Url)?;
        let api = endpoint.api.unwrap_or(if host == "api.anthropic.com" {
            Api::Anthropic
        } else {
            Api::Openai
        });
        // A provider's key goes to that provider only, unless the owner names it for another server.
        let usual =
            [("api.openai.com", "OPENAI_API_KEY"), ("api.anthropic.com", "ANTHROPIC_API_KEY")]
                .into_iter()
                .find(|(known, _)| *known == host);
        let read = |name: &str| {
            let key = std::env::var(name)
                .ok()
                .map(|key| key.trim().to_owned())
                .filter(|key| !key.is_empty());
            key.ok_or(EndpointError::NoKey)
        };
        let key =
            endpoint.key_env.as_deref().or(usual.map(|(_, name)| name)).map(read).transpose()?;
        if cap.counts_money() && (endpoint.input_price.is_none() || endpoint.output_price.is_none())
        {
            return Err(EndpointError::NoPrices);
        }
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0);
        let config = if ["127.0.0.1", "localhost", "[::1]"].contains(&host) {
            config.proxy(None)
        } else {
            config
        };
        Ok(Self {
            api,
            key,
            client: config.build().into(),
            endpoint,
            cap,
            shell,
            busy: Default::default(),
            memory: None,
        })
    }

    /// Keeps each reply at temperature 0 in `folder`, and never asks the same thing twice.
    pub fn remembering(self, folder: &std::path::Path) -> Self {
        Self { memory: (self.endpoint.temperature == Some(0.0)).then(|| folder.to_owned()), ..self }
    }

    pub(crate) fn repeats_itself(&self) -> bool {
        self.memory.is_some()
    }

    pub(crate) fn shell(&self) -> &Shell {
        &self.shell
    }

    /// What this many tokens in and out cost.
    pub fn price(&self, (input, output): (u64, u64)) -> f64 {
        let Endpoint { input_price, output_price, .. } = self.endpoint;
        (input as f64 * input_price.unwrap_or(0.0) + output as f64 * output_price.unwrap_or(0.0))
            / 1e6
    }

    /// The tokens in and out of a prompt of this size with the longest reply.
    pub fn estimate(&self, bytes: usize) -> (u64, u64) {
        ((bytes.min(self.room()) / BYTES_PER_TOKEN) as u64, self.max_tokens() as u64)
    }

    pub fn fingerprint(&self) -> Digest {
        let Endpoint { url, name, max_tokens, temperature, .. } = &self.endpoint;
        protocol::Hasher::new("model").value(&(url, name, max_tokens, temperature)).finish()
    }

    fn max_tokens(&self) -> usize {
        self.endpoint.max_tokens.unwrap_or(self.context() / 4).max(1)
    }

    fn context(&self) -> usize {
        self.endpoint.context.unwrap_or(8192)
    }

    /// The bytes that a prompt may have, so that it and the reply fit the context.
    pub fn room(&self) -> usize {
        self.context().saturating_sub(self.max_tokens()) * BYTES_PER_TOKEN
    }

    pub fn ask(&self, chat: &Chat) -> Result<Reply, Fault> {
        // Some servers cut a long prompt without a word, so it is never left to them.
        if chat.bytes() > self.room() {
            let problem = format!(
                "the prompt has {} bytes, and {} fit; raise `context` under [model] if the model \
                 has more",
                chat.bytes(),
                self.room()
            );
            return Err(Fault::Failed(problem));
        }
        let Some(folder) = &self.memory else { return self.ask_in_turn(chat) };
        let key = protocol::Hasher::new("chat").digest(self.fingerprint()).value(&(
            &chat.system,
            &chat.turns,
            chat.temperature,
        ));
        let file = folder.join(format!("{}.json", key.finish()));
        if let Some(known) =
            std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok())
        {
            return Ok(known);
        }
        let reply = self.ask_in_turn(chat)?;
        harness::folder::write_atomically(
            &file,
            &serde_json::to_vec(&reply).map_err(std::io::Error::from)?,
            0o600,
        )?;
        Ok(reply)
    }

    fn ask_in_turn(&self, chat: &Chat) -> Result<Reply, Fault> {
        let (count, freed) = &self.busy;
        let is_full = |busy: &mut usize| *busy >= self.endpoint.concurrency.unwrap_or(8).max(1);
        *freed.wait_while(lock(count), is_full).unwrap_or_else(PoisonError::into_inner) += 1;
        let reply = self.ask_patiently(chat);
        *lock(count) -= 1;
        freed.notify_one();
        reply
    }

    fn ask_patiently(&self, chat: &Chat) -> Result<Reply, Fault> {
        let price = |usage: (u64, u64)| (usage.0.saturating_add(usage.1), self.price(usage));
        // No token is shorter than a byte, so this is the most that the request can cost.
        let most = price((chat.bytes() as u64, self.max_tokens() as u64));
        let mut tries = 0;
        loop {
            self.cap.reserve(most)?;
            let result = self.request(chat);
            let paid = result.as_ref().map_or((0, 0.0), |reply| reply.usage.map_or(most, price));
            self.cap.settle(most, paid);
            let (problem, pause) = match result {
                Ok(reply) => return Ok(reply),
                Err(Setback::Final(fault)) => return Err(fault),
                Err(Setback::Passing(problem, pause)) => {
                    (problem, pause.unwrap_or(FIRST_PAUSE * (1 << tries.min(6))))
                }
            };
            tries += 1;
            if pause > LONGEST_PAUSE {
                return Err(Fault::Fatal(format!(
                    "{problem}, and it asks for a pause of {} seconds",
                    pause.as_secs()
                )));
            } else if tries > self.endpoint.retries.unwrap_or(4) {
                return Err(Fault::Failed(problem));
            }
            let until = Instant::now() + pause;
            while Instant::now() < until {
                if self.shell.stop().is_due() {
                    return Err(Fault::Stopped);
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    fn request(&self, chat: &Chat) -> Result<Reply, Setback> {
        let base = self.endpoint.url.as_deref().unwrap_or_default();
        let mut request =
            self.client.post(self.api.url(base)).header("content-type", "application/json");
        for (name, value) in self.api.headers(self.key.as_deref()) {
            request = request.header(name, value);
        }
        let name = self.endpoint.name.as_deref().unwrap_or_default();
        let body = self.api.body(
            base,
            name,
            chat,
            self.max_tokens(),
            chat.temperature.or(self.endpoint.temperature),
        );
        let unreachable =
            |error: ureq::Error| Setback::Passing(format!("{base} does not answer: {error}"), None);
        let mut response = request.send(body.to_string()).map_err(unreachable)?;
        let text = response
            .body_mut()
            .with_config()
            .limit(MAX_REPLY_BYTES)
            .lossy_utf8(true)
            .read_to_string()
            .map_err(unreachable)?;
        // Servers quote a bad key back, and errors are stored.
        let text = self
            .key
            .as_ref()
            .filter(|_| !response.status().is_success())
            .map_or(text.clone(), |key| text.replace(key, "[key]"));
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        if let Some(reply) = self.api.reply(&json).filter(|_| response.status().is_success()) {
            return Ok(reply);
        }
        let said = [&json["error"]["message"], &json["error"], &json["message"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or(&text);
        let (status, problem) = (
            response.status().as_u16(),
            format!("{base} answered {}: {}", response.status(), clip(said.trim(), 400)),
        );
        Err(match status {
            _ if api::is_overflow(&text) => Setback::Final(Fault::Failed(format!(
                "{problem}; lower `context` under [model] to what the model has"
            ))),
            401..=403 => Setback::Final(Fault::Fatal(format!("{problem}; check the model's key"))),
            429 if text.contains("insufficient_quota") => Setback::Final(Fault::Fatal(problem)),
            300..=399 | 404 | 405 => Setback::Final(Fault::Fatal(format!(
                "{problem}; check `url` and `name` under [model]"
            ))),
            200..=299 | 408 | 409 | 429 | 500.. => {
                Setback::Passing(problem, api::pause(response.headers()))
            }
            _ => Setback::Final(Fault::Failed(problem)),
        })
    }
}
