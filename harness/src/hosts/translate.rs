//! Moving skills, roles and commands to where a host wants them, in the form that it reads.

use std::collections::BTreeMap;

use protocol::{File, Harness, HarnessPath};

use super::{
    Host, Layout,
    layout::rooted,
    parts::{Part, Skill, is_read, part, plugin_of, skills},
    references::links_out,
    skill::{self, Document, Passage},
};

/// How Codex is told that only a person may start a skill.
const CODEX_MANUAL: (&str, &str) =
    ("agents/openai.yaml", "policy:\n  allow_implicit_invocation: false\n");

/// With more skills, roles and commands than this, only the skills are listed to the model, so that
/// the others do not push them out of a host's list.
const MAX_LISTED: usize = 200;

/// The folders that each part goes to. Without one, a role or a command becomes a skill.
pub(super) struct Places {
    pub host: Host,
    pub skills: &'static str,
    pub roles: Option<&'static str>,
    pub commands: Option<&'static str>,
    /// How a text names the top folder.
    pub top: &'static str,
}

pub(super) struct Translation<'a> {
    /// It has no links.
    harness: &'a Harness,
    places: &'a Places,
    layout: &'a mut Layout,
    /// The file that each place was given to, by the place's folder and name.
    taken: BTreeMap<(&'static str, String), &'a File>,
    is_crowded: bool,
}

impl<'a> Translation<'a> {
    pub fn new(harness: &'a Harness, places: &'a Places, layout: &'a mut Layout) -> Self {
        let parts = harness.files().map(|(path, _)| part(path, harness));
        let listed = parts.filter(|part| {
            matches!(part, Part::Skill(_, "SKILL.md") | Part::Role(_) | Part::Command(_))
        });
        Self {
            harness,
            places,
            layout,
            taken: BTreeMap::new(),
            is_crowded: listed.count() > MAX_LISTED,
        }
    }

    /// Writes the parts that `is_wanted` picks. The others only keep their names from being taken.
    pub fn write(mut self, is_wanted: impl Fn(&HarnessPath, Part) -> bool) {
        let (harness, host) = (self.harness, self.places.host);
        self.layout.notes.extend(super::lint::unreadable_skills(harness));
        let mut all = skills(harness);
        // Of a skill that is in several hosts' folders, this host's form is the one to take.
        all.sort_by_key(|skill| !is_read(host, skill.path.as_str(), part(&skill.path, harness)));
        for skill in &all {
            let name = self.claim(self.places.skills, &skill.name, &skill.path);
            if let Some(name) = name.filter(|_| is_wanted(&skill.path, part(&skill.path, harness)))
            {
                self.skill(skill, &name);
            }
        }
        for (path, _) in harness.files() {
            match part(path, harness) {
                part if !is_wanted(path, part) => {}
                Part::Role(name) => self.role(path, name),
                Part::Command(name) => self.command(path, name),
                _ => {}
            }
        }
    }

    /// A name in `folder` that no other file has. `None` if this is a copy of the one that has it.
    fn claim(&mut self, folder: &'static str, name: &str, path: &HarnessPath) -> Option<String> {
        let file = self.harness.get(path.as_str())?;
        let is_in_a_hosts_folder = path.name() == "SKILL.md"
            && Host::ALL.iter().any(|host| is_read(*host, path.as_str(), Part::Skill("", "")));
        let general = ["skills", "agents", "commands", "roles", name];
        let groups = path.as_str().rsplit('/').skip(1).filter(|group| !general.contains(group));
        let prefixed = groups.chain(["other"]).map(|group| skill::slug(&format!("{group}-{name}")));
        for candidate in [name.to_owned()].into_iter().chain(prefixed) {
            match self.taken.get(&(folder, candidate.clone())) {
                Some(there) if *there == file || is_in_a_hosts_folder => return None,
                Some(_) => continue,
                None => self.taken.insert((folder, candidate.clone()), file),
            };
            let renamed = format!("another has the name {name}, so this one is called {candidate}");
            self.layout.lose(path, (candidate != name).then_some(renamed));
            return Some(candidate);
        }
        self.layout.lose(path, ["others have its name, so it is left out".into()]);
        None
    }

    fn passage(&self, path: &HarnessPath, text: &str) -> Passage {
        let from_claude = path.as_str().starts_with(".claude/")
            || plugin_of(path, self.harness)
                .is_some_and(|_| self.harness.under(".claude-plugin/").next().is_some())
            || Document::parse(text).is_for_claude();
        Passage { from_claude, to_claude: self.places.host == Host::ClaudeCode }
    }

    /// A file's text, with its references to files that do not move mended for its new place.
    fn moved(&self, path: &HarnessPath, to: &str) -> String {
        let mut text = self.harness.text(path.as_str()).unwrap_or_default().to_owned();
        let stays = |name: &String| {
            let mut files = self.harness.under(name).take(1);
            files.any(|(other, _)| part(other, self.harness) == Part::Other)
        };
        let links: Vec<_> = links_out(path, &text).filter(|(_, name)| stays(name)).collect();
        for (place, name) in links.into_iter().rev() {
            text.replace_range(place, &format!("{}{name}", "../".repeat(to.matches('/').count())));
        }
        match plugin_of(path, self.harness) {
            Some(plugin) => rooted(&text, self.places.top, plugin),
            None => text,
        }
    }

    fn skill(&mut self, skill: &Skill, name: &str) {
        for (path, file) in self.harness.under(skill.folder()) {
            match part(path, self.harness) {
                Part::Skill(folder, rest) if folder == skill.folder() && *path != skill.path => {
                    let to = format!("{}{name}/{rest}", self.places.skills);
                    let is_prose = path.extension() == "md" && file.text().is_some();
                    let text =
                        is_prose.then(|| File::new(self.moved(path, &to), file.executable()));
                    self.layout.put(&to, text.unwrap_or_else(|| file.clone()));
                }
                _ => {}
            }
        }
        self.skill_file(&skill.path, name, name == skill.name);
    }

    /// Writes a file as the `SKILL.md` of a skill. `may_stay` says that it is one of that name.
    fn skill_file(&mut self, path: &HarnessPath, name: &str, may_stay: bool) {
        let (host, folder) = (self.places.host, format!("{}{name}/", self.places.skills));
        let to = format!("{folder}SKILL.md");
        let mut text = self.moved(path, &to);
        let passage = self.passage(path, &text);
        if self.is_crowded && path.name() != "SKILL.md" {
            text = skill::made_manual(&text);
        }
        if may_stay && passage.from_claude && passage.to_claude {
            return self.layout.put(&to, File::from_text(text));
        }
        let policy = format!("{folder}{}", CODEX_MANUAL.0);
        let is_told = host == Host::Codex
            && Document::parse(&text).is_manual()
            && self.layout.files.get(&policy).is_none();
        let keys = if is_told { &["disable-model-invocation"] } else { host.skill_keys() };
        let (text, losses) = skill::portable(name, &text, passage, keys);
        if is_told {
            self.layout.put(&policy, File::from_text(CODEX_MANUAL.1));
        }
        self.layout.put(&to, File::from_text(text));
        self.layout.lose(path, losses);
    }

    fn as_skill(&mut self, path: &HarnessPath, name: &str, what: &str) {
        if let Some(name) = self.claim(self.places.skills, &skill::slug(name), path) {
            let host = self.places.host;
            let manual = if self.is_crowded {
                " that only a person can start, as there are so many"
            } else {
                ""
            };
            self.layout
                .lose(path, [format!("{host} has no {what}, so it becomes a skill{manual}")]);
            self.skill_file(path, &name, false);
        }
    }

    fn role(&mut self, path: &HarnessPath, name: &str) {
        let Some(folder) = self.places.roles else {
            return self.as_skill(path, &format!("role-{name}"), "such roles");
        };
        let Some(name) = self.claim(folder, name, path) else { return };
        let to = format!("{folder}{name}.md");
        let mut text = self.moved(path, &to);
        if Document::parse(&text).text("description").is_empty() {
            let (passage, keys) =
                (Passage { from_claude: true, to_claude: true }, ["tools", "model"]);
            let (described, losses) = skill::portable(&skill::slug(&name), &text, passage, &keys);
            self.layout.lose(path, losses);
            text = described;
        }
        self.layout.put(&to, File::from_text(text));
    }

    fn command(&mut self, path: &HarnessPath, name: &str) {
        let Some(folder) = self.places.commands else {
            return self.as_skill(path, name, "commands");
        };
        let is_nested = self.places.host == Host::ClaudeCode;
        let name = if is_nested { name.into() } else { name.replace('/', "-") };
        let Some(name) = self.claim(folder, &name, path) else { return };
        let to = format!("{folder}{name}.md");
        let text = self.moved(path, &to);
        let (passage, mut losses) = (self.passage(path, &text), Vec::new());
        if passage.from_claude != passage.to_claude
            && text.split('$').skip(1).any(|rest| rest.starts_with(char::is_numeric))
        {
            losses.push("check its numbered arguments: Claude Code counts them from $0".into());
        }
        self.layout.put(&to, File::from_text(passage.shell_lines(&text, &mut losses)));
        self.layout.lose(path, losses);
    }
}
