//! Cards: short notes under `cards/`, each retrieved for the tasks that have its cue words.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Harness, HarnessPath};

use crate::words::words;

pub(crate) const FOLDER: &str = "cards/";

pub(crate) const WHEN: &str = "when:";

pub(crate) fn cues(card: &str) -> BTreeSet<String> {
    card.lines().filter_map(|line| line.strip_prefix(WHEN)).flat_map(words).collect()
}

pub(crate) fn is_card(path: &HarnessPath) -> bool {
    path.as_str().starts_with(FOLDER)
}

/// The cards that share cue words with `input`, best first. A cue on fewer cards counts for more.
pub(crate) fn retrieve<'a>(harness: &'a Harness, input: &str) -> Vec<(&'a HarnessPath, &'a str)> {
    let asked: BTreeSet<_> = words(input).collect();
    let files = harness.files().filter(|(path, _)| is_card(path));
    let cards: Vec<_> = files
        .filter_map(|(path, file)| Some((path, file.text()?, &cues(file.text()?) & &asked)))
        .collect();
    let mut cards_with: BTreeMap<&str, f64> = BTreeMap::new();
    for word in cards.iter().flat_map(|(_, _, shared)| shared) {
        *cards_with.entry(word).or_default() += 1.0;
    }
    let weight = |shared: &BTreeSet<String>| {
        shared.iter().map(|word| 1.0 / cards_with[word.as_str()]).sum::<f64>()
    };
    let mut found: Vec<_> = cards.iter().filter(|(_, _, shared)| !shared.is_empty()).collect();
    found.sort_by(|a, b| weight(&b.2).total_cmp(&weight(&a.2)));
    found.into_iter().map(|(path, text, _)| (*path, *text)).collect()
}
