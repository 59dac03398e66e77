use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{Change, Language, Recipe, Recipes, inside, quoted};

pub(super) const LANGUAGE: Language =
    Language { signs: &["go.mod"], runners: &["go test", "go build", "go vet"], recipes };

static TEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^func ((?:Test|Example)\w*)\(").expect("valid regex"));

fn recipes(change: &Change) -> Option<Recipes> {
    let files: Vec<_> = change.tests.iter().filter(|path| path.ends_with("_test.go")).collect();
    let module = change.nearest(files.first()?, "go.mod");
    let folder = module.unwrap_or_default();
    let package =
        |path: &str| format!("./{}", path.rsplit_once('/').map_or("", |(package, _)| package));
    let packages: BTreeSet<_> =
        files.iter().filter_map(|path| path.strip_prefix(folder)).map(package).collect();
    let changed: Vec<_> = files.iter().map(|file| change.changed_tests(file, &TEST)).collect();
    // Where only a table or a helper has changed, any test may use it.
    let names = if changed.iter().any(BTreeSet::is_empty) {
        Vec::new()
    } else {
        changed.into_iter().flatten().collect()
    };
    let chosen =
        if names.is_empty() { String::new() } else { format!(" -run '^({})$'", names.join("|")) };
    let test = inside(folder, &format!("go test -count=1 -vet=off{chosen} {}", quoted(packages)));
    let setup = match module {
        Some(_) => change
            .tree
            .contains(&format!("{folder}go.sum"))
            .then(|| inside(folder, "go mod download")),
        // From before modules. Its tests import it by the name that it has today.
        None => {
            let latest = change.latest_text("go.mod").unwrap_or_default();
            let name =
                latest.lines().find_map(|line| line.strip_prefix("module ")).unwrap_or("project");
            Some(format!("go mod init {} && go mod tidy", quoted([name.trim()])))
        }
    };
    Some(Recipes { all: vec![Recipe { setup, test }], names })
}
