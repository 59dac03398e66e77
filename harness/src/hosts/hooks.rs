//! Claude Code's hooks, on their way between a project's settings and a plugin.

use protocol::{Harness, Syntax};
use serde_json::{Map, Value, json};

use super::{
    Layout,
    layout::rooted,
    parts::{Part, part, plugin_of},
};

pub(super) const SETTINGS: &str = ".claude/settings.json";

/// The groups of hooks, by event.
#[derive(Default)]
pub(super) struct Hooks(Map<String, Value>);

impl Hooks {
    /// Adds those under the key `hooks`.
    pub fn add(&mut self, settings: &Value) {
        for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
            if let Value::Array(known) = self.0.entry(event).or_insert_with(|| json!([])) {
                let groups = groups.as_array().into_iter().flatten();
                let new: Vec<_> = groups.filter(|group| !known.contains(group)).cloned().collect();
                known.extend(new);
            }
        }
    }

    /// Adds the hooks of a harness's plugins. `top` is how a command names the harness's folder.
    pub fn add_plugins(&mut self, harness: &Harness, top: &str, layout: &mut Layout) {
        for (path, file) in harness.files().filter(|(path, _)| part(path, harness) == Part::Hooks) {
            let plugin = plugin_of(path, harness).unwrap_or_default();
            match Syntax::Json.read(&rooted(file.text().unwrap_or_default(), top, plugin)) {
                Ok(settings) => self.add(&settings),
                Err(problem) => layout.lose(path, [format!("it cannot be read: {problem}")]),
            }
        }
    }

    /// Adds a project's hooks, for a plugin that the scripts which they run move into.
    pub fn add_project(&mut self, harness: &Harness, layout: &mut Layout) {
        let settings =
            Syntax::Json.read(harness.text(SETTINGS).unwrap_or("{}")).unwrap_or_default();
        let keys = settings.as_object().into_iter().flatten().map(|(key, _)| key);
        let others = keys.filter(|key| !["hooks", "$schema"].contains(&key.as_str()));
        layout.lose(SETTINGS, others.map(|key| format!("a plugin cannot set `{key}`")));
        let mut text = json!({"hooks": settings["hooks"]}).to_string();
        let starts = [
            "\\\"$CLAUDE_PROJECT_DIR\\\"/",
            "${CLAUDE_PROJECT_DIR}/",
            "$CLAUDE_PROJECT_DIR/",
            "./",
            "",
        ];
        for (script, _) in harness.files() {
            for (start, before) in starts.iter().flat_map(|start| [(start, "\""), (start, " ")]) {
                text = text.replace(
                    &format!("{before}{start}{script}"),
                    &format!("{before}${{CLAUDE_PLUGIN_ROOT}}/{script}"),
                );
            }
        }
        self.add(&Syntax::Json.read(&text).unwrap_or_default());
    }

    /// `None` if there are none.
    pub fn into_value(self) -> Option<Value> {
        (!self.0.is_empty()).then_some(Value::Object(self.0))
    }
}
