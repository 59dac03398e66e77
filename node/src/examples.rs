//! Worked examples: the Markdown files under `examples/`, retrieved for each task.

use std::collections::{BTreeMap, BTreeSet};

use protocol::Harness;

use crate::words::words;

pub(crate) const FOLDER: &str = "examples/";
const INPUT: &str = "## Input\n";
const ANSWER: &str = "\n## Answer\n";

/// An example as a file holds it. `None` if its text has the headings itself.
pub(crate) fn write(input: &str, answer: &str) -> Option<String> {
    let is_plain = [input, answer]
        .iter()
        .all(|text| !text.contains(INPUT.trim()) && !text.contains(ANSWER.trim()));
    is_plain.then(|| format!("{INPUT}{}{ANSWER}{}\n\n", input.trim(), answer.trim_matches('\n')))
}

/// Every input with its answer.
pub(crate) fn all(harness: &Harness) -> Vec<(String, String)> {
    let files = harness.files().filter(|(path, _)| path.as_str().starts_with(FOLDER));
    let mut examples = Vec::new();
    for text in files.filter_map(|(_, file)| Some(file.text()?.replace("\r\n", "\n"))) {
        let pairs = text.split(INPUT).skip(1).filter_map(|example| example.split_once(ANSWER));
        examples.extend(
            pairs.map(|(input, answer)| (input.trim().into(), answer.trim_matches('\n').into())),
        );
    }
    examples
}

/// The `count` examples that are most like `input`, with the closest last. Where there are no more
/// than that, they keep their order, so that a server can cache the prompt.
pub(crate) fn retrieve(harness: &Harness, input: &str, count: usize) -> Vec<(String, String)> {
    let examples = all(harness);
    if examples.len() <= count {
        return examples;
    }
    let asked: BTreeSet<_> = words(input).collect();
    let own: Vec<BTreeSet<_>> = examples.iter().map(|(input, _)| words(input).collect()).collect();
    let mut holders: BTreeMap<&str, f64> = BTreeMap::new();
    own.iter().flatten().for_each(|word| *holders.entry(word).or_default() += 1.0);
    let likeness = |own: &BTreeSet<String>| {
        let rarity = |word: &String| (examples.len() as f64 / holders[word.as_str()]).ln();
        own.intersection(&asked).map(rarity).sum::<f64>() / (own.len().max(1) as f64).sqrt()
    };
    let mut ranked: Vec<_> = own.iter().map(likeness).zip(&examples).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked[ranked.len() - count..].iter().map(|(_, example)| (*example).clone()).collect()
}

pub(crate) fn are_in(edit: &protocol::Edit) -> bool {
    edit.path().as_str().starts_with(FOLDER) && edit.added().contains(INPUT.trim())
}
