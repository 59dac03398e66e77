//! Getting one reply from a server: in the form that it takes, with retries, and within the budget.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use serde_json::Value;

use super::{
    Conversation, Model, Said, api,
    refusal::{Field, Refusal},
};
use crate::{lock, web::way_of, words::clip, work::Fault};

const MAX_REPLY_BYTES: u64 = 8 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A server that asks for a longer pause has shut us out, and the run should say so.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Without `max_tokens`, the cap on a reply is raised no further than this.
const MOST_THINKING: usize = 32_768;

/// How one request went wrong.
enum Setback {
    /// Worth another try, after this pause if the server named one.
    Passing(String, Option<Duration>),
    /// The reply broke off, and may well be charged for.
    Broken(String),
    Unsupported(Field),
    Final(Fault),
}

impl Model {
    /// A reply that is cut off before its first word has gone on reasoning, and is asked for again.
    pub(super) fn ask_with_room_to_think(&self, chat: &Conversation) -> Result<Said, Fault> {
        let mut cap = self.max_tokens().max(self.raised_cap.load(Relaxed));
        let mut reply = match self.ask_patiently(chat, cap) {
            // Some servers count the cap against the context, where a long prompt leaves no room for it.
            Err(Fault::Failed(_)) if cap > self.max_tokens() => {
                return self.ask_patiently(chat, self.max_tokens());
            }
            reply => reply?,
        };
        while reply.needs_room() && self.endpoint.max_tokens.is_none() && cap < MOST_THINKING {
            cap = MOST_THINKING.min(cap * 4);
            let mut longer = match self.ask_patiently(chat, cap) {
                Err(Fault::Failed(_)) => break,
                longer => longer?,
            };
            self.raised_cap.fetch_max(if longer.needs_room() { 0 } else { cap }, Relaxed);
            let both = |(a, b): ((u64, u64), (u64, u64))| {
                (a.0.saturating_add(b.0), a.1.saturating_add(b.1))
            };
            longer.reply.usage = reply.reply.usage.zip(longer.reply.usage).map(both);
            reply = longer;
        }
        Ok(reply)
    }

    fn ask_patiently(&self, chat: &Conversation, cap: usize) -> Result<Said, Fault> {
        let price = |usage: (u64, u64)| (usage.0.saturating_add(usage.1), self.price(usage));
        // No token is shorter than a byte, so this is the most that the request can cost.
        let most = price((chat.bytes() as u64, cap as u64));
        let mut tries = 0;
        loop {
            self.cap.reserve(most)?;
            let result = self.request(&self.body(chat, cap));
            let paid = match &result {
                Ok(said) => said.reply.usage.map_or(most, price),
                Err(Setback::Broken(_)) => most,
                Err(_) => (0, 0.0),
            };
            let usual_pause = FIRST_PAUSE * (1 << tries.min(6));
            self.cap.settle(most, paid);
            let (problem, pause) = match result {
                Ok(reply) => return Ok(reply),
                Err(Setback::Final(fault)) => return Err(fault),
                Err(Setback::Unsupported(field)) => {
                    self.go_without(field);
                    continue;
                }
                Err(Setback::Broken(problem)) => (problem, usual_pause),
                Err(Setback::Passing(problem, pause)) => (problem, pause.unwrap_or(usual_pause)),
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
            self.shell.stop().pause(pause)?;
        }
    }

    fn go_without(&self, field: Field) {
        lock(&self.refused).insert(field);
        let name = self.endpoint.name.as_deref().unwrap_or_default();
        let text = match field {
            Field::MaxTokens => return,
            Field::Temperature => {
                format!("note: {name} refuses `temperature`, so its requests go without it")
            }
            Field::Tools => {
                format!("note: {name} refuses `tools`, so it calls tools by lines of text")
            }
        };
        self.shell.notice(text.clone(), &text);
    }

    fn body(&self, chat: &Conversation, cap: usize) -> Value {
        let (name, effort) =
            (self.endpoint.name.as_deref(), self.endpoint.reasoning_effort.as_deref());
        let mut body = self.api.body(name.unwrap_or_default(), chat, cap, effort);
        if let Some(temperature) = chat.temperature.or(self.endpoint.temperature) {
            body["temperature"] = temperature.into();
        }
        self.endpoint.body.iter().for_each(|(key, value)| body[key] = value.clone());
        lock(&self.refused).iter().for_each(|field| field.mend(&mut body));
        if let (Some(fields), Some(without)) = (body.as_object_mut(), &self.endpoint.without) {
            fields.retain(|key, _| !without.contains(key));
        }
        body
    }

    fn request(&self, body: &Value) -> Result<Said, Setback> {
        let url = self.endpoint.url.as_deref().unwrap_or_default();
        let mut request =
            self.client.post(self.api.url(url)).header("content-type", "application/json");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        // A query may hold a key, and errors are stored.
        let base = url.split('?').next().unwrap_or(url);
        let unreachable = |error: ureq::Error| {
            let problem = format!("{base} does not answer{}: {error}", way_of(&self.client));
            // ureq hands on the TLS library's complaint as text.
            match error.to_string().contains("invalid peer certificate") {
                true if problem.contains("CaUsedAsEndEntity") => {
                    Setback::Final(Fault::Fatal(format!(
                        "{base} has an authority's certificate as its own; give it one that is signed by that \
                     authority, or make its own with `basicConstraints=CA:FALSE`"
                    )))
                }
                true => Setback::Final(Fault::Fatal(format!(
                    "{problem}; to trust its authority, name that certificate in $SSL_CERT_FILE"
                ))),
                false => Setback::Passing(problem, None),
            }
        };
        let mut response = request.send(body.to_string()).map_err(unreachable)?;
        let status = response.status();
        let read = response.body_mut().with_config().limit(MAX_REPLY_BYTES).lossy_utf8(true);
        let text = read.read_to_string().map_err(|error| match status.is_success() {
            true => Setback::Broken(format!("the reply of {base} broke off: {error}")),
            false => unreachable(error),
        })?;
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        if let Some(reply) = self.api.reply(&json).filter(|_| status.is_success()) {
            return Ok(reply);
        }
        let places = [
            &json["error"]["message"],
            &json["choices"][0]["error"]["message"],
            &json["error"],
            &json["message"],
        ];
        let said = places.into_iter().find_map(Value::as_str).unwrap_or(&text).to_owned();
        // Servers quote a bad key back.
        let said = self.secrets.iter().fold(said, |said, secret| said.replace(secret, "[key]"));
        let way = way_of(&self.client);
        let problem = format!("{base} answered {status}{way}: {}", clip(said.trim(), 400));
        Err(Setback::Final(match Refusal::of(status.as_u16(), &text, body) {
            Refusal::Unsupported(field) => return Err(Setback::Unsupported(field)),
            Refusal::Passing => {
                return Err(Setback::Passing(problem, api::pause(response.headers())));
            }
            Refusal::Overflow => Fault::Failed(format!(
                "{problem}; lower `context` under [model] to what the model has"
            )),
            Refusal::Request => Fault::Failed(problem),
            Refusal::Key => Fault::Fatal(format!("{problem}; check the model's key")),
            Refusal::Credit => {
                Fault::Fatal(format!("{problem}; add credit, or raise the account's limit"))
            }
            Refusal::Address => {
                Fault::Fatal(format!("{problem}; check `url` and `name` under [model]"))
            }
        }))
    }
}
