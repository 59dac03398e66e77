//! A harness as one host's installable plugin or package.

use protocol::{File, Harness, Syntax};
use serde_json::{Value, json};

use super::{
    Host, Layout, instructions,
    layout::Places,
    parts::{Part, part},
    skill::{self, MAX_DESCRIPTION, Passage},
};

const HERMES_ENTRY: &str = r#""""Registers this plugin's skills with Hermes."""

from pathlib import Path


def register(ctx):
    for skill in sorted(Path(__file__).parent.glob("skills/*/SKILL.md")):
        ctx.register_skill(skill.parent.name, skill)
"#;

pub struct Package {
    name: String,
    version: String,
    description: String,
}

impl Package {
    pub fn new(name: &str, version: u64, description: &str) -> Self {
        let name = skill::slug(&if name.starts_with(char::is_numeric) {
            format!("harness-{name}")
        } else {
            name.into()
        });
        let description =
            if description.is_empty() { format!("The {name} harness") } else { description.into() };
        Self { name, version: format!("0.{version}.0"), description }
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

fn json_file(value: Value) -> File {
    File::from_text(format!("{value:#}\n"))
}

impl Layout {
    /// Hooks move to the plugin's own file, and the scripts that they run move with the plugin.
    fn put_hooks(&mut self, path: &str, text: &str, harness: &Harness) {
        let settings = Syntax::Json.read(text).unwrap_or_default();
        let others = settings
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key)
            .filter(|key| !["hooks", "$schema"].contains(&key.as_str()));
        self.lose(path, others.map(|key| format!("a plugin cannot set `{key}`")));
        if let Some(hooks) = settings.get("hooks") {
            let mut text = format!("{:#}\n", json!({"hooks": hooks}));
            for (script, _) in harness.files() {
                for start in [
                    "\\\"$CLAUDE_PROJECT_DIR\\\"/",
                    "${CLAUDE_PROJECT_DIR}/",
                    "$CLAUDE_PROJECT_DIR/",
                    "./",
                    "",
                ] {
                    for before in ["\"", " "] {
                        text = text.replace(
                            &format!("{before}{start}{script}"),
                            &format!("{before}${{CLAUDE_PLUGIN_ROOT}}/{script}"),
                        );
                    }
                }
            }
            self.put("hooks/hooks.json", File::from_text(text));
        }
    }
}

pub fn plugin(harness: &Harness, host: Host, package: &Package) -> Layout {
    let is_claude = host == Host::ClaudeCode;
    let commands = host.commands().map(|_| if is_claude { "commands/" } else { "prompts/" });
    let (places, mut layout) = (
        Places { host, skills: "skills/", roles: is_claude.then_some("agents/"), commands },
        Layout::default(),
    );
    for (path, file) in harness.files() {
        let name = path.as_str();
        match (part(path, harness), name.strip_prefix(".pi/extensions/")) {
            (Part::Instructions | Part::Mcp, _) => {}
            (Part::Own, _) if name == protocol::Manifest::FILE => {}
            (Part::Settings, _) if is_claude && name == ".claude/settings.json" => {
                layout.put_hooks(name, file.text().unwrap_or_default(), harness)
            }
            (Part::Settings, Some(rest)) if host == Host::Pi => {
                layout.put(&format!("extensions/{rest}"), file.clone())
            }
            (Part::Settings, _) if is_claude && name.starts_with(host.folder()) => {
                layout.put(name, file.clone())
            }
            (Part::Settings | Part::Own, _) => layout.lose(
                path,
                [format!("a plugin for {host} has no place for this, so it is left out")],
            ),
            (Part::Other, _) => layout.put(name, file.clone()),
            (part, _) => layout.translate(&places, path, file, part),
        }
    }

    let Package { name, version, description } = package;
    let text = instructions::joined(harness);
    if !text.is_empty() {
        let (skill, about) = (
            skill::slug(&format!("{name}-instructions")),
            skill::quoted(
                &format!("Standing instructions. Read them before any task. {description}"),
                MAX_DESCRIPTION,
            ),
        );
        let source =
            format!("---\ndescription: {about}\n---\n{}", text.trim_start_matches('\u{feff}'));
        let (text, losses) =
            skill::portable(&skill, &source, Passage { from_claude: false, to_claude: is_claude });
        layout.put(&format!("skills/{skill}/SKILL.md"), File::from_text(text));
        layout.lose(
            "instructions",
            losses.into_iter().chain([format!(
                "a plugin has none, so they become the skill {skill}, which the model has to pick"
            )]),
        );
    }
    let servers = layout.servers(harness);
    match host {
        Host::Hermes => layout.put_servers(host, host, Some("mcp_servers.yaml"), &servers),
        _ => {
            layout.put_servers(host, Host::ClaudeCode, host.mcp().and(Some(".mcp.json")), &servers)
        }
    }

    let mut manifest = json!({"name": name, "version": version, "description": description});
    let has =
        |folder: &str| layout.files.files().any(|(path, _)| path.as_str().starts_with(folder));
    match host {
        Host::ClaudeCode => layout.put(".claude-plugin/plugin.json", json_file(manifest)),
        Host::Codex => {
            [("skills", "skills/"), ("mcpServers", ".mcp.json")]
                .into_iter()
                .filter(|(_, path)| has(path))
                .for_each(|(key, path)| manifest[key] = format!("./{path}").into());
            layout.put(".codex-plugin/plugin.json", json_file(manifest));
        }
        Host::Pi => {
            manifest["keywords"] = json!(["pi-package"]);
            let present = ["extensions", "skills", "prompts"]
                .into_iter()
                .filter(|folder| has(&format!("{folder}/")));
            manifest["pi"] = Value::Object(
                present.map(|folder| (folder.to_owned(), json!([format!("./{folder}")]))).collect(),
            );
            layout.put("package.json", json_file(manifest));
        }
        Host::Hermes => {
            layout.put(
                "plugin.yaml",
                File::from_text(format!(
                    "name: {name}\nversion: \"{version}\"\ndescription: {}\n",
                    skill::quoted(description, usize::MAX)
                )),
            );
            layout.put("__init__.py", File::from_text(HERMES_ENTRY));
        }
    }
    layout
}

/// The list through which a host finds the plugins under `plugins/`, if it has one.
pub fn marketplace(host: Host, names: &[String]) -> Option<(&'static str, File)> {
    let entry = |name: &String| match host {
        Host::Codex => json!({
            "name": name,
            "source": {"source": "local", "path": format!("./plugins/{name}")},
            "policy": {"installation": "AVAILABLE", "authentication": "ON_INSTALL"},
            "category": "Productivity",
        }),
        _ => json!({"name": name, "source": format!("./plugins/{name}")}),
    };
    let plugins: Vec<_> = names.iter().map(entry).collect();
    match host {
        Host::ClaudeCode => Some((
            ".claude-plugin/marketplace.json",
            json_file(json!({"name": "teams", "owner": {"name": "evolvenet"}, "plugins": plugins})),
        )),
        Host::Codex => Some((
            ".agents/plugins/marketplace.json",
            json_file(json!({"name": "teams", "plugins": plugins})),
        )),
        Host::Pi | Host::Hermes => None,
    }
}
