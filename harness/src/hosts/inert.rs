//! The last step of every translation. Joining, quoting and moving prose must not make it a command.

use std::{collections::BTreeSet, sync::LazyLock};

use protocol::{File, FrontMatter, Harness};
use regex::{Captures, Regex};

use super::{Layout, layout::rooted, parts::plugin_of, skill::Document};

/// What Claude Code runs: up to the `!`, and after it. An image after a code block is none.
static SHELL_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|\s)!(`[^`]*`?)|(```)!((?s:.*?)(?:```|\z))|(```\s+)!([^\[](?s:.*?)(?:```|\z))")
        .expect("valid regex")
});
/// The front matter that a translation writes by itself.
const OUR_KEYS: [&str; 4] = ["name", "description", "metadata", "disable-model-invocation"];

fn parts<'a>(found: &Captures<'a>) -> [&'a str; 2] {
    found.extract().1
}

/// A command, without what a translation may rightly change in it.
fn essence(command: &str) -> String {
    command.trim_end().replace('\\', "").replace("../", "")
}

/// Turns each shell line and each grant in `layout` that `source` does not have into plain text. `top`
/// is how the layout names the harness's folder.
pub(super) fn keep_inert(source: &Harness, top: &str, layout: &mut Layout) {
    let (mut commands, mut keys, mut texts) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (path, text) in source.files().filter_map(|(path, file)| Some((path, file.text()?))) {
        texts.insert(text);
        if path.extension() != "md" {
            continue;
        }
        keys.extend(Document::parse(text).matter.into_iter().map(|(key, _)| key));
        for found in SHELL_LINE.captures_iter(text) {
            let (command, plugin) = (parts(&found)[1], plugin_of(path, source).unwrap_or_default());
            commands.extend([essence(command), essence(&rooted(command, top, plugin))]);
        }
    }
    let inert = |found: &Captures| match parts(found) {
        [_, command] if commands.contains(&essence(command)) => found[0].to_owned(),
        [before, command] => format!("{before}\\!{command}"),
    };
    for (path, file) in layout.files.clone().files().filter(|(path, _)| path.extension() == "md") {
        let Some(text) = file.text().filter(|text| !texts.contains(text)) else { continue };
        // Escaping one line can bring to light another that was inside it.
        let next = |text: &String| {
            Some(SHELL_LINE.replace_all(text, inert).into_owned()).filter(|next| next != text)
        };
        let mut new = std::iter::successors(Some(text.to_owned()), next).last().unwrap_or_default();
        let is_known = |key: &String| keys.contains(key) || OUR_KEYS.contains(&key.as_str());
        if FrontMatter::of(&new).is_some() && !Document::parse(&new).matter.keys().all(is_known) {
            new.insert_str(0, "<!-- -->\n");
        }
        if new != text {
            layout.files.insert(path.clone(), File::new(new, file.executable()));
            layout.lose(
                path,
                ["text that would have become a command or a grant here is kept plain".into()],
            );
        }
    }
}
