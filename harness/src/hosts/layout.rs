//! A harness as the files of one host's workspace.

use protocol::{File, Harness, HarnessPath};

use super::{
    Host, instructions, mcp,
    parts::{Part, is_read, part},
    skill::{self, Document, Passage},
};

#[derive(Default)]
pub struct Layout {
    pub files: Harness,
    /// What was changed on the way, and what the host cannot express.
    pub notes: Vec<String>,
}

/// The folders that each part goes to. Without one, a role or a command becomes a skill.
pub(super) struct Places {
    pub host: Host,
    pub skills: &'static str,
    pub roles: Option<&'static str>,
    pub commands: Option<&'static str>,
}

impl Layout {
    pub(super) fn put(&mut self, path: &str, file: File) {
        match HarnessPath::new(path) {
            Ok(path)
                if self.files.get(path.as_str()).is_none_or(|there| *there == file)
                    && !self.files.obstructs(&path) =>
            {
                self.files.insert(path, file)
            }
            _ => self
                .notes
                .push(format!("{path}: another file has that place, so this one is left out")),
        }
    }

    pub(super) fn lose(
        &mut self,
        path: impl std::fmt::Display,
        losses: impl IntoIterator<Item = String>,
    ) {
        self.notes.extend(losses.into_iter().map(|loss| format!("{path}: {loss}")));
    }

    /// Writes a skill, a role or a command where a host wants it.
    pub(super) fn translate(
        &mut self,
        places: &Places,
        path: &HarnessPath,
        file: &File,
        part: Part,
    ) {
        let passage = Passage {
            from_claude: path.as_str().starts_with(".claude/"),
            to_claude: places.host == Host::ClaudeCode,
        };
        let (text, host) = (file.text().unwrap_or_default(), places.host);
        let mut as_skill = |name: String, note: Option<String>| {
            let (text, losses) = skill::portable(&name, text, passage);
            self.put(&format!("{}{name}/SKILL.md", places.skills), File::from_text(text));
            self.lose(path, note.into_iter().chain(losses));
        };
        match (part, places.roles, places.commands) {
            (Part::Skill(name, "SKILL.md"), ..) => as_skill(skill::slug(name), None),
            (Part::Skill(name, rest), ..) => {
                self.put(&format!("{}{}/{rest}", places.skills, skill::slug(name)), file.clone())
            }
            (Part::Role(name), None, _) => as_skill(
                skill::slug(&format!("role-{name}")),
                Some(format!("{host} has no such roles, so it becomes a skill")),
            ),
            (Part::Command(name), _, None) => as_skill(
                skill::slug(name),
                Some(format!("{host} has no commands, so it becomes a skill")),
            ),
            (Part::Role(name), Some(folder), _)
                if Document::parse(text).text("description").is_empty() =>
            {
                let (text, losses) = skill::portable(
                    &skill::slug(name),
                    text,
                    Passage { from_claude: true, ..passage },
                );
                self.put(&format!("{folder}{name}.md"), File::from_text(text));
                self.lose(path, losses);
            }
            (Part::Role(name), Some(folder), _) => {
                self.put(&format!("{folder}{name}.md"), file.clone())
            }
            (Part::Command(name), _, Some(folder)) => {
                let is_numbered = passage.from_claude != passage.to_claude
                    && text.split('$').skip(1).any(|rest| rest.starts_with(char::is_numeric));
                self.lose(
                    path,
                    is_numbered.then(|| {
                        "check its numbered arguments: Claude Code counts them from $0".into()
                    }),
                );
                let mut losses = Vec::new();
                let text = passage.shell_lines(text, &mut losses);
                self.put(
                    &format!(
                        "{folder}{}.md",
                        if passage.to_claude { name.into() } else { name.replace('/', "-") }
                    ),
                    File::from_text(text),
                );
                self.lose(path, losses);
            }
            _ => {}
        }
    }

    /// The servers of all of a harness's MCP files.
    pub(super) fn servers(&mut self, harness: &Harness) -> mcp::Servers {
        let mut servers = mcp::Servers::new();
        for (path, file) in harness.files().filter(|(path, _)| part(path, harness) == Part::Mcp) {
            let mut losses = Vec::new();
            servers.extend(mcp::read(path, file.text().unwrap_or_default(), &mut losses));
            self.lose(path, losses);
        }
        servers
    }

    pub(super) fn put_servers(
        &mut self,
        host: Host,
        form: Host,
        path: Option<&str>,
        servers: &mcp::Servers,
    ) {
        let mut losses = Vec::new();
        match path {
            _ if servers.is_empty() => {}
            None => losses.push(format!(
                "{host} has no MCP, so these are left out: {}",
                Vec::from_iter(servers.keys().cloned()).join(", ")
            )),
            Some(path) => self.put(path, File::from_text(mcp::write(form, servers, &mut losses))),
        }
        losses.extend(
            (host == Host::Hermes && !servers.is_empty()).then(|| {
                "hermes reads them from ~/.hermes/config.yaml only; copy them there".into()
            }),
        );
        self.lose("MCP servers", losses);
    }
}

/// A harness that has the host's own folder is taken as it is. In any other, each part that the
/// host does not read where it is gets translated.
pub fn workspace(harness: &Harness, host: Host) -> Layout {
    let has = |wanted: Part| {
        harness
            .files()
            .any(|(path, _)| part(path, harness) == wanted && is_read(host, path.as_str(), wanted))
    };
    let is_home = harness.files().any(|(path, _)| path.as_str().starts_with(host.folder()));
    let has_instructions = host.instructions().iter().any(|name| harness.get(name).is_some());
    let (keeps_instructions, keeps_servers) =
        (has_instructions || is_home && has(Part::Instructions), has(Part::Mcp));
    let places = Places {
        host,
        skills: host.skills()[0],
        roles: (host == Host::ClaudeCode).then_some(".claude/agents/"),
        commands: host.commands(),
    };
    let imported: Vec<_> = harness
        .files()
        .flat_map(|(path, file)| instructions::imports(path, file.text().unwrap_or_default()))
        .map(|(_, name)| name)
        .collect();

    let mut layout = Layout::default();
    for (path, file) in harness.files() {
        let (name, part) = (path.as_str(), part(path, harness));
        match part {
            Part::Own if name != protocol::Manifest::FILE => layout.lose(path, [format!("only evolvenet reads this, so {host} goes without it")]),
            Part::Own if !is_home && !has_instructions => {}
            _ if is_read(host, name, part) => layout.put(name, file.clone()),
            Part::Instructions if !keeps_instructions => {}
            Part::Mcp if !keeps_servers && !is_home => {}
            Part::Settings if !is_home => layout.lose(path, [format!("hooks, permissions and extensions have no counterpart in {host}, so this is left out")]),
            Part::Skill(..) | Part::Role(_) | Part::Command(_) if !is_home => layout.translate(&places, path, file, part),
            _ => {
                layout.put(name, file.clone());
                let is_imported = host == Host::ClaudeCode && imported.iter().any(|other| other == name);
                layout.lose(path, (!is_imported).then(|| format!("it is written, but {host} does not read it")));
            }
        }
    }
    if let Some(text) =
        Some(instructions::joined(harness)).filter(|text| !keeps_instructions && !text.is_empty())
    {
        layout.put(host.instructions()[0], File::from_text(text));
    }
    if !keeps_servers && !is_home {
        let servers = layout.servers(harness);
        layout.put_servers(host, host, host.mcp(), &servers);
    }
    layout
}
