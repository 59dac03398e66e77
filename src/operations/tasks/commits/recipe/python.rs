use std::sync::LazyLock;

use regex::Regex;

use super::{Change, Language, Recipe, Recipes, quoted};

pub(super) const LANGUAGE: Language = Language {
    signs: &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
    runners: &[
        "pytest",
        "python -m pytest",
        "python3 -m pytest",
        "python -m unittest",
        "python3 -m unittest",
        ".venv/bin/python -m pytest",
    ],
    recipes,
};
const GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

static TEST_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|/)(?:test_[^/]*|[^/]*_tests?|tests?)\.py$").expect("valid regex")
});
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(?:async )?def (test\w*)|class (Test\w*)|class (\w+)\(.*Test)")
        .expect("valid regex")
});
static REQUIREMENTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:requirements(?:[-_/](?:dev|test\w*))?|(?:dev|test\w*)[-_/]requirements)\.txt$")
        .expect("valid regex")
});

/// Makes `.venv` with the project, what it needs, and pytest.
fn environment(change: &Change) -> String {
    let settings: toml::Table = change.text("pyproject.toml").parse().unwrap_or_default();
    let mut wanted = vec!["pytest".to_owned()];
    let files = change.tree.iter().filter(|path| REQUIREMENTS.is_match(path));
    wanted.extend(files.map(|file| format!("-r {}", quoted([file]))));
    let group =
        GROUPS.iter().find_map(|name| settings.get("dependency-groups")?.get(name)?.as_array());
    wanted.extend(group.into_iter().flatten().filter_map(|one| Some(quoted([one.as_str()?]))));
    if settings.contains_key("project")
        || settings.contains_key("build-system")
        || change.tree.contains("setup.py")
    {
        let extras =
            settings.get("project").and_then(|project| project.get("optional-dependencies"));
        // pip passes over an extra that a project does not have.
        let extra =
            GROUPS.iter().find(|name| extras.is_some_and(|extras| extras.get(name).is_some()));
        wanted.push(format!("-e '.[{}]'", extra.unwrap_or(&"test,tests,testing")));
    }
    format!("python3 -m venv .venv && .venv/bin/pip install --quiet {}", wanted.join(" "))
}

fn recipes(change: &Change) -> Option<Recipes> {
    let files: Vec<_> = change.tests.iter().filter(|path| TEST_FILE.is_match(path)).collect();
    files.first()?;
    let (mut targets, mut names) = (Vec::new(), Vec::new());
    for file in &files {
        let changed = change.changed_tests(file, &TEST);
        targets.extend(changed.is_empty().then(|| file.to_string()));
        targets.extend(changed.iter().map(|name| format!("{file}::{name}")));
        names.extend(changed);
    }
    // Or else an installed copy of the project would be tested.
    let path = if change.tree.iter().any(|path| path.starts_with("src/")) {
        "PYTHONPATH=src "
    } else {
        ""
    };
    let pytest = |python| format!("{path}{python} -m pytest -q {}", quoted(&targets));
    let mut all = Vec::new();
    if files
        .iter()
        .map(|file| change.text(file))
        .all(|text| text.contains("TestCase") && !text.contains("pytest"))
    {
        let modules = targets
            .iter()
            .map(|target| target.replace(".py::", ".").trim_end_matches(".py").replace('/', "."));
        all.push(Recipe {
            setup: None,
            test: format!("{path}python3 -m unittest {}", quoted(modules)),
        });
    }
    all.push(Recipe { setup: None, test: pytest("python3") });
    if change.tree.contains("uv.lock") {
        all.push(Recipe {
            setup: Some("uv sync --frozen --quiet".into()),
            test: pytest(".venv/bin/python"),
        });
    }
    all.push(Recipe { setup: Some(environment(change)), test: pytest(".venv/bin/python") });
    Some(Recipes { all, names })
}
