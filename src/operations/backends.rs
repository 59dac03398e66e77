//! `backends check`: one short request to each model, and one short session of each host.

use std::time::Instant;

use node::{
    Fault,
    model::{Chat, Coder},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    project::Project,
    text::Report,
};

const PROMPT: &str = "Reply with the word: ready";

#[derive(Debug, thiserror::Error)]
#[error("[{0}]: {1}")]
struct Unanswered(&'static str, Fault);

#[derive(Serialize)]
pub struct Ping {
    #[serde(skip)]
    table: &'static str,
    millis: u128,
    tokens: Option<u64>,
    cut_off: bool,
    reply: String,
}

pub fn ping(project: &Project) -> Result<Vec<Ping>> {
    // What the requests cost is booked there.
    project.home.make()?;
    let mut pings = Vec::new();
    for (table, model) in project.tools().models().map_err(project.blame())? {
        let (started, chat) = (Instant::now(), Chat::new("", PROMPT));
        let reply = model.ask(&chat).map_err(|fault| Error::failed(Unanswered(table, fault)))?;
        let (millis, tokens) = (started.elapsed().as_millis(), reply.usage.map(|_| reply.tokens()));
        pings.push(Ping { table, millis, tokens, cut_off: reply.cut_off, reply: reply.text });
    }
    pings.extend(ping_hosts(project, |_| true)?);
    Ok(pings)
}

/// A session of each host whose table `is_wanted` picks.
pub(super) fn ping_hosts(project: &Project, is_wanted: fn(&str) -> bool) -> Result<Vec<Ping>> {
    if project.tools().coders().map_err(project.blame())?.is_empty() {
        return Ok(Vec::new());
    }
    let tools = project.runnable_tools()?;
    let shell = tools.setup.shell.clone();
    shell.stop().refuse_pauses();
    project.observer.stoppable(Box::new(move || shell.stop().request()));
    let ping = |(table, coder): (&'static str, Coder)| {
        let started = Instant::now();
        let answer = coder.ask(PROMPT).map_err(|fault| Error::failed(Unanswered(table, fault)))?;
        let (millis, tokens) = (started.elapsed().as_millis(), Some(answer.tokens));
        Ok(Ping { table, millis, tokens, cut_off: false, reply: answer.output })
    };
    let coders = tools.coders().map_err(project.blame())?.into_iter();
    coders.filter(|(table, _)| is_wanted(table)).map(ping).collect()
}

impl Report for Vec<Ping> {
    fn text(&self) -> String {
        let line = |Ping { table, millis, tokens, cut_off, .. }: &Ping| {
            let unknown =
                "it reports no usage, so budgets count the most that each request can cost";
            let usage = tokens.map_or(unknown.into(), |tokens| format!("{tokens} tokens"));
            let cut_off = if *cut_off { "; the reply was cut off" } else { "" };
            format!("[{table}] answered in {millis} ms; {usage}{cut_off}\n")
        };
        self.iter().map(line).collect()
    }

    fn json(&self) -> Value {
        self.iter().map(|ping| (ping.table, json!(ping))).collect()
    }
}
