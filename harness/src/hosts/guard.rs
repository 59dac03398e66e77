//! Scopes, for hosts that know no tags: they become sections that the model has to apply.

use std::collections::BTreeMap;

use protocol::{Edit, Entry, File, Harness, HarnessPath, Scope, Tags, apply, capability};

use super::{
    Layout,
    inert::keep_inert,
    parts::{Part, instruction_files, is_packaged, part},
};
use crate::diff;

/// An edit in words. `None` if words cannot stand for it.
fn in_words(edit: &Edit) -> Option<String> {
    let quote =
        |text: &str| text.trim().lines().map(|line| format!("> {line}\n")).collect::<String>();
    match edit {
        _ if !["md", "txt"].contains(&edit.path().extension().as_str()) => None,
        Edit::AddBlock { .. } | Edit::PutFile { .. } => {
            Some(format!("{}\n", edit.added().trim_end()))
        }
        Edit::Replace { old, new, .. } => {
            Some(format!("Instead of:\n{}\nfollow:\n{}", quote(old), quote(new)))
        }
        Edit::Remove { old, .. } => Some(format!("Ignore:\n{}", quote(old))),
        Edit::SetKey { .. } | Edit::DeleteFile { .. } => None,
    }
}

/// The files for every task that has `tags`, with a guarded section for each scope that only some
/// of those tasks are in.
pub fn guarded(base: &Harness, entries: &[Entry], tags: &Tags) -> Layout {
    let here = Scope::of_tags(tags).unwrap_or_else(|_| Scope::global());
    let (sure, maybe): (Vec<_>, Vec<_>) = entries
        .iter()
        .filter(|entry| entry.scope.overlaps(&here))
        .partition(|entry| entry.scope.contains(&here));
    let mut layout = Layout {
        files: apply(base, sure.iter().map(|entry| &entry.adaptation)).harness,
        notes: Vec::new(),
    };
    let main = layout
        .files
        .files()
        .map(|(path, _)| path)
        .find(|path| part(path, &layout.files) == Part::Instructions)
        .and_then(|path| layout.files.real_path(path.as_str()));
    let main = main.or(HarnessPath::new("AGENTS.md").ok());

    let mut sections: BTreeMap<_, String> = BTreeMap::new();
    for (entry, edit) in maybe
        .iter()
        .flat_map(|entry| entry.adaptation.edits().iter().map(move |edit| (entry, edit)))
    {
        let path =
            layout.files.text(edit.path().as_str()).map(|_| edit.path().clone()).or(main.clone());
        match path.zip(in_words(edit)) {
            Some((path, words)) => {
                *sections.entry((path, &entry.scope)).or_default() += words.as_str()
            }
            None => layout.lose(
                edit.path(),
                [format!(
                    "a change for `{}` cannot be put into words, and is left out; --tag selects it",
                    entry.scope
                )],
            ),
        }
    }
    for ((path, scope), words) in sections {
        let routes =
            capability::routes(&layout.files).filter(|(name, _)| scope.to_string().contains(name));
        let cues: String = routes
            .map(|(name, cues)| {
                format!("A task has the capability {name} if it has words such as: {cues}.\n")
            })
            .collect();
        let text = layout.files.text(path.as_str()).unwrap_or_default().trim_end();
        let text = format!("{text}\n\n## Only for tasks where {scope}\n\n{cues}{words}");
        layout.lose(&path, [format!("what is for `{scope}` is a guarded section: the model decides where it applies, not evolvenet. `eval --host` scores that form")]);
        layout.files.insert(path, File::from_text(text));
    }
    layout
}

/// What a team has beyond the common files, as a harness of its own: its changes to instructions in
/// words, and each skill, role or command that differs.
pub fn of_team(common: &Harness, own: &Harness) -> Harness {
    let changed = diff::changed_paths(common, own);
    let skill_of =
        |path| if let Part::Skill(name, _) = part(path, own) { Some(name) } else { None };
    let skills: Vec<_> = changed.iter().filter_map(|path| skill_of(path)).collect();
    let differs = |path| {
        part(path, own) != Part::Instructions
            && (changed.contains(path) || skill_of(path).is_some_and(|name| skills.contains(&name)))
    };
    let mut extra: Harness = own
        .files()
        .filter(|(path, _)| differs(path))
        .map(|(path, file)| (path.clone(), file.clone()))
        .collect();
    let words: String = diff::edits(common, own)
        .iter()
        .filter(|edit| part(edit.path(), own) == Part::Instructions)
        .filter_map(in_words)
        .collect();
    if let Some(path) = HarnessPath::new("AGENTS.md").ok().filter(|_| !words.is_empty()) {
        extra.insert(path, File::from_text(words));
    }
    let mut layout = Layout { files: extra, notes: Vec::new() };
    keep_inert(own, ".", &mut layout);
    layout.files
}

/// The instruction files of a plugin's own repository are for those who work on it, and no host loads
/// them from a plugin. Of those, only what was learnt since `base` is for those who install it.
pub fn for_installers(base: &Harness, mut layout: Layout) -> Layout {
    if !is_packaged(base) || instruction_files(base).is_empty() {
        return layout;
    }
    let (files, edits) = (layout.files.clone(), diff::edits(base, &layout.files));
    let learnt = edits.iter().filter(|edit| part(edit.path(), &files) == Part::Instructions);
    let words: String = learnt.filter_map(in_words).collect();
    for path in instruction_files(&files) {
        layout.files.remove(path.as_str());
        layout.lose(
            path,
            ["it is for this plugin's contributors, so only what was learnt in it is shipped"
                .into()],
        );
    }
    if !words.is_empty() {
        layout.put("AGENTS.md", File::from_text(words));
    }
    keep_inert(&files, ".", &mut layout);
    layout
}
