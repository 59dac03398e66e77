//! Merging lines that several adaptations add, before they enter a version.
//!
//! `resolve` copies every edit as it is, so that a stored version always gives the same bytes.
//! New entries are therefore taken apart here: each line ends up in exactly one of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use crate::{Adaptation, AdaptationId, Edit, Entry, HarnessPath, capability};

/// A line, with the file that it is added to and the text that its block follows.
type Line<'a> = (&'a HarnessPath, &'a str, Option<&'a str>);

/// Words by which an item of a list refers to its neighbours, as the steps of a procedure do.
const LINKS: [&str; 14] = [
    "then",
    "next",
    "finally",
    "lastly",
    "afterwards",
    "otherwise",
    "else",
    "instead",
    "this",
    "these",
    "those",
    "above",
    "below",
    "previous",
];

/// Whether each line of a block says the same without the others: it is one line, single words, or
/// items that do not refer to each other. Under a heading or in a paragraph, a line depends on the rest.
fn is_list(text: &str) -> bool {
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let is_item = |line: &&str| line.starts_with("- ") || line.starts_with("* ");
    let is_entry = |line: &&str| {
        line.starts_with(char::is_alphabetic) && (lines.len() == 1 || !line.contains(' '))
    };
    let is_linked =
        lines.len() > 1 && capability::words(text).any(|word| LINKS.contains(&word.as_str()));
    !is_linked
        && lines.iter().all(|line| !line.ends_with(':'))
        && (lines.iter().all(is_item) || lines.iter().all(is_entry))
}

/// Each line of an added block, with whether it may be left out where another block has it.
fn lines(edit: &Edit) -> Vec<(&str, bool)> {
    let Edit::AddBlock { path, text, .. } = edit else { return Vec::new() };
    let is_free = matches!(path.extension().as_str(), "md" | "txt") && is_list(text);
    text.split_inclusive('\n').map(|line| (line, is_free && !line.trim().is_empty())).collect()
}

fn movable(entry: &Entry) -> impl Iterator<Item = Line<'_>> {
    entry.adaptation.edits().iter().flat_map(|edit| {
        let free = lines(edit).into_iter().filter(|(_, stands_alone)| *stands_alone);
        free.map(|(line, _)| (edit.path(), line.trim_end(), edit.anchor()))
    })
}

/// The entry with only the movable lines that `keep` picks, and with its other edits if `rest`.
fn part(entry: &Entry, rest: bool, keep: impl Fn(Line) -> bool) -> Option<Entry> {
    let of_edit = |edit: &Edit| {
        let Edit::AddBlock { path, after, .. } = edit else { return rest.then(|| edit.clone()) };
        let kept = lines(edit).into_iter().filter(|(line, free)| {
            if *free { keep((path, line.trim_end(), edit.anchor())) } else { rest }
        });
        let text: String = kept.map(|(line, _)| line).collect();
        let (path, after) = (path.clone(), after.clone());
        (!text.trim().is_empty()).then_some(Edit::AddBlock { path, after, text })
    };
    let old = &entry.adaptation;
    let edits: Vec<_> = old.edits().iter().filter_map(of_edit).collect();
    let mut adaptation = Adaptation::new(old.kind(), edits, old.builds_on().clone());
    (adaptation.reason, adaptation.claim, adaptation.base) =
        (old.reason.clone(), old.claim.clone(), old.base);
    (!adaptation.edits().is_empty()).then(|| Entry { adaptation, ..entry.clone() })
}

/// For each entry of `new` that repeats a line, the entries that take its place.
///
/// A line that an entry of `held` adds for all the same tasks is left out. One that several new
/// entries of one scope add moves to an entry of its own, with all their authors.
pub fn merge_lines(held: &[Entry], new: &[Entry]) -> BTreeMap<AdaptationId, Vec<Entry>> {
    // What is built on must keep its id.
    let built_on: HashSet<_> = new.iter().flat_map(|entry| entry.adaptation.builds_on()).collect();
    let (fixed, new): (Vec<_>, Vec<_>) =
        new.iter().partition(|entry| built_on.contains(&entry.id()));
    let mut adders: BTreeMap<Line, BTreeSet<usize>> = BTreeMap::new();
    for (at, entry) in new.iter().enumerate() {
        movable(entry).for_each(|line| _ = adders.entry(line).or_default().insert(at));
    }
    let (mut present, mut gone) = (HashSet::new(), HashSet::new());
    for entry in held.iter().chain(fixed) {
        let taken_out = entry.adaptation.edits().iter().filter_map(|edit| match edit {
            Edit::Replace { path, old, .. } | Edit::Remove { path, old } => Some((path, Some(old))),
            Edit::PutFile { path, .. } | Edit::DeleteFile { path } => Some((path, None)),
            // What is added to the end of the file from now on stands under another heading.
            Edit::AddBlock { path, after: None, text }
                if text.lines().any(|line| line.starts_with('#')) =>
            {
                Some((path, None))
            }
            _ => None,
        });
        for (path, old) in taken_out {
            let is_hit =
                |line: &&Line| line.0 == path && old.is_none_or(|old| old.contains(line.1));
            gone.extend(present.iter().map(|(line, _)| line).filter(is_hit).copied());
        }
        for line in movable(entry) {
            let covered = adders.get(&line).into_iter().flatten();
            present.extend(
                covered.filter(|at| entry.scope.contains(&new[**at].scope)).map(|at| (line, *at)),
            );
        }
    }
    // The new entries that share a line with the one at `at`. None, if the line is there already.
    let sharers = |line: Line, at: usize| -> Vec<usize> {
        let is_present = present.contains(&(line, at)) && !gone.contains(&line);
        let alike = adders.get(&line).into_iter().flatten().copied();
        alike.filter(|other| !is_present && new[*other].scope == new[at].scope).collect()
    };
    let mut replaced = BTreeMap::new();
    for (at, entry) in new.iter().enumerate() {
        let groups: BTreeSet<_> = movable(entry).map(|line| sharers(line, at)).collect();
        if groups.iter().all(|group| *group == [at]) {
            continue;
        }
        let shared = groups.iter().filter(|group| group.len() > 1).filter_map(|group| {
            let mut piece = part(new[group[0]], false, |line| sharers(line, group[0]) == *group)?;
            let authors = group.iter().flat_map(|other| new[*other].authors.iter().cloned());
            piece.authors = Arc::new(authors.collect());
            Some(piece)
        });
        let own = part(entry, true, |line| sharers(line, at) == [at]);
        replaced.insert(entry.id(), own.into_iter().chain(shared).collect());
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{File, Harness, Kind, Tags, resolve};

    fn entry(author: &str, text: &str) -> Entry {
        let path = HarnessPath::new("a.md").unwrap();
        let edit = Edit::AddBlock { path, after: None, text: text.into() };
        Entry::new(Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new()), author, 1)
    }

    /// The sorted lines of the file, once `new` is merged.
    fn merged(held: &[Entry], new: &[Entry]) -> Vec<String> {
        let replaced = merge_lines(held, new);
        let pieces =
            |entry: &Entry| replaced.get(&entry.id()).cloned().unwrap_or(vec![entry.clone()]);
        let entries: Vec<_> = held.iter().cloned().chain(new.iter().flat_map(pieces)).collect();
        let base = Harness::from_iter([(HarnessPath::new("a.md").unwrap(), File::from_text(""))]);
        let files = resolve(&base, &entries, &Tags::new()).harness;
        let mut lines: Vec<_> = files.text("a.md").unwrap().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    #[test]
    fn a_line_from_several_authors_or_from_the_version_appears_once() {
        let new = [entry("a", "- x\n- y\n- old\n"), entry("b", "- y\n- z\n"), entry("c", "- y\n")];
        assert_eq!(merged(&[entry("d", "- old\n")], &new), ["- old", "- x", "- y", "- z"]);
        assert_eq!(merge_lines(&[], &new)[&new[2].id()][0].authors.len(), 3);
    }

    #[test]
    fn code_and_items_with_more_under_them_are_left_alone() {
        for text in ["```\n- y\n```\n", "- y\n  because\n", "| y |\n"] {
            assert!(
                merge_lines(&[entry("a", text)], &[entry("b", &format!("{text}- z\n"))]).is_empty()
            );
        }
    }

    #[test]
    fn a_line_that_depends_on_the_text_around_it_is_left_alone() {
        for (held, new) in [
            ("## Refunds\n- Ask first.\n", "## Deleting\n- Ask first.\n- Use rm.\n"),
            ("- Ask first.\n", "Before you delete:\n- Ask first.\n"),
            (
                "For refunds you must\nask the owner first.\n",
                "Never delete unless you\nask the owner first.\n",
            ),
            ("- Then ask.\n", "- List the files.\n- Then ask.\n- Then run rm.\n"),
            ("Ask the owner.\n", "Deleting is allowed.\nAsk the owner.\n"),
            ("Ask first\n", "Deleting files\nAsk first\n"),
            ("Input: a\nAnswer: yes\n", "Input: b\nAnswer: yes\n"),
        ] {
            assert!(merge_lines(&[entry("a", held)], &[entry("b", new)]).is_empty(), "{new}");
            assert!(merge_lines(&[], &[entry("a", held), entry("b", new)]).is_empty(), "{new}");
        }
        let (held, new) = (entry("a", "- Ask first.\n"), [entry("b", "- Ask first.\n- Use rm.\n")]);
        assert!(merge_lines(&[held, entry("a", "## Deleting\n")], &new).is_empty());
        let path = HarnessPath::new("a.md").unwrap();
        let edit = Edit::AddBlock {
            path,
            after: Some("## Refunds\n".into()),
            text: "- Ask first.\n".into(),
        };
        let elsewhere =
            Entry::new(Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new()), "a", 1);
        assert!(merge_lines(&[elsewhere], &new).is_empty());
    }

    #[test]
    fn a_single_line_and_bare_words_are_lists_too() {
        assert_eq!(
            merged(
                &[entry("a", "Be brief.\n")],
                &[entry("b", "Be brief.\n"), entry("c", "Cite it.\n")]
            ),
            ["Be brief.", "Cite it."]
        );
        assert_eq!(
            merged(&[], &[entry("a", "ant\nbee\n"), entry("b", "bee\ncat\n")]),
            ["ant", "bee", "cat"]
        );
    }

    #[test]
    fn a_line_that_is_held_for_fewer_tasks_or_was_taken_out_stays() {
        let narrow = Entry { scope: "team in {a}".parse().unwrap(), ..entry("a", "- y\n") };
        let new = [entry("b", "- y\n- z\n")];
        assert!(merge_lines(&[narrow], &new).is_empty());
        let remove = Edit::Remove { path: HarnessPath::new("a.md").unwrap(), old: "- y\n".into() };
        let remove = Entry::new(Adaptation::new(Kind::Rule, vec![remove], BTreeSet::new()), "a", 2);
        assert_eq!(merged(&[entry("a", "- y\n"), remove], &new), ["- y", "- z"]);
    }
}
