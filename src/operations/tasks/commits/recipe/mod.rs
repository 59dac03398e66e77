//! How to run the tests that bear on a change. Each language is a file here, and a line in `LANGUAGES`.

mod go;
mod node;
mod python;
mod rust;

use std::path::Path;

use super::change::Change;

/// In a test command of the owner's, this stands for the test files that a commit changes.
const TESTS: &str = "{tests}";

#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub setup: Option<String>,
    pub test: String,
}

/// What a language makes of a change.
#[derive(Default)]
pub struct Recipes {
    /// The cheapest first. The first under which the real change passes is taken.
    pub all: Vec<Recipe>,
    /// The single tests that they run, where they do not run whole files.
    pub names: Vec<String>,
}

struct Language {
    /// The files that show a repository to be in it.
    signs: &'static [&'static str],
    /// How the commands start that run its tests.
    runners: &'static [&'static str],
    recipes: fn(&Change) -> Option<Recipes>,
}

const LANGUAGES: [Language; 4] = [python::LANGUAGE, node::LANGUAGE, rust::LANGUAGE, go::LANGUAGE];

/// How the commands start that run this repository's tests.
pub fn test_runners(repository: &Path) -> Vec<&'static str> {
    let used = LANGUAGES
        .iter()
        .filter(|language| language.signs.iter().any(|name| repository.join(name).exists()));
    used.flat_map(|language| language.runners).copied().collect()
}

/// Words for a shell. A path that starts with a dash is not taken for an option.
fn quoted<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let word = word.as_ref();
        shlex::try_quote(&format!("{}{word}", if word.starts_with('-') { "./" } else { "" }))
            .unwrap_or_default()
            .into_owned()
    };
    Vec::from_iter(words.into_iter().map(quote)).join(" ")
}

/// A command that runs in a folder of the checkout.
fn inside(folder: &str, command: &str) -> String {
    if folder.is_empty() { command.into() } else { format!("cd {} && {command}", quoted([folder])) }
}

/// The owner's commands take the place of those that are found.
pub fn recipes(change: &Change, test: Option<&str>, setup: Option<&str>) -> Recipes {
    let mut found =
        LANGUAGES.iter().find_map(|language| (language.recipes)(change)).unwrap_or_default();
    if let Some(test) = test {
        let test = test.replace(TESTS, &quoted(&change.tests));
        let setups = [None].into_iter().chain(found.all.into_iter().map(|recipe| recipe.setup));
        found.all = setups.map(|setup| Recipe { setup, test: test.clone() }).collect();
    }
    let mut all = Vec::new();
    for recipe in found.all {
        let recipe = Recipe { setup: setup.map(Into::into).or(recipe.setup), ..recipe };
        if !all.contains(&recipe) {
            all.push(recipe);
        }
    }
    Recipes { all, names: found.names }
}
