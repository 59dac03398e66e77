//! `sync`: a harness that people keep editing in Git.
//!
//! A candidate's branch has its global adaptations in the files, and a ledger that lists them with
//! the scoped ones. Each run passes on only what has changed on the main branch since the last, so
//! a person's commit, a merge and a revert never undo each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use protocol::{AdaptationId, Digest, Entry, File, Harness, HarnessPath, Scope, apply};

use harness::{
    git::Repository,
    import::{self, LEDGER},
    input::{Mistake, Source},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{history::card, pull_request};
use crate::{
    error::{Error, Result},
    observer::Observer,
    packed::Packed,
    requests::{Done, Request, ask},
    state::Home,
    text::{Report, count, count_with, nonzero},
    views::Step,
};

const FORMAT: u32 = 1;
const MEMORY: &str = "synced.json";
const ENTRIES: &str = "entries.json";

/// One candidate's changes. An entry that applies nowhere is retired, or is now part of the files.
#[derive(Serialize, Deserialize)]
struct Ledger {
    evolvenet_ledger: u32,
    hash: Digest,
    entries: Vec<Entry>,
}

/// The main branch, as the last run found it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    base: Digest,
    entries: BTreeMap<AdaptationId, Entry>,
    reverted: BTreeSet<AdaptationId>,
}

fn nowhere(entry: &Entry) -> Entry {
    Entry { scope: Scope::nowhere(), ..entry.clone() }
}

/// In the order of their versions.
fn ledgers(root: &Path) -> Result<Vec<Ledger>, Mistake> {
    let folders: BTreeSet<_> = root
        .join(LEDGER)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    let read = |folder: &PathBuf| {
        let name = folder.strip_prefix(root).unwrap_or(folder).join(ENTRIES);
        let wrong = |problem: String| {
            Mistake::new(
                &name,
                problem,
                "restore it as `evolvenet sync` wrote it, or revert its commit",
            )
        };
        let ledger: Ledger = serde_json::from_str(&Source::read(&root.join(&name), 64 << 20)?.text)
            .map_err(|error| wrong(error.to_string()).at(error.line()))?;
        (ledger.evolvenet_ledger == FORMAT)
            .then_some(ledger)
            .ok_or_else(|| wrong("this ledger has a newer format".into()))
    };
    folders.iter().filter(|folder| folder.is_dir()).map(read).collect()
}

/// The files with the candidate's global adaptations, and its ledger's entries.
fn candidate(step: &Step, main: &Harness, memory: &Memory) -> (Harness, Vec<Entry>) {
    let is_news = |entry: &&Entry| {
        !memory.reverted.contains(&entry.id())
            && memory
                .entries
                .get(&entry.id())
                .is_none_or(|known| known.scope != entry.scope && !known.scope.is_nowhere())
    };
    let news: Vec<_> = step.version.entries.iter().filter(is_news).collect();
    // What a scoped entry builds on has to stay an entry too.
    let mut scoped = BTreeSet::new();
    for entry in step.version.entries.iter().rev() {
        if !entry.scope.is_global() || entry.ids().any(|id| scoped.contains(&id)) {
            scoped.extend(entry.adaptation.builds_on().iter().copied().chain([entry.id()]));
        }
    }
    let resolved = apply(
        main,
        news.iter().filter(|entry| !scoped.contains(&entry.id())).map(|entry| &entry.adaptation),
    );
    let is_listed = |entry: &Entry| {
        scoped.contains(&entry.id())
            || resolved.skipped.iter().any(|skipped| skipped.id == entry.id())
    };
    let retired = memory
        .entries
        .values()
        .filter(|known| !known.scope.is_nowhere() && step.version.entry(known.id()).is_none());
    let entries = news
        .into_iter()
        .map(|entry| if is_listed(entry) { entry.clone() } else { nowhere(entry) })
        .chain(retired.map(nowhere))
        .collect();
    (resolved.harness, entries)
}

#[derive(Debug, thiserror::Error)]
#[error("there is no branch `{0}`; name the main one with --branch")]
struct NoBranch(String);

pub struct Synced {
    main_branch: String,
    commit: String,
    merged: usize,
    withdrawn: usize,
    /// What the member made of the main branch, if that had changed.
    followed: Option<Done>,
    candidate: Option<Branch>,
}

struct Branch {
    name: String,
    version: u64,
    description: String,
    /// Whether merging it is what releases its version.
    waits: bool,
    /// The remote that has it.
    pushed_to: Option<String>,
    /// The address of its pull request.
    pull_request: Option<String>,
}

impl Synced {
    /// Pushes the candidate's branch, if there is one, and with `opens_request` asks for its merge.
    pub fn publish(&mut self, clone: &Path, remote: &str, opens_request: bool) -> Result<()> {
        let Some(branch) = &mut self.candidate else { return Ok(()) };
        Repository::push(clone, remote, &branch.name)?;
        branch.pushed_to = Some(remote.into());
        if opens_request {
            let base =
                self.main_branch.strip_prefix(&format!("{remote}/")).unwrap_or(&self.main_branch);
            branch.pull_request = Some(pull_request::open(
                clone,
                &Repository::address(clone, remote)?,
                &branch.name,
                base,
                &branch.description,
            )?);
        }
        Ok(())
    }
}

/// `path` is the harness's folder in the repository.
pub fn sync(
    folder: &Path,
    clone: &Path,
    main_branch: &str,
    path: Option<String>,
    observer: &dyn Observer,
) -> Result<Synced> {
    let (home, repository) = (Home::find(folder), Repository::open(clone)?);
    let head = repository.git(&[
        "rev-parse",
        "--verify",
        "--end-of-options",
        &format!("{main_branch}^{{commit}}"),
    ]);
    let head = head.map_err(|_| Error::input(NoBranch(main_branch.into())))?;
    let inside = path
        .map(|path| HarnessPath::new(path.trim_matches('/')).map(|path| format!("{path}/")))
        .transpose()
        .map_err(Error::input)?
        .unwrap_or_default();
    repository.check_out(&head)?;
    let root = repository.tree().join(&inside);
    let imported =
        if inside.is_empty() { import::read_repository(&root) } else { import::read(&root) }?;
    imported.notes().iter().for_each(|note| observer.note(note));
    if imported.harness.files().len() == 0 {
        let fix = "commit a CLAUDE.md or an AGENTS.md, or name the harness's folder with --path";
        return Err(Mistake::new(clone, "no harness is found on that branch", fix).into());
    }
    let (main, ledgers) = (imported.harness, ledgers(&root)?);

    let last: Memory = std::fs::read(home.folder.join(MEMORY))
        .map_or(Ok(Memory::default()), |json| serde_json::from_slice(&json))
        .map_err(Error::failed)?;
    let entries: BTreeMap<_, _> = ledgers
        .iter()
        .flat_map(|ledger| &ledger.entries)
        .map(|entry| (entry.id(), entry.clone()))
        .collect();
    let gone: Vec<_> = last
        .entries
        .values()
        .filter(|entry| !entries.contains_key(&entry.id()))
        .map(nowhere)
        .collect();
    let changed = entries.values().filter(|entry| {
        last.entries.get(&entry.id()).is_none_or(|known| known.scope != entry.scope)
    });
    let changes: Vec<_> = changed.cloned().chain(gone.clone()).collect();
    let base = (main.digest() != last.base).then(|| main.clone());
    let has_moved = base.is_some() || !changes.is_empty();
    let reverted = last
        .reverted
        .into_iter()
        .chain(gone.iter().map(Entry::id))
        .filter(|id| !entries.contains_key(id))
        .collect();
    let memory = Memory { base: main.digest(), entries, reverted };
    let mut synced = Synced {
        main_branch: main_branch.into(),
        commit: head.clone(),
        merged: changes.len() - gone.len(),
        withdrawn: gone.len(),
        followed: None,
        candidate: None,
    };
    if has_moved {
        let merged = ledgers.iter().map(|ledger| ledger.hash).collect();
        synced.followed =
            Some(ask(folder, Request::Follow { base: base.map(Packed), changes, merged })?);
        home.write(MEMORY, &serde_json::to_vec(&memory).map_err(Error::failed)?)?;
    }

    let step = card(folder, None)?;
    let (mut files, entries) = candidate(&step, &main, &memory);
    if entries.is_empty() || matches!(synced.followed, Some(Done::Followed(None))) {
        return Ok(synced);
    }
    let (name, hash) = (
        format!("v{:06}-{}", step.version.number, step.version.hash().short()),
        step.version.hash(),
    );
    let branch = format!("evolvenet/v{}-{}", step.version.number, hash.short());
    let description = format!(
        "Adopt {} as version {}\n\n{}",
        count(entries.len(), "change"),
        step.version.number,
        step.card
    );
    // A branch that is there may have a reviewer's commits by now.
    if repository.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]).is_err() {
        let ledger = format!("{:#}\n", json!(Ledger { evolvenet_ledger: FORMAT, hash, entries }));
        for (file, text) in [(ENTRIES, ledger), ("CARD.md", step.card)] {
            files.insert(
                HarnessPath::new(&format!("{LEDGER}/{name}/{file}")).map_err(Error::failed)?,
                File::from_text(text),
            );
        }
        repository.stage(&inside, &main, &files)?;
        repository.git(&[
            "update-ref",
            &format!("refs/heads/{branch}"),
            &repository.commit(Some(&head), &description, None)?,
        ])?;
    }
    Ok(Synced {
        candidate: Some(Branch {
            name: branch,
            version: step.version.number,
            description,
            waits: step.waits,
            pushed_to: None,
            pull_request: None,
        }),
        ..synced
    })
}

impl Synced {
    /// What has happened on the main branch since the last run, and what came of it.
    fn news(&self, main: &str, commit: &str) -> String {
        let Some(done) = &self.followed else {
            return format!(
                "The harness on `{main}` (commit {commit}) is as it was at the last sync."
            );
        };
        let changes =
            [(self.merged, "merged"), (self.withdrawn, "reverted")].map(|(number, verb)| {
                (number, format!("{} {verb}", count_with(number, "adaptation", ["was", "were"])))
            });
        let since =
            nonzero(changes).map(|changes| format!(", where {changes} since the last sync"));
        format!(
            "Took the harness from `{main}` (commit {commit}){}. {}",
            since.unwrap_or_default(),
            done.text()
        )
    }
}

impl Report for Synced {
    fn text(&self) -> String {
        let (main, commit) = (&self.main_branch, &self.commit[..10]);
        let Some(Branch { name, version, waits, pushed_to, pull_request, .. }) = &self.candidate
        else {
            let rest = match self.followed {
                Some(Done::Followed(None)) => "Run `evolvenet sync` again after that.".into(),
                _ => format!("There are no new adaptations to merge into `{main}`."),
            };
            return format!("{}\n{rest}", self.news(main, commit));
        };
        let place = match (pull_request, pushed_to) {
            (Some(address), _) => format!("Its pull request is {address}"),
            (None, Some(remote)) => {
                format!("It is pushed to {remote}; --pull-request opens a pull request for it.")
            }
            (None, None) => {
                "Its commit message has the evidence; --pull-request pushes it for review.".into()
            }
        };
        let (state, effect) = match waits {
            true => ("waits for approval", "releases it"),
            false => ("is in use already", "records that in the base"),
        };
        format!(
            "{}\nThe changes of version {version} are on the branch {name}. {place}\nThat version \
             {state}. Merge the branch into `{main}` and run `evolvenet sync` again, which {effect}.",
            self.news(main, commit)
        )
    }

    fn json(&self) -> Value {
        json!({
            "commit": self.commit,
            "changed": self.followed.is_some(),
            "withdrawn": self.withdrawn,
            "branch": self.candidate.as_ref().map(|branch| &branch.name),
            "pushed_to": self.candidate.as_ref().and_then(|branch| branch.pushed_to.as_ref()),
            "pull_request": self.candidate.as_ref().and_then(|branch| branch.pull_request.as_ref()),
            "description": self.candidate.as_ref().map(|branch| &branch.description),
        })
    }
}
