//! Folding superseded entries away.
//!
//! An evolver that rewrites a file with each lesson leaves a chain of entries, each as large as the
//! file. The older part of such a chain is replaced by one entry with the same result. Every task
//! resolves to the same bytes as before, and the newest entries keep their ids.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    Adaptation, AdaptationId, Edit, Entry, Harness, HarnessPath, RunFiles, Scope, apply,
    executable_reason,
};

/// The newest entries of a chain stay, so that a trial can still narrow or retire them.
const KEPT: usize = 2;
/// Folding less is not worth a new id.
const LEAST_BYTES: usize = 128 << 10;
/// A chain is superseded if it takes this many times the room of its result. One that only adds
/// to a file never is.
const WASTE: usize = 3;
/// A fold lists the newest this many of the adaptations that it stands for, and every entry that it replaces.
const MAX_LISTED: usize = 512;

fn size(entry: &Entry) -> usize {
    let of = |edit: &Edit| edit.added().len() + edit.anchor().map_or(0, str::len);
    entry.adaptation.edits().iter().map(of).sum()
}

/// Folds what is superseded among `entries`, which are in order. Returns each new entry with the
/// ids of those that it replaces.
pub fn fold(base: &Harness, entries: &mut Vec<Entry>) -> Vec<(Entry, Vec<AdaptationId>)> {
    let mut sizes: BTreeMap<(&HarnessPath, &Scope), usize> = BTreeMap::new();
    for entry in entries.iter() {
        if let Some(path) = entry.adaptation.paths().next() {
            *sizes.entry((path, &entry.scope)).or_default() += size(entry);
        }
    }
    sizes.retain(|_, bytes| *bytes >= LEAST_BYTES);
    let chains: Vec<_> =
        sizes.keys().map(|(path, scope)| ((*path).clone(), (*scope).clone())).collect();
    let mut folds = Vec::new();
    for (path, scope) in chains {
        if let Some((new, replaced)) = fold_chain(base, entries, &path, &scope) {
            entries.retain(|entry| !replaced.contains(&entry.id()));
            entries.push(new.clone());
            Entry::sort(entries);
            folds.push((new, replaced));
        }
    }
    folds
}

/// The entries that can be folded: of this file and scope alone, and with nothing in between or
/// before them that only some of those tasks get. They come with the entries of the file before them.
fn chain<'a>(entries: &'a [Entry], path: &HarnessPath, scope: &Scope) -> [Vec<&'a Entry>; 2] {
    let touches = |entry: &Entry| entry.adaptation.paths().any(|own| own == path);
    let needed_elsewhere: BTreeSet<_> = entries
        .iter()
        .filter(|entry| !touches(entry))
        .flat_map(|entry| entry.adaptation.builds_on())
        .collect();
    let is_link = |entry: &Entry| {
        entry.scope == *scope
            && entry.adaptation.paths().all(|own| own == path)
            && !entry.ids().any(|id| needed_elsewhere.contains(&id))
    };
    let mut all: Vec<_> =
        entries.iter().filter(|entry| touches(entry) && entry.scope.overlaps(scope)).collect();
    let alike = all.iter().take_while(|entry| entry.scope.contains(scope)).count();
    let mut end = alike.min(all.len().saturating_sub(KEPT));
    // Entries of one version are in the order of their ids, in which a new id has no sure place.
    while end > 0 && (!is_link(all[end - 1]) || all[end - 1].since == all[end].since) {
        end -= 1;
    }
    all.truncate(end);
    let links = all.split_off(all.iter().rposition(|entry| !is_link(entry)).map_or(0, |at| at + 1));
    [all, links]
}

fn fold_chain(
    base: &Harness,
    entries: &[Entry],
    path: &HarnessPath,
    scope: &Scope,
) -> Option<(Entry, Vec<AdaptationId>)> {
    let [earlier, links] = chain(entries, path, scope);
    let (last, replaced) = (links.last()?, Vec::from_iter(links.iter().map(|entry| entry.id())));
    let bytes: usize = links.iter().map(|entry| size(entry)).sum();
    if bytes < LEAST_BYTES || links.len() < 2 {
        return None;
    }
    // Of other files, all that these tasks get is applied too, since the chain may build on it.
    let result = |of_file: &[&Entry]| {
        let others = entries.iter().filter(|entry| {
            entry.scope.contains(scope)
                && entry.since <= last.since
                && entry.adaptation.paths().all(|own| own != path)
        });
        let mut all: Vec<_> = others.chain(of_file.iter().copied()).cloned().collect();
        Entry::sort(&mut all);
        apply(base, all.iter().map(|entry| &entry.adaptation))
    };
    let (before, after) = (result(&earlier), result(&[&earlier[..], &links].concat()));
    let [old, new] = [&before, &after].map(|resolved| resolved.harness.get(path.as_str()));
    // A suspended entry may come back, and a fold would need an approval of its own.
    if after.skipped.iter().any(|skipped| replaced.contains(&skipped.id))
        || executable_reason(path, old, new).is_some()
        || RunFiles::of([base, &apply(base, entries.iter().map(|entry| &entry.adaptation)).harness])
            .reason(path)
            .is_some()
        || bytes
            < WASTE * [old, new].into_iter().flatten().map(|file| file.bytes().len()).sum::<usize>()
    {
        return None;
    }
    let folded: Vec<_> = links.iter().flat_map(|entry| entry.ids()).collect();
    let present: BTreeSet<_> = entries.iter().flat_map(Entry::ids).collect();
    let below = links.iter().flat_map(|entry| entry.adaptation.builds_on().iter().copied());
    let below = below.filter(|id| !folded.contains(id) && present.contains(id));
    let builds_on: BTreeSet<_> = below.chain(earlier.iter().map(|entry| entry.id())).collect();
    let smallest = old.and_then(|old| replacement(path, old.text()?, new?.text()?));
    let whole = new.map(|file| Edit::PutFile { path: path.clone(), file: file.clone() });
    // Unfolding would lose an entry that is not listed.
    let newest = folded.len().saturating_sub(MAX_LISTED);
    let mut listed =
        Vec::from_iter(replaced.iter().copied().filter(|id| folded[..newest].contains(id)));
    listed.extend(&folded[newest..]);
    let mut folds = smallest.into_iter().chain(whole).map(|edit| {
        let mut adaptation =
            Adaptation::fold(last.adaptation.kind(), vec![edit], builds_on.clone(), &listed)
                .because("earlier rewrites of this file, folded into one");
        (adaptation.claim, adaptation.base) = (scope.clone(), last.adaptation.base);
        let authors = links.iter().flat_map(|entry| entry.authors.iter().cloned()).collect();
        Entry { adaptation, scope: scope.clone(), since: last.since, authors: Arc::new(authors) }
    });
    let is_same = |fold: &Entry| result(&[&earlier[..], &[fold]].concat()).digest == after.digest;
    Some((folds.find(is_same)?, replaced))
}

/// The lines that differ, so that a new base can still change the rest of the file.
fn replacement(path: &HarnessPath, old: &str, new: &str) -> Option<Edit> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let [gone, come] = [&old, &new].map(|lines| lines[head..lines.len() - tail].concat());
    let path = path.clone();
    match (gone.is_empty(), tail) {
        (false, _) => Some(Edit::Replace { path, old: gone, new: come }),
        (true, 0) => Some(Edit::AddBlock { path, after: None, text: come }),
        (true, _) => {
            Some(Edit::AddBlock { path, after: Some(old[..head].last()?.to_string()), text: come })
        }
    }
}
