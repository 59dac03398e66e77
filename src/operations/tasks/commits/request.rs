//! The request of a task that is made from a commit.

use std::sync::LazyLock;

use harness::secrets::without_secrets;
use node::{Fault, model::Adviser};
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use super::change::{Change, added_lines, is_definition};
use crate::text::{clip, one_line};

/// A message with fewer words is taken to say too little.
const FEWEST_WORDS: usize = 20;
/// A line of code that is shorter could be in a request by chance.
const SHORTEST_QUOTE: usize = 20;
const TRIES: usize = 2;
const MAX_MESSAGE: usize = 8000;

const WRITE: &str = r#"A commit is to become a task for a coding agent, which starts from the commit's parent and is judged by the commit's tests without seeing them. Write the request that a colleague would have made. Say what behaviour is wanted, and give every public name, signature, file location and exact message that the tests rely on. Do not say how to implement it, quote no line of the implementation, and do not mention the commit or its tests. Reply with one JSON object: {"request": "..."}"#;

static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?im)^(?:[\w-]+-by|change-id|reviewed-on|git-svn-id):.*$").expect("valid regex")
});

pub struct Request {
    pub text: String,
    pub is_by_model: bool,
    pub is_terse: bool,
    /// Why the model gave none.
    pub trouble: Option<String>,
}

#[derive(Deserialize)]
struct Written {
    request: String,
}

/// Whether a request has a line of the change in it, other than a definition or what the tests have too.
fn gives_away(request: &str, code_diff: &str, test_diff: &str) -> bool {
    let (request, tests) = (one_line(request), one_line(test_diff));
    let is_statement = |line: &String| {
        let is_prose = line.starts_with(['#', '/', '*', '>']) || !line.contains(['(', '=', '[']);
        line.len() >= SHORTEST_QUOTE && !is_prose && !is_definition(line) && !tests.contains(line)
    };
    added_lines(code_diff)
        .map(one_line)
        .filter(is_statement)
        .any(|line| request.contains(line.trim_end_matches(';')))
}

/// The model's request, or the commit's message if there is no model or it gives nothing usable.
pub fn request(change: &Change, writer: Option<&Adviser>) -> Result<Request, Fault> {
    let message =
        clip(without_secrets(&TRAILER.replace_all(&change.commit.message, "")).trim(), MAX_MESSAGE);
    let (names, test_diff) = (change.new_names(), change.test_diff());
    let with_names = |text: &str| {
        let missing: Vec<_> = names
            .iter()
            .filter(|name| !text.contains(*name))
            .map(|name| format!("`{name}`"))
            .collect();
        if missing.is_empty() {
            text.into()
        } else {
            format!("{text}\n\nUse these names: {}.", missing.join(", "))
        }
    };
    let mut trouble = None;
    for writer in writer.into_iter().cycle().take(TRIES) {
        let part = |text: &str, share| {
            clip(&without_secrets(text), writer.room().saturating_sub(2 * WRITE.len()) / share)
        };
        let commit = json!({"message": part(&message, 8), "names": names, "change": part(&change.code_diff, 3), "tests": part(&test_diff, 3)});
        match writer.object(WRITE, &commit) {
            Ok(Written { request })
                if !request.trim().is_empty()
                    && !gives_away(&request, &change.code_diff, &test_diff) =>
            {
                return Ok(Request {
                    text: with_names(request.trim()),
                    is_by_model: true,
                    is_terse: false,
                    trouble: None,
                });
            }
            Ok(_) => trouble = Some("its request was empty, or quoted the change".into()),
            Err(Fault::Failed(why)) => trouble = Some(clip(&one_line(why), 300)),
            Err(fault) => return Err(fault),
        }
    }
    let text = with_names(if message.is_empty() { "(no message)" } else { &message });
    Ok(Request {
        is_terse: message.split_whitespace().count() < FEWEST_WORDS,
        is_by_model: false,
        trouble,
        text,
    })
}
