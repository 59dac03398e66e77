use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Change, Language, Recipe, Recipes, inside, quoted};

pub(super) const LANGUAGE: Language = Language {
    signs: &["package.json"],
    runners: &["npm test", "npm run test", "pnpm test", "yarn test", "node --test"],
    recipes,
};
/// Each runner, with what makes it run once and end.
const RUNNERS: [(&str, &str); 7] = [
    ("vitest", " run"),
    ("jest", ""),
    ("mocha", ""),
    ("ava", ""),
    ("tap", ""),
    ("tape", ""),
    ("jasmine", ""),
];
const INSTALLERS: [(&str, &str); 3] = [
    ("pnpm-lock.yaml", "npx --yes pnpm install --frozen-lockfile"),
    ("yarn.lock", "npx --yes yarn install --frozen-lockfile"),
    ("package-lock.json", "npm ci --no-audit --no-fund --prefer-offline"),
];
const WITHOUT_LOCK: &str =
    "npm install --no-audit --no-fund --prefer-offline --no-package-lock --legacy-peer-deps";

static SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\.[cm]?[jt]sx?$").expect("valid regex"));
static HELPER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)fixture|helper|support/|__mocks__|\.d\.ts$|\.test-d\.").expect("valid regex")
});
/// The options that say how tests are loaded. The others choose files and reports.
static LOADING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\s(?:--require|-r|--import|--loader|--compilers|--config|--ui|--timeout)[ =][^\s&|;]+|\s--experimental-[\w-]+")
        .expect("valid regex")
});

fn recipes(change: &Change) -> Option<Recipes> {
    let files: Vec<_> = change
        .tests
        .iter()
        .filter(|path| SCRIPT.is_match(path) && !HELPER.is_match(path))
        .collect();
    let folder = change.nearest(files.first()?, "package.json").unwrap_or_default();
    let read = |folder: &str| {
        serde_json::from_str::<Value>(&change.text(&format!("{folder}package.json")))
            .unwrap_or_default()
    };
    let packages = [read(folder), read("")];
    let files = quoted(files.iter().filter_map(|path| path.strip_prefix(folder)));
    let needed = || {
        packages.iter().flat_map(|package| [&package["devDependencies"], &package["dependencies"]])
    };
    let locked = INSTALLERS
        .iter()
        .find_map(|(lock, command)| Some(inside(change.nearest(folder, lock)?, command)));
    let setup = needed()
        .any(Value::is_object)
        .then(|| locked.unwrap_or_else(|| inside(folder, WITHOUT_LOCK)));

    let scripts = packages[0]["scripts"].as_object().into_iter().flatten();
    let scripts: Vec<_> = scripts
        .filter(|(name, _)| name.contains("test"))
        .filter_map(|(_, script)| script.as_str())
        .collect();
    let options_of = |runner: &str| {
        let after =
            scripts.iter().find_map(|script| Some(script.split_once(&format!("{runner} "))?.1));
        let own = format!(
            " {}",
            after.unwrap_or_default().split(['&', '|', ';']).next().unwrap_or_default()
        );
        LOADING.find_iter(&own).map(|option| option.as_str()).collect::<String>()
    };
    let direct = match RUNNERS.iter().find(|(name, _)| needed().any(|all| all.get(name).is_some()))
    {
        Some((name, once)) => format!("npx --no-install {name}{once}{} {files}", options_of(name)),
        None => format!("node{} --test {files}", options_of("node")),
    };
    // The project's own script may also build first, and is slower.
    let own = packages[0]["scripts"].get("test").map(|_| "CI=1 npm test".to_owned());
    let all = [direct]
        .into_iter()
        .chain(own)
        .map(|test| Recipe { setup: setup.clone(), test: inside(folder, &test) });
    Some(Recipes { all: all.collect(), names: Vec::new() })
}
