//! Files that would be prose or parameters, but that a command runs, as in `pip install -r deps.txt`.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Harness, HarnessPath};

/// A file with any other extension counts as a program anyway.
const EXTENSIONS: [&str; 13] = [
    "md", "markdown", "txt", "rst", "csv", "tsv", "json", "jsonl", "toml", "yaml", "yml", "rhai",
    "lean",
];
/// How much text is read on each side of a file's name.
const REACH: usize = 200;

/// What stands before a file that is run or installed.
static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"(?:(?:^|[\s`;&|("'/=])(?:(?:ba|z|da)?sh|python3?|node|perl|ruby|crontab)"#,
        // Its arguments follow in a command line, or in a list in a settings file.
        r#"(?:(?: +-\S+)* +<? *|["'],?\s*(?:"?args"?\s*[:=]\s*\[\s*)?(?:["']-[^\s"']+["'],\s*)*["'])"#,
        r#"|(?:^|[\n`;&|(]|[\s:=\[]["'])\s*(?:source|\.) +"#,
        r"|\b(?:pip3?|uv|conda|mamba|make|awk|sed|psql)\b[^`\n]* (?:-[a-zA-Z]*[rcf]|--(?:requirements?|constraint|file))[ =]+",
        r"|\b(?:eval|install)\b[^`\n]*\$\(cat +|\bxargs\b[^`\n]*< *)",
        // A quote may be escaped, and may hold a folder, as in `"$PROJECT"/a.txt`.
        r#"(?:\\?["'](?:\$[^\s"']*["'])?)?$"#,
    ))
    .expect("valid regex")
});
/// What stands after one that is piped into a program which runs it.
static AFTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\\?["']? *\| *(?:sudo )?(?:/\S*/)?(?:(?:ba|z|da)?sh|xargs)\b *(?:[^ |]|$)"#)
        .expect("valid regex")
});

/// Each such file as it is named, with the file that has the command.
#[derive(Default)]
pub struct RunFiles(Vec<(String, HarnessPath)>);

fn named_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('.').filter_map(|(dot, _)| {
        let extension = text[dot + 1..].split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let is_listed = EXTENSIONS.iter().any(|listed| listed.eq_ignore_ascii_case(extension));
        let end = is_listed.then_some(dot + 1 + extension.len())?;
        let near = &text[text.floor_char_boundary(dot.saturating_sub(REACH))..end];
        let name = near.rsplit(|c: char| c.is_whitespace() || "`\"'<=(".contains(c)).next()?;
        let before = near[..near.len() - name.len()].replace("\\\n", " ");
        let after =
            text[end..text.floor_char_boundary(end + REACH)].lines().next().unwrap_or_default();
        (BEFORE.is_match(&before) || AFTER.is_match(after)).then_some(name)
    })
}

impl RunFiles {
    pub fn of<'a>(harnesses: impl IntoIterator<Item = &'a Harness>) -> Self {
        let mut all = Vec::new();
        for (path, file) in harnesses.into_iter().flat_map(Harness::files) {
            all.extend(
                named_in(file.text().unwrap_or_default())
                    .map(|name| (name.to_owned(), path.clone())),
            );
        }
        Self(all)
    }

    /// Why a change to this file needs the owner's approval. A command may run in any folder, so only
    /// the file's name is compared, and in any letter case, as some file systems do.
    pub fn reason(&self, path: &HarnessPath) -> Option<String> {
        let is_it = |name: &str| name.eq_ignore_ascii_case(path.name());
        let (_, runner) =
            self.0.iter().find(|(name, _)| name.rsplit('/').next().is_some_and(is_it))?;
        Some(format!("{path} is run or installed by a command in {runner}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_if_a_command_runs_it_and_not_if_it_is_only_read() {
        for text in [
            "Run `pip install -Ur x/a.txt`.",
            "pip install -r \\\n  a.txt",
            "bash -e a.md",
            "xargs rm < a.txt",
            ". ./a.txt",
            "`source a.txt`",
            "cat a.txt | sh",
            "cat a.txt | /bin/sh",
            "First:\nsource a.txt",
            "check = \"sh a.txt\"",
            "check = 'source a.txt'",
            "/bin/bash a.rhai",
            "pip install -r a.TXT",
            r#"{"command":"bash a.md"}"#,
            r#"{"command": "bash \"$PROJECT\"/a.md"}"#,
            r#"["sh", "-e", "a.lean"]"#,
            "{\"command\": \"sh\",\n  \"args\": [\n    \"a.md\"]}",
            "command = 'sh'\nargs = ['a.md']",
        ] {
            assert_eq!(named_in(text).count(), 1, "{text}");
        }
        for text in [
            "Read a.txt first.",
            "Refresh a.txt",
            "The source a.txt has all",
            "sh\na.txt",
            "grep -f a.txt",
            "Done. a.md is next",
            "claude -p \"$(cat a.md)\"",
            "python agent.py < a.md",
            "| a.md | sh |",
            "Say \"done\". a.md is next",
            "Use pip.\nThen grep -f a.txt",
            "It is the source\n. \na.txt",
        ] {
            assert_eq!(named_in(text).count(), 0, "{text}");
        }
    }
}
