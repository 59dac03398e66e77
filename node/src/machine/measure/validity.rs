//! Whether an edit leaves each file valid for what it is. The manifest checks JSON, TOML and YAML.

use protocol::{FrontMatter, Harness};
use serde_json::Value;

use crate::template::{self, TemplateError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("front matter that is not a closed block of YAML at the very top")]
    FrontMatter,
    #[error("no `{0}` in its front matter, which a skill needs")]
    SkillKey(&'static str),
    #[error("a fenced block that is never closed")]
    OpenFence,
    #[error("a template that cannot be filled ({0})")]
    Template(#[from] TemplateError),
    #[error("no place for the tasks' variable `{0}`")]
    LostVariable(String),
    #[error("a place for `{0}`, which is no variable of the tasks")]
    UnknownVariable(String),
}

fn has_open_fence(text: &str) -> bool {
    let mut open: Option<&str> = None;
    for line in text.lines().map(str::trim) {
        let rest = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
        let fence = &line[..line.len() - rest.len()];
        match open {
            None if fence.len() >= 3 && !rest.contains('`') => open = Some(fence),
            Some(opened) if fence.starts_with(opened) && rest.is_empty() => open = None,
            _ => {}
        }
    }
    open.is_some()
}

/// What is wrong with a Markdown file now that was not before. Hosts forgive much, so a file is held
/// only to what it has kept to so far.
fn of_markdown(is_skill: bool, old: Option<&str>, new: &str) -> Option<Flaw> {
    let keys = |text| FrontMatter::of(text).filter(|matter| matter.body.is_some())?.keys();
    let (had, has) = (old.and_then(keys), keys(new));
    let is_new_skill = is_skill && old.is_none();
    if has.is_none()
        && (is_new_skill || had.is_some() && (is_skill || FrontMatter::of(new).is_some()))
    {
        return Some(Flaw::FrontMatter);
    }
    let lacks = |keys: &Option<serde_json::Map<String, Value>>, key: &str| {
        keys.as_ref()
            .and_then(|keys| keys.get(key)?.as_str())
            .is_none_or(|text| text.trim().is_empty())
    };
    let is_lost = |key: &&str| {
        lacks(&has, key) && (is_new_skill && *key == "description" || !lacks(&had, key))
    };
    let lost = ["name", "description"].into_iter().filter(|_| is_skill).find(is_lost);
    let is_opened = has_open_fence(new) && !old.is_some_and(has_open_fence);
    lost.map(Flaw::SkillKey).or(is_opened.then_some(Flaw::OpenFence))
}

fn of_template(old: &str, new: &str, input: &Value) -> Result<(), Flaw> {
    let Ok(before) = template::variables_in(old) else { return Ok(()) };
    let after = template::variables_in(new)?;
    if let Some(lost) = before.difference(&after).find(|name| input.get(name).is_some()) {
        return Err(Flaw::LostVariable(lost.clone()));
    } else if let Some(new) = after.difference(&before).find(|name| input.get(name).is_none()) {
        return Err(Flaw::UnknownVariable(new.clone()));
    }
    input.as_object().map_or(Ok(()), |all| Ok(template::render_prompt(new, all).map(drop)?))
}

/// The first file that is broken in `after`, for a task with this input.
pub(super) fn broken(before: &Harness, after: &Harness, input: &Value) -> Option<(String, Flaw)> {
    let template = |path: &str| {
        let flaw =
            of_template(before.text(path)?, after.text(path).unwrap_or_default(), input).err()?;
        Some((path.to_owned(), flaw))
    };
    let mut changed = after.files().filter(|(path, file)| {
        path.extension() == "md"
            && before.get(path.as_str()) != Some(*file)
            && file.link_target().is_none()
    });
    template::templates_for(before, input).into_iter().find_map(template).or_else(|| {
        changed.find_map(|(path, file)| {
            let flaw =
                of_markdown(path.name() == "SKILL.md", before.text(path.as_str()), file.text()?)?;
            Some((path.to_string(), flaw))
        })
    })
}

#[cfg(test)]
mod tests {
    use protocol::{File, HarnessPath};

    use super::*;

    #[test]
    fn an_edit_may_not_break_what_was_whole() {
        let skill = "---\nname: a\ndescription: b\n---\nText\n";
        for (path, old, new, expected) in [
            ("a/SKILL.md", skill, "Text\n", "closed block"),
            (
                "a/SKILL.md",
                skill,
                "Here it is:\n---\nname: a\ndescription: b\n---\n",
                "closed block",
            ),
            ("a/SKILL.md", skill, "---\nname: a\ndescription: use: when\n---\n", "closed block"),
            ("a/SKILL.md", skill, "---\nname: a\n---\n", "no `description`"),
            ("a/SKILL.md", skill, "\u{feff}---\r\nname: a\r\ndescription: >\r\n  c\r\n---\r\n", ""),
            ("a/SKILL.md", "", "# New\n", "closed block"),
            ("a/SKILL.md", "# Never had any\n", "# Still has none\n", ""),
            ("a.md", "Text\n", "Text\n```sh\nls\n", "never closed"),
            ("a.md", "Text\n", "````md\n```\n````\n```inline``` code\n", ""),
            ("a.md", "Say {{q}}", "Say it", "variable `q`"),
            ("a.md", "Say {{q}}", "Say {{q}} or {{answer}}", "`answer`, which is no"),
            ("a.md", "Say {{q}}", "Say {{q}} {% if %}", "cannot be filled"),
            ("a.md", "Write {{name}} for a name", "Write NAME", ""),
        ] {
            let harness = |text: &str| {
                let mut harness = Harness::default();
                if !text.is_empty() {
                    harness.insert(HarnessPath::new(path).unwrap(), File::from_text(text));
                }
                harness
            };
            let flaw = broken(&harness(old), &harness(new), &serde_json::json!({"q": "x"}));
            let words = flaw.map(|(_, flaw)| flaw.to_string()).unwrap_or_default();
            assert!(
                words.contains(expected) && words.is_empty() == expected.is_empty(),
                "{new}: {words}"
            );
        }
    }
}
