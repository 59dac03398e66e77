//! Dividing a proposal into adaptations that can stand or fall alone. A signed one cannot be split.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    Adaptation, AdaptationId, Edit, Entry, Harness, HarnessPath, Resolved, Scope, TEAM, apply,
    overlapping_edits,
};

use super::{
    Local, Screened, Settings, Sharing, Tasks,
    installed::Installed,
    pending::Pending,
    privacy::{PRIVATE_REASON, Privacy},
};

/// This team's entries, without the suspended ones: those are in no file that an edit was made to, and
/// what built on them would be suspended too.
fn in_force<'a>(installed: &'a Installed, settings: &Settings) -> Vec<&'a Entry> {
    let reaches = |entry: &&Entry| entry.scope.reaches(TEAM, settings.team());
    let mut entries = Vec::from_iter(installed.entries().iter().filter(reaches));
    let skipped =
        |resolved: &Resolved| BTreeSet::from_iter(resolved.skipped.iter().map(|one| one.id));
    let mut misfits = skipped(&installed.current.resolve(&settings.tags));
    if !misfits.is_empty() {
        // One may still fit the tasks that get more entries.
        let all = apply(&installed.current.base, entries.iter().map(|entry| &entry.adaptation));
        misfits = &misfits & &skipped(&all);
    }
    let mut below = BTreeSet::new();
    entries.retain(|entry| {
        let stays =
            !misfits.contains(&entry.id()) && entry.adaptation.builds_on().is_subset(&below);
        below.extend(entry.ids().filter(|_| stays));
        stays
    });
    entries
}

/// One adaptation for each kind and file, each naming those that it needs.
pub(super) fn divide(
    installed: &Installed,
    settings: &Settings,
    tasks: &Tasks,
    screened: Screened,
    by_owner: bool,
) -> Pending {
    let Screened { edits, why, why_is_private, scope } = screened;
    let mut groups: BTreeMap<_, (Vec<Edit>, Option<String>)> = BTreeMap::new();
    let is_new = |edit: &Edit| {
        matches!(edit, Edit::PutFile { .. })
            && installed.current.base.get(edit.path().as_str()).is_none()
    };
    for (kind, edit, private) in edits {
        // New files come first, so that an edit which mentions one can build on it.
        let (edits, hit) = groups.entry((!is_new(&edit), edit.path().clone(), kind)).or_default();
        edits.push(edit);
        *hit = hit.take().or(private);
    }
    let mut by_path: BTreeMap<&HarnessPath, Vec<&Entry>> = BTreeMap::new();
    for entry in in_force(installed, settings) {
        entry.adaptation.paths().for_each(|path| by_path.entry(path).or_default().push(entry));
    }
    let privacy = Privacy::of_tags(settings, tasks, &installed.current.base);
    let mut created: Vec<(HarnessPath, AdaptationId)> = Vec::new();
    let mut locals = Vec::new();
    for ((old_file, path, kind), (edits, hit)) in groups {
        let draft = Adaptation::new(kind, edits.clone(), BTreeSet::new());
        let earlier = by_path
            .get(&path)
            .into_iter()
            .flatten()
            .filter(|entry| rests_on(&draft, entry, &scope, &installed.current.base));
        let mentioned = created
            .iter()
            .filter(|(path, _)| edits.iter().any(|edit| edit.added().contains(path.as_str())));
        let mut builds_on: BTreeSet<_> =
            earlier.map(|entry| entry.id()).chain(mentioned.map(|(_, id)| *id)).collect();
        // An entry that a later one has undone can be learnt again only under another id.
        let id = Adaptation::new(kind, edits.clone(), builds_on.clone()).id();
        let later =
            by_path.get(&path).into_iter().flatten().skip_while(|entry| entry.id() != id).skip(1);
        builds_on
            .extend(later.filter(|entry| undoes(entry, &draft, &scope)).map(|entry| entry.id()));
        let mut adaptation = Adaptation::new(kind, edits, builds_on).because(if why_is_private {
            PRIVATE_REASON
        } else {
            &why
        });
        // A change of the router retags tasks, so it has no narrower scope.
        let claim = if path.as_str() == protocol::capability::FILE {
            Scope::global()
        } else {
            scope.clone()
        };
        (adaptation.claim, adaptation.base) = (claim, installed.history.version().number);
        created.extend((!old_file).then(|| (path, adaptation.id())));
        let sharing = hit
            .or_else(|| privacy.objection(&adaptation))
            .map_or(Sharing::Ready { approved: false }, Sharing::Private);
        locals.push(Local {
            entry: Entry::new(privacy.adaptation(adaptation), settings.team(), 0),
            sharing,
        });
    }
    let mut pending = Pending { locals, why, by_owner, divisible: !by_owner };
    if !by_owner {
        pending.leave_out_lines_of(installed.entries());
    }
    pending
}

/// Whether `entry` takes out a line that `new` adds, for some of the tasks in `scope`.
fn undoes(entry: &Entry, new: &Adaptation, scope: &Scope) -> bool {
    let takes_out = |edit: &Edit| match edit {
        Edit::Remove { old, .. } | Edit::Replace { old, .. } => new.edits().iter().any(|own| {
            own.added().lines().any(|line| !line.trim().is_empty() && old.contains(line))
        }),
        _ => false,
    };
    entry.scope.overlaps(scope) && entry.adaptation.edits().iter().any(takes_out)
}

/// Whether `new` makes sense only after `old`, which edits the same file.
fn rests_on(new: &Adaptation, old: &Entry, scope: &Scope, base: &Harness) -> bool {
    let brought_anchor = |edit: &Edit| {
        let Some(anchor) = edit.anchor() else { return false };
        let original = base.text(edit.path().as_str()).unwrap_or_default();
        let mut lines =
            anchor.lines().filter(|line| !line.trim().is_empty() && !original.contains(line));
        lines
            .any(|line| old.adaptation.edits().iter().any(|earlier| earlier.added().contains(line)))
    };
    old.scope.overlaps(scope)
        && (new.edits().iter().any(brought_anchor)
            || overlapping_edits(new, &old.adaptation, base).is_some())
}
