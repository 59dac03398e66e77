//! From a turn that went wrong to a draft task and an episode.

use std::sync::LazyLock;

use node::{
    evolver::Episode,
    work::{Step, Trace},
};
use protocol::Hasher;
use regex::Regex;
use serde_json::json;

use super::turn::{OFTEN, Turn};
use crate::project::{
    drafts::{Cause, Draft},
    experience::cleaned,
};

const MAX_REQUEST: usize = 4000;
const MAX_TEXT: usize = 600;

/// A command that tests, builds or lints, and does nothing else. No other is safe to run again, and
/// one that names tests may name those that the agent wrote.
static CHECK: LazyLock<Regex> = LazyLock::new(|| {
    let runner = r"(?:(?:uv|poetry) run |npx |python3? -m )?(?:pytest|unittest|mypy|ruff check|jest|vitest run|tsc|eslint)|(?:cargo|go|make|npm|npm run|pnpm|yarn) (?:test|check|build|lint|clippy|vet)";
    Regex::new(&format!(r"^(?:{runner})(?: -[qvx]+| \.| \./\.\.\.)*$")).expect("valid regex")
});

/// The same for a turn that several transcripts have, as those of a resumed session do.
pub fn id_of(turn: &Turn) -> String {
    Hasher::new("draft").value(&(&turn.time, &turn.request)).finish().short()
}

/// `checkout` is the repository and the commit that the request was made on.
pub fn draft(turn: &Turn, checkout: Option<(String, String)>) -> Draft {
    let clean = |text: &str, limit| match turn.place.folder.len() {
        0 | 1 => cleaned(text, limit),
        _ => cleaned(&text.replace(&turn.place.folder, "."), limit),
    };
    let (id, request) = (id_of(turn), clean(&turn.request, MAX_REQUEST));
    let mut task = json!({"id": format!("transcript-{id}"), "input": request});
    let (mut causes, mut expectations, mut feedback) = (Vec::new(), Vec::new(), Vec::new());
    if let Some((repository, commit)) = &checkout {
        (task["repo"], task["commit"]) = (json!(repository), json!(commit));
    }
    if let Some(skill) = &turn.missed_skill {
        causes.push(Cause::MissedSkill);
        (task["skill"], task["should_trigger"]) = (json!(skill), json!(true));
        feedback.push(format!("The skill {skill} should have fired, and did not."));
    }
    for correction in turn.corrections.iter().map(|text| clean(text, MAX_TEXT)) {
        if turn.missed_skill.is_none() || !correction.to_lowercase().contains("skill") {
            causes.push(Cause::Correction);
            expectations.push(format!("The user would have no cause to reply: {correction}"));
        }
        feedback.push(format!("The user replied: {correction}"));
    }
    if let Some(failing) = turn.worst_command() {
        let (command, output) =
            (clean(&failing.command, MAX_TEXT), clean(&failing.output, MAX_TEXT));
        causes.push(Cause::FailingCommand);
        expectations.push(format!("No command, such as `{command}`, fails {OFTEN} times or more."));
        feedback.push(format!("`{command}` failed {} times, last with: {output}", failing.times));
        if checkout.is_some() && failing.has_passed_since && CHECK.is_match(&command) {
            task["test"] = command.into();
        }
    }
    if !expectations.is_empty() {
        // Or else doing nothing would meet them all.
        task["expectations"] = json!([format!(
            "The request is carried out, and also: {}",
            expectations.join(" And: ")
        )]);
    }
    let step = |step: &Step| match step {
        Step::Call { tool, input, result, failed } => Step::Call {
            tool: tool.clone(),
            input: clean(input, MAX_TEXT),
            result: clean(result, MAX_TEXT),
            failed: *failed,
        },
        other => other.clone(),
    };
    let episode = Episode {
        id: id.clone(),
        input: request.into(),
        output: clean(&turn.answer, MAX_TEXT),
        feedback: feedback.join("\n"),
        trace: Trace(turn.steps.iter().map(step).collect()).text(),
        ..Episode::default()
    };
    let task = task.as_object().cloned().unwrap_or_default();
    Draft {
        id,
        causes: causes.into_iter().collect(),
        time: turn.time.clone(),
        task,
        episode,
        was_shown: false,
    }
}
