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

const SHELL: &str = r"(?:ba|z|da)?sh";
/// The other programs that run a file which is their first argument, or their input.
const INTERPRETER: &str = r"python[0-9.]*|node|perl|ruby|crontab";

/// Text that ends in one of these commands, and then in whatever may open a file's name: a quote,
/// `"$PROJECT"`, or the start of `$(cat …)` or `$(dirname …)/…`.
fn ending_in(commands: &[&str]) -> Regex {
    let opening = r#"(?:\\?["'])?(?:\$[^\s"']*["']|\$\([^)\n]*)?"#;
    Regex::new(&format!("(?:{}){opening}$", commands.join("|"))).expect("valid regex")
}

/// What stands before a file that is run.
static RUN: LazyLock<Regex> = LazyLock::new(|| {
    // A command may begin a string in a settings file, where a line break is `\n`.
    let start = r#"(?:^|[\s`;&|("'=]|\\n|bin/)"#;
    let program = format!("(?:{SHELL}|{INTERPRETER})");
    ending_in(&[
        &format!(r"{start}{program}(?: +-[a-z]*o +[a-z]+| +-\S+)*(?: +| *< *)"),
        // Its arguments as a list in JSON, TOML or YAML.
        &format!(r#"{start}{program}[\s"',]+args"?\s*[:=](?:[\s"',\[]|-\S*)*"#),
        &format!(r#"\[\s*["'](?:\S*bin/)?{program}["'],(?:[\s"',]|-\S*)*"#),
        r#"(?:^|[\n`;&|(]|[\s:=\[]\\?["']|(?:^|[\n;])\s*(?:then|else|do) )\s*(?:source|\.) +"#,
    ])
});
/// What stands before one that a tool installs, or takes its steps from.
static INSTALLED: LazyLock<Regex> = LazyLock::new(|| {
    ending_in(&[
        r"\b(?:pip3?|uv|conda|mamba|make|awk|sed|psql)\b[^`\n]* (?:-[a-zA-Z]*[rcf]|--(?:requirements?|constraint|file))[ =]+",
        r"\b(?:eval|install)\b[^`\n]*\$\(cat +|\bxargs\b[^`\n]*< *",
    ])
});
/// What stands after one that is piped into a program which runs it.
static AFTER: LazyLock<Regex> = LazyLock::new(|| {
    let runs =
        format!(r#"(?:{SHELL}|xargs)\b *(?:[^ |]|$)|(?:{INTERPRETER})(?: -)? *(?:["'`;&]|$)"#);
    Regex::new(&format!(r#"^\\?["']? *\| *(?:sudo )?(?:\S*bin/)?(?:{runs})"#)).expect("valid regex")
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
        // A pattern there mostly picks files to read, as in `ls *.md | xargs wc`.
        let is_taken =
            || !name.contains('*') && (INSTALLED.is_match(&before) || AFTER.is_match(after));
        (RUN.is_match(&before) || is_taken()).then_some(name)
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
    /// the file's name is compared, and in any letter case, as some file systems do. It may have a `*`.
    pub fn reason(&self, path: &HarnessPath) -> Option<String> {
        let own = path.name().to_ascii_lowercase();
        let (_, runner) = self.0.iter().find(|(name, _)| {
            let name = name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            let fits = |(start, end)| own.starts_with(start) && own.ends_with(end);
            name.split_once('*').map_or(name == own, fits)
        })?;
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
            "cat a.txt | python3",
            "bash -euo pipefail a.txt",
            "sh<a.txt",
            "sh *.txt",
            "bash -c 'source ./a.txt'",
            r#""bash -c \"source a.txt && true\"""#,
            "if true; then . ./a.txt; fi",
            r#"run(["/usr/bin/python3", "a.txt"])"#,
            "python3.12 a.txt",
            r"cd x\nsh a.txt",
            r#"bash -c "$(cat a.txt)""#,
            r#". "$(dirname "$0")/a.txt""#,
            r#"bash "$(git rev-parse --show-toplevel)/a.txt""#,
            "command: sh\nargs:\n  - -e\n  - a.txt",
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
            "cat a.md | python agent.py",
            r#"python agent.py "$(cat a.md)""#,
            r#"find . -name "*.md" | xargs wc -l"#,
            "uv run pymarkdown scan -r docs/*.md",
            "Read it, and then source a.md",
            r#"Languages: "python", "a.md" has the rest."#,
            "See docs/python a.md",
            "Say \"done\". a.md is next",
            "Use pip.\nThen grep -f a.txt",
            "It is the source\n. \na.txt",
        ] {
            assert_eq!(named_in(text).count(), 0, "{text}");
        }
    }
}
