use std::collections::BTreeSet;

use super::{Change, Language, Recipe, Recipes, inside, quoted};

pub(super) const LANGUAGE: Language = Language {
    signs: &["Cargo.toml"],
    runners: &["cargo test", "cargo check", "cargo build"],
    recipes,
};

fn recipes(change: &Change) -> Option<Recipes> {
    let files: Vec<_> = change.tests.iter().filter(|path| path.ends_with(".rs")).collect();
    let folder = change.nearest(files.first()?, "Cargo.toml")?;
    let has = |path: &str| change.tree.contains(&format!("{folder}{path}"));
    let target =
        |path: &str| match path.strip_prefix("tests/").map(|rest| rest.split_once('/').ok_or(rest))
        {
            Some(Err(file)) => format!("--test {}", quoted([file.trim_end_matches(".rs")])),
            Some(Ok((name, _))) if has(&format!("tests/{name}/main.rs")) => {
                format!("--test {}", quoted([name]))
            }
            Some(Ok(_)) => "--tests".into(),
            None if has("src/lib.rs") && path != "src/main.rs" => "--lib".into(),
            None => "--bins".into(),
        };
    let targets: BTreeSet<_> =
        files.iter().filter_map(|path| path.strip_prefix(folder)).map(target).collect();
    let targets = Vec::from_iter(targets).join(" ");
    // One folder for builds that the owner has set would be shared by all checkouts.
    let cargo = |words: String| {
        inside(folder, &format!("CARGO_TARGET_DIR=\"$EVOLVENET_WORKSPACE/target\" cargo {words}"))
    };
    let recipe = |features: &str| Recipe {
        setup: Some(cargo(format!("test --quiet --no-run{features}"))),
        test: cargo(format!("test --quiet{features} {targets}")),
    };
    Some(Recipes { all: ["", " --all-features"].map(recipe).into(), names: Vec::new() })
}
