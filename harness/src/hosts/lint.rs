//! The limits past which a host cuts or drops something without a word.

use protocol::Harness;

use super::{
    Host,
    parts::skills,
    skill::{Document, MAX_DESCRIPTION, slug},
};

const CODEX_CHAIN: usize = 32_768;
const CLAUDE_LISTING: usize = 1536;
/// With the smallest models. Larger ones get up to 500,000.
const HERMES_FILE: usize = 20_000;
/// About as many names as fit in the part of its context that Codex gives to the list.
const CODEX_SKILLS: usize = 250;
const SKILL_LINES: usize = 500;

/// The bytes of instructions that Codex reads when it works in `folder`.
fn chain(files: &Harness, folder: &str) -> usize {
    let folders = [""].into_iter().chain(folder.match_indices('/').map(|(end, _)| &folder[..=end]));
    let of = |folder| {
        ["AGENTS.override.md", "AGENTS.md"]
            .iter()
            .find_map(|name| files.get(&format!("{folder}{name}")))
    };
    folders.filter_map(of).map(|file| file.bytes().len()).sum()
}

/// The skills whose `SKILL.md` is saved in a way that hides it, or its description, from hosts.
pub fn unreadable_skills(files: &Harness) -> Vec<String> {
    let flaw = |text: Option<&str>| {
        let Some(text) = text else {
            return Some("it is not UTF-8, so it is no skill; save it as UTF-8");
        };
        let is_key = |line: &&str| line.to_lowercase().starts_with("description:");
        let document = Document::parse(text);
        let matter = &text[..text.len() - document.body.len()];
        if matter.lines().filter(is_key).count() > 1 {
            return Some("it has two descriptions, and hosts differ on which counts; remove one");
        }
        let is_hidden = !document.matter.contains_key("description")
            && text.split(['\r', '\n']).any(|line| is_key(&line));
        is_hidden.then_some(
            "its description cannot be read; start the file with a `---` line, write `description:` in lower case, \
             close with another `---` line, and end lines with LF or CRLF",
        )
    };
    let skills = files.files().filter(|(path, _)| path.name() == "SKILL.md");
    skills.filter_map(|(path, file)| Some(format!("{path}: {}", flaw(file.text())?))).collect()
}

pub fn lint(files: &Harness, host: Host) -> Vec<String> {
    let mut notes = Vec::new();
    for (path, text) in files.files().filter_map(|(path, file)| Some((path, file.text()?))) {
        let mut warn = |holds: bool, warning: String| {
            notes.extend(holds.then(|| format!("{path}: {warning}")))
        };
        let folder = &path.as_str()[..path.as_str().len() - path.name().len()];
        if host == Host::Codex && ["AGENTS.md", "AGENTS.override.md"].contains(&path.name()) {
            let bytes = chain(files, folder);
            warn(
                bytes > CODEX_CHAIN,
                format!(
                    "with the files above it, that is {bytes} bytes of instructions, and codex cuts them at {CODEX_CHAIN}"
                ),
            );
        }
        if host == Host::Hermes && host.instructions().contains(&path.as_str()) {
            let mut first = [".hermes.md", "AGENTS.override.md", "AGENTS.md", "CLAUDE.md"]
                .into_iter()
                .filter(|name| files.get(name).is_some());
            let is_invisible = |c| matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}');
            warn(
                first.next().is_some_and(|first| first != path.as_str()),
                "hermes reads one instruction file, and another comes first".into(),
            );
            warn(
                text.chars().count() > HERMES_FILE,
                format!("past {HERMES_FILE} characters, hermes may cut out its middle"),
            );
            warn(
                text.contains(is_invisible),
                "it has invisible characters, for which hermes may block all of it".into(),
            );
        }
        if path.name() == "SKILL.md" {
            let (skill, name) = (
                Document::parse(text),
                folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default(),
            );
            let length = skill.text("description").chars().count();
            if host == Host::ClaudeCode {
                warn(
                    length + skill.text("when_to_use").chars().count() > CLAUDE_LISTING,
                    format!("its description is listed only up to {CLAUDE_LISTING} characters"),
                );
                warn(
                    skill.has_stray_number(),
                    "claude-code puts an argument in place of `$1` and the like; for a dollar \
                     sign, write `\\$1`"
                        .into(),
                );
            } else {
                warn(
                    !(1..=MAX_DESCRIPTION).contains(&length),
                    format!(
                        "{host} may drop a skill whose description does not have 1 to {MAX_DESCRIPTION} characters"
                    ),
                );
                warn(
                    skill.text("name") != name || slug(name) != name,
                    "its `name` should be its folder's, in lower case with hyphens".into(),
                );
            }
            warn(
                skill.body.lines().count() > SKILL_LINES,
                format!("it has over {SKILL_LINES} lines; move detail into files beside it"),
            );
        }
    }
    let listed = skills(files).into_iter().filter(|skill| {
        !skill.is_manual
            && (skill.path.as_str().starts_with(".agents/")
                || files.under(".agents/skills/").next().is_none())
    });
    let listed = listed.count();
    notes.extend((host == Host::Codex && listed > CODEX_SKILLS).then(|| {
        format!("of these {listed} skills, codex may tell the model of only about {CODEX_SKILLS}")
    }));
    let has_skills = |folder: &&str| files.under(folder).next().is_some();
    let folders = Vec::from_iter(host.skills().iter().copied().filter(has_skills)).join(" and ");
    notes.extend((host == Host::Hermes && !folders.is_empty()).then(|| {
        format!(
            "hermes loads the skills in {folders} once you list that under `skills.external_dirs` in \
             ~/.hermes/config.yaml, or in later versions after `hermes skills trust`"
        )
    }));
    notes.extend(
        (host == Host::Codex && files.get(".codex/config.toml").is_some())
            .then(|| "codex reads .codex/config.toml in trusted projects only".into()),
    );
    notes
}
