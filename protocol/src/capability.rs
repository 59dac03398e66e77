//! The router that gives a task its `capability` tag before it is answered.
//!
//! It is a file of the harness, with a line `- name: cue words` for each capability. A task gets the
//! one with the most cues in its input, the first of those that tie, and none if it has no cue.

use std::collections::BTreeSet;

use crate::Harness;

pub const TAG: &str = "capability";
pub const FILE: &str = "capabilities.md";

/// The runs of letters and digits, in lower case.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// Each capability with its cues.
pub fn routes(harness: &Harness) -> impl Iterator<Item = (&str, &str)> {
    let lines = harness.text(FILE).unwrap_or_default().lines();
    lines
        .filter_map(|line| line.strip_prefix("- ")?.split_once(':'))
        .map(|(name, cues)| (name.trim(), cues.trim()))
}

pub fn route<'a>(harness: &'a Harness, input: &str) -> Option<&'a str> {
    let asked: BTreeSet<_> = words(input).collect();
    let hits = routes(harness)
        .map(|(name, cues)| (words(cues).filter(|cue| asked.contains(cue)).count(), name));
    hits.filter(|(hits, _)| *hits > 0)
        .min_by_key(|(hits, _)| std::cmp::Reverse(*hits))
        .map(|(_, name)| name)
}
