//! A base with a list of entries, resolved for whichever tags are asked for.

use crate::lock;
use harness::hosts::{self, Layout};
use protocol::{Task, capability, text_of};
use std::borrow::Cow;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use protocol::{
    Adaptation, AdaptationId, Edit, Entry, File, Harness, Resolved, RunFiles, Scope, TEAM, Tags,
    applicable, apply, codec, executable_reason,
};

/// Past this many scopes, what is executable under one of them alone is kept out without being listed.
const SCOPES_EXAMINED: usize = 64;

/// What a node runs and deploys: a version under its overlay, or a candidate for that.
pub struct Variant {
    pub base: Arc<Harness>,
    pub entries: Vec<Entry>,
    approved: Arc<BTreeSet<AdaptationId>>,
    /// The tag keys that some scope looks at. Other tags cannot change the result.
    keys: BTreeSet<String>,
    resolved: Mutex<HashMap<Tags, Arc<Resolved>>>,
    /// The answer of `unapproved` for the first team that asked, which is the node's own.
    waiting: std::sync::OnceLock<(String, BTreeMap<AdaptationId, String>)>,
}

impl Variant {
    pub fn new(
        base: Arc<Harness>,
        entries: Vec<Entry>,
        approved: Arc<BTreeSet<AdaptationId>>,
    ) -> Self {
        let keys: BTreeSet<_> = entries.iter().flat_map(|entry| entry.scope.keys()).collect();
        let keys = keys.into_iter().map(str::to_owned).collect();
        Self {
            base,
            entries,
            approved,
            keys,
            resolved: Mutex::default(),
            waiting: Default::default(),
        }
    }

    /// For another process of the same release.
    pub fn to_bytes(&self) -> Vec<u8> {
        codec::encode(&(&self.base, &self.entries, &self.approved))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, codec::DecodeError> {
        codec::decode_own(bytes).map(|(base, entries, approved)| Self::new(base, entries, approved))
    }

    /// The same, with other entries.
    pub fn with(&self, entries: Vec<Entry>) -> Self {
        Self::new(self.base.clone(), entries, self.approved.clone())
    }

    pub fn without(&self, ids: &BTreeSet<AdaptationId>) -> Self {
        self.with(self.entries.iter().filter(|entry| !ids.contains(&entry.id())).cloned().collect())
    }

    /// A task's tags, with the capability that the harness's router gives it.
    pub fn tags_of<'a>(&self, task: &'a Task) -> Cow<'a, Tags> {
        let mut tags = Cow::Borrowed(&task.tags);
        if self.keys.contains(capability::TAG)
            && !tags.contains_key(capability::TAG)
            && let Some(name) =
                capability::route(&self.resolve(&task.tags).harness, &text_of(&task.input))
        {
            tags.to_mut().insert(capability::TAG.into(), name.into());
        }
        tags
    }

    pub fn for_task(&self, task: &Task) -> Arc<Resolved> {
        self.resolve(&self.tags_of(task))
    }

    /// Every rollout and every deployment gets its files here, so nothing executable that lacks
    /// the owner's approval can reach one.
    pub fn resolve(&self, tags: &Tags) -> Arc<Resolved> {
        let relevant: Tags = tags
            .iter()
            .filter(|(key, _)| self.keys.contains(*key))
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect();
        let mut resolved = lock(&self.resolved);
        let work_out = || {
            let adaptations: Vec<_> = applicable(&self.entries, tags).collect();
            let all = apply(&self.base, adaptations.iter().copied());
            if executable_change(&self.base, &all.harness).is_none() {
                return Arc::new(all);
            }
            Arc::new(apply(&self.base, self.sift(adaptations).0))
        };
        resolved.entry(relevant).or_insert_with(work_out).clone()
    }

    /// The entries, less those that wait for approval.
    pub fn runnable(&self) -> Vec<Entry> {
        let waiting = self.sift(self.entries.iter().map(|entry| &entry.adaptation).collect()).1;
        self.entries.iter().filter(|entry| !waiting.contains_key(&entry.id())).cloned().collect()
    }

    /// The files for a host, which knows no scopes. Putting scoped edits into words can make something
    /// executable that no task would get, so approval is judged again on these very bytes.
    pub fn guarded(&self, tags: &Tags) -> Layout {
        let lay_out = |entries: &[Entry]| hosts::guarded(&self.base, entries, tags);
        let whole = lay_out(&self.entries);
        if executable_change(&self.base, &whole.files).is_none() {
            return whole;
        }
        let (entries, is_approved) =
            (self.runnable(), |entry: &Entry| self.approved.contains(&entry.id()));
        let (mut kept, mut layout, mut notes) = (Vec::new(), lay_out(&[]), Vec::new());
        // Entries are added in runs, and a run that makes something executable is halved.
        let mut runs: Vec<_> =
            entries.chunk_by(|a, b| is_approved(a) == is_approved(b)).rev().collect();
        while let Some(run) = runs.pop() {
            let next = lay_out(&[&kept, run].concat());
            match (executable_change(&layout.files, &next.files).filter(|_| !is_approved(&run[0])), run) {
                (None, _) => {
                    kept.extend_from_slice(run);
                    layout = next;
                }
                (Some(why), [entry]) => notes.push(format!(
                    "adaptation {0} is left out, because with it {why}; `evolvenet review approve {0}` in a team's project lets it in",
                    entry.id().short()
                )),
                (Some(_), _) => runs.extend([&run[run.len() / 2..], &run[..run.len() / 2]]),
            }
        }
        layout.notes.extend(notes);
        layout
    }

    /// The entries that could reach a team and that wait for approval, each with why.
    pub fn unapproved(&self, team: &str) -> BTreeMap<AdaptationId, String> {
        let (first, waiting) =
            self.waiting.get_or_init(|| (team.to_owned(), self.find_unapproved(team)));
        if first == team { waiting.clone() } else { self.find_unapproved(team) }
    }

    fn find_unapproved(&self, team: &str) -> BTreeMap<AdaptationId, String> {
        let reaching: Vec<_> =
            self.entries.iter().filter(|entry| entry.scope.reaches(TEAM, team)).collect();
        let among = |is_in: &dyn Fn(&Entry) -> bool| {
            let adaptations: Vec<_> = reaching
                .iter()
                .filter(|entry| is_in(entry))
                .map(|entry| &entry.adaptation)
                .collect();
            let all = apply(&self.base, adaptations.iter().copied()).harness;
            executable_change(&self.base, &all)
                .map(|_| self.sift(adaptations).1)
                .unwrap_or_default()
        };
        // An edit for other tasks may hide one, by taking away its anchor or its text.
        let looks_executable = |edit: &Edit| {
            executable_reason(edit.path(), None, Some(&File::from_text(edit.added()))).is_some()
        };
        let is_suspect = |entry: &&&Entry| {
            !self.approved.contains(&entry.id())
                && entry.adaptation.edits().iter().any(looks_executable)
        };
        let scopes: BTreeSet<&Scope> =
            reaching.iter().filter(is_suspect).map(|entry| &entry.scope).collect();
        let mut waiting = among(&|_| true);
        for scope in scopes.into_iter().take(SCOPES_EXAMINED) {
            waiting.extend(among(&|entry| entry.scope.contains(scope)));
        }
        waiting
    }

    /// Applies one adaptation at a time, to see which of them makes a file executable.
    fn sift<'a>(
        &self,
        adaptations: Vec<&'a Adaptation>,
    ) -> (Vec<&'a Adaptation>, BTreeMap<AdaptationId, String>) {
        let (mut kept, mut waiting) = (Vec::<&Adaptation>::new(), BTreeMap::new());
        let mut by_path: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let mut position = HashMap::new();
        let run =
            RunFiles::of([&*self.base, &apply(&self.base, adaptations.iter().copied()).harness]);
        for adaptation in adaptations {
            if !self.approved.contains(&adaptation.id()) {
                // Only what can bear on its files is applied again: their edits, and what those rest on.
                let mut needed = BTreeSet::new();
                let mut open = vec![adaptation];
                while let Some(next) = open.pop() {
                    let same_files = next.paths().filter_map(|path| by_path.get(path)).flatten();
                    let below = next.builds_on().iter().filter_map(|id| position.get(id));
                    open.extend(
                        same_files
                            .chain(below)
                            .filter(|at| needed.insert(**at))
                            .map(|&at| kept[at]),
                    );
                }
                let earlier: Vec<_> = needed.iter().map(|&at| kept[at]).collect();
                let paths = earlier.iter().chain([&adaptation]).flat_map(|a| a.paths());
                let files: Harness = paths
                    .filter_map(|path| Some((path.clone(), self.base.get(path.as_str())?.clone())))
                    .collect();
                let before = apply(&files, earlier.iter().copied()).harness;
                let after = apply(&files, earlier.iter().copied().chain([adaptation])).harness;
                if let Some(reason) = executable_among(&before, &after, &run) {
                    waiting.insert(adaptation.id(), reason);
                    continue;
                }
            }
            adaptation.paths().for_each(|path| by_path.entry(path).or_default().push(kept.len()));
            position.extend(
                adaptation.stands_for().chain([adaptation.id()]).map(|id| (id, kept.len())),
            );
            kept.push(adaptation);
        }
        (kept, waiting)
    }
}

/// Why going from one harness to another needs the owner's approval.
pub(crate) fn executable_change(before: &Harness, after: &Harness) -> Option<String> {
    executable_among(before, after, &RunFiles::of([after]))
}

/// The same for some files of a harness. `run` is of all its files.
fn executable_among(before: &Harness, after: &Harness, run: &RunFiles) -> Option<String> {
    let changed = after.files().find_map(|(path, file)| {
        let old = before.get(path.as_str());
        (old != Some(file))
            .then(|| executable_reason(path, old, Some(file)).or_else(|| run.reason(path)))?
    });
    let mut deleted = before.files().filter(|(path, _)| after.get(path.as_str()).is_none());
    changed.or_else(|| deleted.find_map(|(path, file)| executable_reason(path, Some(file), None)))
}
