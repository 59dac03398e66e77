//! Telling which changes to a file could make a host run something.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{File, FrontMatter, HarnessPath, Manifest, Syntax, lean_code_in};

/// Files that hosts only read. Anything else counts as a program until a person says otherwise.
const PROSE: [&str; 7] = ["md", "markdown", "txt", "rst", "csv", "tsv", "jsonl"];
/// Front matter that only describes. Any other key may grant tools or add hooks.
const DESCRIPTIVE: [&str; 6] = ["name", "title", "description", "when", "tags", "license"];

/// Files that look like prose or parameters, and that an installer, a build or a forge acts on.
static TOOL_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)(?:^|/)(?:(?:(?:dev|tests?|docs?|ci|build|lint|base|prod|extra|optional|pip)[-_.])?(?:requirements?|constraints)(?:[-_.][^/]*|/[^/]+)?\.txt",
        r"|(?:cmakelists|cmakecache|conanfile|apt|packages|runtime|entry_points|meson_options)\.txt",
        r"|(?:package(?:-lock)?|composer|deno|vcpkg|tsconfig|devcontainer)\.json",
        r"|(?:pyproject|cargo|pixi|uv|mise|netlify|rust-toolchain)\.toml",
        r"|(?:environment|(?:docker-)?compose|action|taskfile|pubspec|pnpm-[a-z]+)\.ya?ml",
        r"|\.github/workflows/.+)$",
    ))
    .expect("valid regex")
});

/// The forms of shell line that hosts expand in Markdown.
static SHELL_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"!`[^`]*`?|(?:```|~~~)(?:!|\s+![^\[])(?s:.*?)(?:```|~~~|\z)|!\{[^}]*\}?")
        .expect("valid regex")
});

/// A settings file with any of these words can start programs or grant permissions.
static ACTIVE_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)command|hook|mcp|permission|allow|deny|sandbox|approval|scripts?\b|exec|shell|helper",
        r"|notify|plugin|dependencies|\b(?:env|args|run|cmd|check|url)\b",
    ))
    .expect("valid regex")
});

/// Why a change to a file needs the owner's approval.
///
/// Whole files are compared, rather than edits read, because an edit can change the inside of an
/// existing shell line, or complete one that another edit began.
pub fn executable_reason(
    path: &HarnessPath,
    old: Option<&File>,
    new: Option<&File>,
) -> Option<String> {
    if old == new {
        return None;
    }
    let files = [old, new];
    let texts = files.map(|file| file.and_then(File::text).unwrap_or_default());
    let why = if files
        .iter()
        .flatten()
        .any(|file| file.executable() || file.bytes().starts_with(b"#!"))
    {
        "is a program"
    } else if path.as_str() == Manifest::FILE {
        let [old, new] = texts.map(|text| Syntax::Toml.read(text).ok()?.get("check").cloned());
        (old != new).then_some("has a new check command")?
    } else if files.iter().flatten().any(|file| file.link_target().is_some()) {
        "is a link"
    } else if files.iter().flatten().any(|file| file.text().is_none()) {
        "is not text"
    } else if TOOL_FILE.is_match(path.as_str()) {
        "is a file that tools act on"
    } else if path.extension() == "rhai" {
        // The embedded language reaches no file, process or network.
        return None;
    } else if path.extension() == "lean" {
        let word = texts.into_iter().rev().find_map(lean_code_in)?;
        return Some(format!("{path} has `{word}`, with which Lean can run code"));
    } else if PROSE.contains(&path.extension().as_str()) {
        if shell_lines(texts[0]) != shell_lines(texts[1]) {
            "has a new or changed shell line"
        } else {
            (grants(texts[0]) != grants(texts[1]))
                .then_some("has front matter that can grant tools")?
        }
    } else if let Some(syntax) = Syntax::of(path) {
        // Parsing first undoes escapes that could hide a word.
        let is_active = |text: &&str| match syntax.read(text) {
            Ok(value) => ACTIVE_SETTING.is_match(&value.to_string()),
            Err(_) => !text.is_empty(),
        };
        let hidden = path.as_str().split('/').any(|name| name.starts_with('.'));
        (hidden || ACTIVE_SETTING.is_match(path.as_str()) || texts.iter().any(is_active))
            .then_some("holds commands, hooks or permissions")?
    } else {
        "may be a program"
    };
    Some(format!("{path} {why}"))
}

fn shell_lines(text: &str) -> Vec<&str> {
    if !text.contains('!') {
        return Vec::new();
    }
    SHELL_LINE.find_iter(text).map(|found| found.as_str()).collect()
}

/// The front matter, without its descriptive keys.
fn grants(text: &str) -> Option<Value> {
    let matter = FrontMatter::of(text)?;
    let Some(mut keys) = matter.keys() else { return Some(matter.text.into()) };
    keys.retain(|key, _| !DESCRIPTIVE.contains(&key.as_str()));
    (!keys.is_empty()).then_some(Value::Object(keys))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_executable(path: &str, old: &str, new: &str) -> bool {
        let [old, new] = [old, new].map(File::from_text);
        executable_reason(&HarnessPath::new(path).unwrap(), Some(&old), Some(&new)).is_some()
    }

    #[test]
    fn what_a_host_would_run_is_executable() {
        assert!(is_executable("SKILL.md", "Build.\n", "Build.\nTry !`make clean`\n"));
        assert!(is_executable("SKILL.md", "!`make test`", "!`make clean`"));
        assert!(is_executable(
            "SKILL.md",
            "---\nname: a\n---\n",
            "---\nname: a\nallowed-tools: Bash\n---\n"
        ));
        assert!(is_executable("SKILL.md", "", "---\nallowed-tools: [Bash\n---\n"), "unreadable");
        assert!(is_executable("params.json", "{}", "{\"k\": "), "unreadable");
        assert!(is_executable("settings.json", "{}", r#"{"\u0068ooks": 1}"#));
        assert!(is_executable("a.lean", "theorem a : p := h\n", "theorem a : p := h\n#eval f\n"));
        assert!(is_executable("a.lean", "#eval f 1", "#eval f 2"));
        assert!(is_executable("solve.py", "a = 1", "a = 2"));
        assert!(is_executable("a.txt", "#!/bin/sh\n", "#!/bin/sh\nmake\n"));
        assert!(is_executable(Manifest::FILE, "check = 'true'", "check = 'make'"));
        for path in [".tool/params.json", "hooks.json"] {
            assert!(is_executable(path, r#"{"k": 1}"#, r#"{"k": 2}"#), "{path}");
        }
        let (path, old) = (HarnessPath::new("a.txt").unwrap(), File::from_text("make\n"));
        for new in [File::new("make\n", true), File::new(vec![0xff], false)] {
            assert!(executable_reason(&path, Some(&old), Some(&new)).is_some(), "{new:?}");
        }
    }

    #[test]
    fn a_file_that_a_tool_acts_on_is_executable_whatever_its_extension() {
        for path in [
            "requirements.txt",
            "s/dev-requirements.txt",
            "requirements/a.txt",
            "CMakeLists.txt",
            ".github/workflows/a.md",
        ] {
            assert!(is_executable(path, "a\n", "a\nb\n"), "{path}");
        }
        assert!(is_executable("package.json", "{}", r#"{"type": "module"}"#));
        for path in
            ["notes.txt", "requirements.md", "requirementsless.txt", "product-requirements.txt"]
        {
            assert!(!is_executable(path, "a\n", "a\nb\n"), "{path}");
        }
    }

    #[test]
    fn prose_and_plain_parameters_are_not() {
        assert!(!is_executable("a.md", "", "```\ncode\n```\n\n![a picture](a.png)\n"));
        assert!(!is_executable(
            "a.md",
            "!`date`\n",
            "!`date`\nBe brief! Run `make`.\ntools: none\n"
        ));
        assert!(!is_executable(
            "a.md",
            "---\nname: a\n---\n",
            "---\nname: a\ndescription: b\n---\n"
        ));
        assert!(!is_executable("a.lean", "", "@[simp] theorem a : p := by omega\n"));
        assert!(!is_executable("params.json", r#"{"description": "a", "k": 1}"#, r#"{"k": 2}"#));
    }
}
