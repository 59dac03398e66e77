//! Standing instructions in a plugin. No host reads an instruction file there, so the plugin hands
//! them over when a session starts, each host in its own way.

use protocol::File;
use serde_json::json;

use super::{Host, Layout, hooks::Hooks};

/// Claude Code, Codex and Hermes each cut what one hook gives at about 10,000 characters.
const MAX_PIECE: usize = 8000;
const PI_EXTENSION: &str = include_str!("entry/instructions.mjs");
pub(super) const HERMES_ENTRY: &str = include_str!("entry/register.py");

/// The text in pieces that fit a hook, cut at the ends of lines where it can be.
fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let room = &text[..text.floor_char_boundary(MAX_PIECE)];
        let line_end = room.rfind('\n').filter(|_| room.len() < text.len());
        let (piece, rest) = text.split_at(line_end.map_or(room.len(), |end| end + 1));
        pieces.push(piece);
        text = rest;
    }
    pieces
}

/// Writes the instructions under `instructions/`, with whatever makes the host load them.
pub(super) fn put(text: &str, host: Host, hooks: &mut Hooks, layout: &mut Layout) {
    let pieces = pieces(text);
    for (at, piece) in pieces.iter().enumerate() {
        // Hooks run at the same time, so their texts may arrive in any order.
        let heading = match pieces.len() {
            1 => String::new(),
            count => format!("(Standing instructions, part {} of {count})\n", at + 1),
        };
        let path = format!("instructions/{:03}.md", at + 1);
        layout.put(&path, File::from_text(heading + piece));
        if matches!(host, Host::ClaudeCode | Host::Codex) {
            // The first line keeps a text that starts with `{` from being read as a hook's JSON.
            let command = format!("echo Instructions:; cat \"${{CLAUDE_PLUGIN_ROOT}}/{path}\"");
            let group = json!({"hooks": [{"type": "command", "command": command}]});
            hooks.add(&json!({"hooks": {"SessionStart": [group]}}));
        }
    }
    match host {
        Host::Pi => layout.put("extensions/instructions.js", File::from_text(PI_EXTENSION)),
        Host::Codex => layout.lose(
            "instructions",
            ["codex runs the hook that loads them only once an engineer has trusted it with \
              /hooks; until then they are a skill, which the model has to pick"
                .into()],
        ),
        Host::ClaudeCode | Host::Hermes => {}
    }
}
