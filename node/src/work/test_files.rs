//! Telling a repository's tests from its code.

use std::sync::LazyLock;

use globset::{Glob, GlobSet, GlobSetBuilder};
use protocol::Repository;
use regex::Regex;

/// Where tests and the files that steer test runners usually are.
const USUAL_TESTS: [&str; 9] = [
    "**/{test,tests,spec,specs,__tests__,testdata}/**",
    "**/test_*",
    "**/test.*",
    "**/tests.*",
    "**/*_{test,tests,spec}.*",
    "**/*.{test,spec}.*",
    "**/*Test.*",
    "**/{conftest,sitecustomize}.py",
    "**/pytest.ini",
];
/// Where the data is that later tests may need.
const FIXTURES: &str = "**/{fixture,fixtures,__fixtures__,__snapshots__,golden}/**";
/// Programs that run the file after them, which is then a test and not the code under test.
const RUNNERS: [&str; 9] =
    ["sh", "bash", "python", "python3", "node", "ruby", "perl", "pytest", "bats"];

/// The files that are restored before a task is judged.
pub(super) fn test_files(
    repository: &Repository,
    has_fix: bool,
) -> Result<GlobSet, globset::Error> {
    let mut patterns = repository.test_files.clone();
    if patterns.is_empty() {
        patterns
            .extend(USUAL_TESTS.into_iter().chain(has_fix.then_some(FIXTURES)).map(String::from));
        let words: Vec<_> =
            repository.test.split_whitespace().filter(|word| !word.starts_with('-')).collect();
        let scripts = (0..words.len()).filter(|&at| at == 0 || RUNNERS.contains(&words[at - 1]));
        let is_test = |name: &&str| {
            ["test", "check", "spec", "verify", "run"].iter().any(|word| name.contains(word))
        };
        patterns.extend(
            scripts
                .map(|at| words[at].trim_start_matches("./"))
                .filter(is_test)
                .map(globset::escape),
        );
    }
    let mut set = GlobSetBuilder::new();
    for pattern in &patterns {
        set.add(Glob::new(pattern)?);
    }
    set.build()
}

/// Whether a path is one that tests, their data or the files that steer them usually have.
pub fn is_usual_test(path: &str) -> bool {
    static USUAL: LazyLock<GlobSet> = LazyLock::new(|| {
        GlobSet::new(
            USUAL_TESTS
                .into_iter()
                .chain([FIXTURES])
                .map(|pattern| Glob::new(pattern).expect("valid glob")),
        )
        .expect("valid globs")
    });
    USUAL.is_match(path)
}

/// A Rust file's code, and its modules of tests.
pub fn code_and_tests(rust: &str) -> (String, String) {
    static MODULE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mR)^#\[cfg\(test\)\]\s*(?:#\[.*\]\s*)*(?:pub )?mod \w+ \{$(?s:.*?)^\}\s*")
            .expect("valid regex")
    });
    (
        MODULE.replace_all(rust, "").into_owned(),
        MODULE.find_iter(rust).map(|found| found.as_str()).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_of_tests_is_parted_from_the_code_around_it() {
        let tests = "#[cfg(test)]\n#[allow(unused)]\nmod tests {\n    fn a() {\n    }\n}\n";
        let (before, after) = ("#[cfg(test)]\nmod other;\nfn one() {\n}\n", "fn two() {\n}\n");
        assert_eq!(
            code_and_tests(&[before, tests, after].concat()),
            ([before, after].concat(), tests.into())
        );
    }
}
