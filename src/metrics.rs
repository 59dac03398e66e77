//! Prometheus metrics, which are the numbers in `status`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

use serde_json::Value;

use crate::failure::{Failure, Result};

/// Each field of `status` that is a metric: its type, and what it means.
const METRICS: [(&str, &str, &str); 12] = [
    ("version", "gauge", "The number of the installed version."),
    ("adaptations", "gauge", "Adaptations in that version."),
    ("round", "gauge", "The latest round."),
    ("members", "gauge", "Nodes on the roster."),
    ("connected", "gauge", "Members that are connected to this one."),
    ("waiting", "gauge", "Decisions that wait for a person."),
    ("left_out", "gauge", "Adaptations that this node leaves out."),
    ("pending_offers", "gauge", "Offers that have no outcome yet."),
    ("seconds_since_contact", "gauge", "The time since the aggregator was heard, to the minute."),
    ("halted", "gauge", "1 if two versions were signed under one number."),
    ("rollouts", "counter", "Agent runs that counted against a budget."),
    ("refused_frames", "counter", "Frames refused since the process started."),
];

pub fn render(status: &Value) -> String {
    let lines = METRICS.iter().filter_map(|(field, kind, help)| {
        let value = status[field].as_u64().or(status[field].as_bool().map(u64::from))?;
        let name = format!("evolvenet_{field}{}", if *kind == "counter" { "_total" } else { "" });
        Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n"))
    });
    lines.collect()
}

/// Answers every HTTP request on `address` with the metrics.
pub fn serve(address: &str, status: impl Fn() -> Option<Value> + Send + 'static) -> Result<()> {
    let listener = TcpListener::bind(address)
        .map_err(|error| Failure::running(format!("cannot serve metrics on {address}: {error}")))?;
    let answer = move |mut stream: TcpStream| {
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        stream.set_write_timeout(Some(Duration::from_secs(2)))?;
        let _request = stream.read(&mut [0; 8192])?;
        let body = status().as_ref().map(render).unwrap_or_default();
        let head =
            "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nConnection: close";
        stream
            .write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(answer(stream)))
    });
    Ok(())
}
