//! A harness as one host's installable plugin or package.

use protocol::{File, Harness};
use serde_json::{Value, json};

use super::{
    Host, Layout,
    hooks::{Hooks, SETTINGS},
    inert::keep_inert,
    instructions,
    parts::{Part, part, skills},
    skill::{self, MAX_DESCRIPTION, Passage},
    standing::{self, HERMES_ENTRY},
    translate::{Places, Translation},
};

/// How Claude Code and Codex let a plugin name its own folder.
const ROOT: &str = "${CLAUDE_PLUGIN_ROOT}";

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

/// Hermes does not tell the model of a plugin's skills, so the instructions do.
fn skills_for_hermes(files: &Harness, plugin: &str) -> String {
    let listed = skills(files).into_iter().filter(|skill| !skill.is_manual);
    let lines: String =
        listed.map(|skill| format!("- {plugin}:{}: {}\n", skill.name, skill.description)).collect();
    match lines.is_empty() {
        true => lines,
        false => {
            format!("\nLoad each of these skills with skill_view when it fits the task:\n{lines}")
        }
    }
}

/// The instructions as a skill too, for a subagent and for a host that has not run the hook.
fn put_instructions_skill(text: &str, host: Host, package: &Package, layout: &mut Layout) {
    let name = skill::slug(&format!("{}-instructions", package.name));
    let about = "Standing instructions. Read them before any task, unless you were given them.";
    let about = skill::quoted(&format!("{about} {}", package.description), MAX_DESCRIPTION);
    let source = format!("---\ndescription: {about}\n---\n{text}");
    let passage = Passage { from_claude: false, to_claude: host == Host::ClaudeCode };
    let (text, _) = skill::portable(&name, &source, passage, &[]);
    layout.put(&format!("skills/{name}/SKILL.md"), File::from_text(text));
}

/// A plugin holds no links, because hosts copy it when they install it.
pub fn plugin(harness: &Harness, host: Host, package: &Package) -> Layout {
    let (harness, is_claude) = (&harness.without_links(), host == Host::ClaudeCode);
    let Package { name, version, description } = package;
    let places = Places {
        host,
        skills: "skills/",
        roles: is_claude.then_some("agents/"),
        commands: host.commands().map(|_| if is_claude { "commands/" } else { "prompts/" }),
        top: ROOT,
    };
    let (mut layout, mut hooks) = (Layout::default(), Hooks::default());
    for (path, file) in harness.files() {
        let name = path.as_str();
        match (part(path, harness), name.strip_prefix(".pi/extensions/")) {
            (Part::Own, _) if name == protocol::Manifest::FILE => {}
            (Part::Settings, _) if is_claude && name == SETTINGS => {
                hooks.add_project(harness, &mut layout)
            }
            (Part::Hooks, _) if is_claude => {}
            (Part::Settings, Some(rest)) if host == Host::Pi => {
                layout.put(&format!("extensions/{rest}"), file.clone())
            }
            (Part::Settings, _) if is_claude && name.starts_with(host.folder()) => {
                layout.put(name, file.clone())
            }
            (Part::Settings | Part::Hooks | Part::Own, _) => layout.lose(
                path,
                [format!("a plugin for {host} has no place for this, so it is left out")],
            ),
            (Part::Other | Part::Paper, _) => layout.put(name, file.clone()),
            _ => {}
        }
    }
    Translation::new(harness, &places, &mut layout).write(|_, _| true);
    if is_claude {
        hooks.add_plugins(harness, ROOT, &mut layout);
    }

    let text = instructions::joined(harness);
    let text = text.trim_start_matches('\u{feff}');
    let listed = (host == Host::Hermes).then(|| skills_for_hermes(&layout.files, name));
    let standing = text.to_owned() + &listed.unwrap_or_default();
    if !standing.is_empty() {
        standing::put(&standing, host, &mut hooks, &mut layout);
    }
    if !text.is_empty() {
        put_instructions_skill(text, host, package, &mut layout);
    }
    if let Some(hooks) = hooks.into_value() {
        layout.put("hooks/hooks.json", json_file(json!({"hooks": hooks})));
    }
    let servers = layout.servers(harness, ROOT);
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
    keep_inert(harness, ROOT, &mut layout);
    layout
}

/// A plugin that is its own marketplace, so that the host can install it from its folder.
pub fn installable(harness: &Harness, host: Host, package: &Package) -> Layout {
    let (mut layout, name) = (plugin(harness, host, package), package.name.as_str());
    let listed = listing(host, name, vec![(name, "./".into())]);
    listed.into_iter().for_each(|(path, file)| layout.put(path, file));
    layout
}

/// The list through which a host finds the plugins under `plugins/`, if it has one.
pub fn marketplace(host: Host, names: &[String]) -> Option<(&'static str, File)> {
    let plugins = names.iter().map(|name| (name.as_str(), format!("./plugins/{name}")));
    listing(host, "teams", plugins.collect())
}

/// The marketplace `market`, of plugins that each have a name and a folder.
fn listing(host: Host, market: &str, plugins: Vec<(&str, String)>) -> Option<(&'static str, File)> {
    let entry = |(name, folder): (&str, String)| match host {
        Host::Codex => json!({
            "name": name,
            "source": {"source": "local", "path": folder},
            "policy": {"installation": "AVAILABLE", "authentication": "ON_INSTALL"},
            "category": "Productivity",
        }),
        _ => json!({"name": name, "source": folder}),
    };
    let plugins: Vec<_> = plugins.into_iter().map(entry).collect();
    match host {
        Host::ClaudeCode => Some((
            ".claude-plugin/marketplace.json",
            json_file(json!({"name": market, "owner": {"name": "evolvenet"}, "plugins": plugins})),
        )),
        Host::Codex => Some((
            ".agents/plugins/marketplace.json",
            json_file(json!({"name": market, "plugins": plugins})),
        )),
        Host::Pi | Host::Hermes => None,
    }
}
