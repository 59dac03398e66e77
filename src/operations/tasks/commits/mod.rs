//! `tasks mine --git`: repository tasks from commits that change code and tests.

mod change;
mod recipe;
mod record;
mod report;
mod request;
pub(super) mod verify;

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Mutex,
    time::Instant,
};

use change::{Change, is_candidate};
use harness::git::{Commit, History};
use node::{lock, model::Adviser};
use protocol::{Digest, Hasher};
pub use recipe::test_runners;
use recipe::{Recipe, recipes};
use record::{Record, Skip, ties};
use report::Mined;
use request::{Request, request};
use serde_json::{Map, Value, json};
use verify::{Rejection, verify};

use crate::{
    error::{Error, Result},
    project::{Project, StandIns, task_file::TaskFile},
    text::{clip, count},
};

const MAX_COMMITS: usize = 20_000;
/// If the tests of this many commits fail and none has worked, the commands or the machine are at fault.
const HOPELESS: usize = 12;
const SHORT_ID: usize = 10;

pub struct MineOptions {
    /// A folder or a URL. The default is the project's `repository`.
    pub repository: Option<String>,
    pub test: Option<String>,
    pub setup: Option<String>,
    /// It ends once the newest commits have given this many tasks, in this run or before.
    pub limit: usize,
    pub jobs: usize,
    pub uses_model: bool,
    /// Whether commits that gave no task before are tried again.
    pub again: bool,
}

struct Found {
    row: Map<String, Value>,
    request: Request,
    ties: Vec<Digest>,
}

struct Progress<'a> {
    queue: VecDeque<&'a Commit>,
    /// The commits that are being tried. Each holds a place under the limit.
    busy: usize,
    record: Record,
    /// Whether any commit's tests have been seen to pass here.
    has_worked: bool,
    mined: Mined,
}

struct Miner<'a> {
    project: &'a Project,
    options: &'a MineOptions,
    history: &'a History,
    /// The repository as the task file names it.
    name: String,
    file: TaskFile,
    /// The commits whose tasks are in the file.
    known: BTreeSet<String>,
    stand_ins: StandIns,
    writer: Option<Adviser>,
    progress: Mutex<Progress<'a>>,
}

impl<'a> Miner<'a> {
    fn key(&self, commit: &Commit) -> Digest {
        Hasher::new("mined").value(&(&commit.id, &self.options.test, &self.options.setup)).finish()
    }

    /// The next commit to try, if the limit has room for it.
    fn next(&self) -> Option<&'a Commit> {
        let Progress { queue, busy, record, has_worked, mined } = &mut *lock(&self.progress);
        mined.gave_up = !*has_worked && mined.failures() >= HOPELESS;
        while mined.tasks() + *busy < self.options.limit && !mined.gave_up {
            let commit = queue.pop_front()?;
            let was_removed =
                record.families.contains_key(&commit.id) && !self.file.rows.is_empty();
            let earlier = record
                .skipped
                .get(&self.key(commit))
                .copied()
                .or(was_removed.then_some(Skip::Removed));
            match earlier.filter(|_| !self.options.again) {
                _ if self.known.contains(&commit.id) => {
                    (mined.known, *has_worked) = (mined.known + 1, true)
                }
                Some(skip) => mined.skip(commit, (skip, String::new())),
                None => {
                    *busy += 1;
                    return Some(commit);
                }
            }
        }
        None
    }

    fn try_commit(&self, commit: &Commit) -> Result<Result<Found, Rejection>> {
        let change = Change::of(self.history, commit)?;
        if change.code.is_empty() || change.tests.is_empty() {
            return Ok(Err((Skip::OnlyCodeOrTests, String::new())));
        } else if change.is_too_large() {
            return Ok(Err((Skip::TooLarge, String::new())));
        } else if change.has_code_among_tests() {
            return Ok(Err((Skip::CodeAmongTests, String::new())));
        }
        let recipes = recipes(&change, self.options.test.as_deref(), self.options.setup.as_deref());
        let mut rejection = (Skip::NoTestCommand, String::new());
        for Recipe { setup, test } in recipes.all {
            let id = &commit.id[..SHORT_ID];
            let row = json!({
                "id": id, "input": id, "repo": self.history.folder(), "commit": commit.parent,
                "fix_commit": commit.id, "setup": setup, "test": test,
            });
            let row = row.as_object().cloned().unwrap_or_default();
            match verify(&self.stand_ins, &self.file.case_of(&row)?)? {
                Some((skip, words)) if skip.may_be_local() => {
                    rejection = (skip, format!("$ {test}\n{words}"))
                }
                Some(rejection) => return Ok(Err(rejection)),
                None => {
                    let request = request(&change, self.writer.as_ref())?;
                    return Ok(Ok(Found { row, request, ties: ties(&change, &recipes.names) }));
                }
            }
        }
        Ok(Err(rejection))
    }

    fn enter(&self, commit: &Commit, result: Result<Found, Rejection>) -> Result<()> {
        let (Progress { busy, record, has_worked, mined, .. }, observer) =
            (&mut *lock(&self.progress), &self.project.observer);
        *busy -= 1;
        match result {
            Ok(Found { mut row, request, ties }) => {
                let id = &commit.id[..SHORT_ID];
                row["input"] = request.text.as_str().into();
                row["repo"] = self.name.as_str().into();
                row.insert("family".into(), record.enter(&commit.id, id, &ties).into());
                row.extend(request.is_terse.then(|| ("terse".into(), true.into())));
                self.file.add(&row)?;
                record.skipped.remove(&self.key(commit));
                if let Some(why) =
                    request.trouble.as_ref().filter(|_| mined.added == mined.written_by_model)
                {
                    observer.note(&format!("warning: the model wrote no request for {id}, so it has the commit's message: {why}"));
                }
                mined.add(&request);
                *has_worked = true;
                let subject = clip(commit.message.lines().next().unwrap_or_default(), 70);
                observer.note(&format!("task {} from {id}: {subject}", mined.tasks()));
            }
            Err(rejection) => {
                let skip = rejection.0;
                *has_worked |= matches!(skip, Skip::PassesBefore | Skip::HangsBefore | Skip::Flaky);
                if skip != Skip::CannotRun && (*has_worked || !skip.may_be_local()) {
                    record.skipped.insert(self.key(commit), skip);
                }
                mined.skip(commit, rejection);
            }
        }
        observer.progress(mined.tasks() as u64, self.options.limit.min(mined.candidates) as u64);
        self.project.home.write_json(record::FILE, record)
    }

    fn work(&self) -> Result<()> {
        while let Some(commit) = self.next() {
            if let Err(error) =
                self.try_commit(commit).and_then(|result| self.enter(commit, result))
            {
                lock(&self.progress).queue.clear();
                return Err(error);
            }
        }
        Ok(())
    }
}

pub fn mine_commits(project: &Project, options: &MineOptions) -> Result<Mined> {
    let (started, file) = (Instant::now(), project.task_file()?);
    let (history, name) = match &options.repository {
        Some(url) if url.contains("://") || url.starts_with("git@") => {
            (History::cloned(url)?, url.clone())
        }
        given => {
            let folder = given
                .as_ref()
                .map(Into::into)
                .or(project.config.repository.clone())
                .unwrap_or_default();
            let history = History::around(&project.folder.join(folder))?;
            let name = file.name_of(history.folder());
            (history, name)
        }
    };
    let commits = history.commits(MAX_COMMITS)?;
    let queue: VecDeque<_> = commits.iter().filter(|commit| is_candidate(commit)).collect();
    let tools = project.runnable_tools()?;
    let writer =
        options.uses_model.then(|| tools.writer()).transpose().map_err(project.blame())?.flatten();
    project.stop_with_observer(&tools.setup.shell);
    project.observer.note(&format!(
        "{} of {} may change both code and tests; their tests are run now",
        queue.len(),
        count(commits.len(), "commit")
    ));
    if let Some(name) = writer.as_ref().map(Adviser::name) {
        project.observer.note(&format!("note: each usable commit's diff goes to {name}, which writes its request; --no-model prevents that"));
    }
    if history.is_shallow() {
        project.observer.note(
            "note: this clone is shallow; `git fetch --unshallow` in it gets the older commits",
        );
    }
    let judge = std::sync::Arc::new(node::judge::Matcher::new(node::judge::Matching::Exact));
    let mined = Mined::new(
        &project.config.tasks,
        commits.len(),
        queue.len(),
        writer.as_ref().map(Adviser::name),
    );
    let miner = Miner {
        project,
        options,
        history: &history,
        name,
        known: file
            .rows
            .iter()
            .filter_map(|row| Some(row["fix_commit"].as_str()?.to_owned()))
            .collect(),
        file,
        stand_ins: StandIns {
            judge,
            timeout: tools.judge_timeout(),
            shell: tools.setup.shell,
            jobs: 1,
        },
        writer,
        progress: Mutex::new(Progress {
            queue,
            busy: 0,
            record: project.home.read_json(record::FILE)?,
            has_worked: false,
            mined,
        }),
    };
    std::thread::scope(|scope| {
        let all: Vec<_> = (0..options.jobs).map(|_| scope.spawn(|| miner.work())).collect();
        all.into_iter().try_for_each(|one| one.join().unwrap_or(Err(Error::Interrupted)))
    })?;
    let Progress { queue, mined, .. } = &*lock(&miner.progress);
    Ok(Mined { untried: queue.len(), seconds: started.elapsed().as_secs(), ..mined.clone() })
}
