//! `tasks mine --transcripts`: draft tasks from where work with Claude Code or Codex went wrong.
//!
//! Files are read a line at a time, so their size does not matter.

mod claude;
mod codex;
mod draft;
mod event;
mod turn;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use event::{Event, Place};
use harness::{git::History, hosts::Skill, input::Mistake};
use serde::Serialize;
use serde_json::{Value, json};
use turn::{Session, Turn};

use crate::{
    error::Result,
    project::{
        Project,
        drafts::{Cause, Draft, Drafts},
    },
    requests::Installed,
    text::{Report, clip, count, nonzero, some_of, word},
};

/// A longer line is an image or a dump, and would take many times its length to parse.
const MAX_LINE: u64 = 2 << 20;
const MAX_WAITING: usize = 1000;
const FOLDERS_NAMED: usize = 3;

#[derive(Default, Serialize)]
struct Skipped {
    unknown: u64,
    /// Lines that are not whole JSON, as the last of a session that was killed.
    cut_off: u64,
    too_long: u64,
}

#[derive(Default, Serialize)]
pub struct Drafted {
    searched: Vec<PathBuf>,
    sessions: usize,
    other_sessions: usize,
    /// Some of the folders that those were in.
    other_folders: BTreeSet<String>,
    unreadable: Vec<String>,
    lines: u64,
    skipped: Skipped,
    drafted: usize,
    causes: BTreeMap<Cause, usize>,
    /// Those for which there was no room.
    left_out: usize,
    waiting: usize,
    #[serde(skip)]
    goes_to_evolver: bool,
}

struct Reader<'a> {
    /// The folders that the project's work is done in.
    roots: Vec<PathBuf>,
    skills: &'a [Skill],
    known: BTreeSet<String>,
    room: usize,
    new: Vec<Draft>,
    report: Drafted,
}

impl Reader<'_> {
    fn root_of(&self, place: &Place) -> Option<&PathBuf> {
        let folder = Path::new(&place.folder);
        let real = folder.canonicalize().unwrap_or(folder.to_owned());
        self.roots.iter().find(|root| real.starts_with(root))
    }

    /// The repository that a request was made in, and its commit at that time.
    fn checkout(&self, Turn { place, time, .. }: &Turn) -> Option<(String, String)> {
        let history = History::around(self.root_of(place)?).ok()?;
        let noted = place.commit.as_ref().and_then(|commit| history.commit_named(commit));
        let commit = noted.or_else(|| history.commit_at(place.branch.as_deref(), time))?;
        Some((history.folder().to_string_lossy().into(), commit))
    }

    fn keep(&mut self, turn: Turn) {
        if self.new.len() >= self.room {
            self.report.left_out += usize::from(!self.known.contains(&draft::id_of(&turn)));
        } else if self.known.insert(draft::id_of(&turn)) {
            self.new.push(draft::draft(&turn, self.checkout(&turn)));
        }
    }

    /// The line's events and its time. `None` if it is skipped.
    fn parse(&mut self, line: &[u8]) -> Option<(Vec<Event>, String)> {
        let Ok(line) = serde_json::from_slice::<Value>(
            line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line),
        ) else {
            self.report.skipped.cut_off += 1;
            return None;
        };
        let events = if line.get("payload").is_some() {
            codex::events(&line)
        } else {
            claude::events(&line)
        };
        self.report.skipped.unknown += u64::from(events.is_none());
        Some((events?, event::text(&line["timestamp"])))
    }

    fn read(&mut self, file: &Path) -> io::Result<()> {
        let (mut input, mut line) = (BufReader::new(fs::File::open(file)?), Vec::new());
        let (mut session, mut is_ours) = (Session::new(self.skills), false);
        loop {
            line.clear();
            match input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? as u64 {
                0 => break,
                MAX_LINE if !line.ends_with(b"\n") => {
                    input.skip_until(b'\n')?;
                    self.report.skipped.too_long += 1;
                    continue;
                }
                _ if line.trim_ascii().is_empty() => continue,
                _ => self.report.lines += 1,
            }
            let (events, time) = self.parse(&line).unwrap_or_default();
            for event in events {
                if let (Event::Place(place), false) = (&event, is_ours) {
                    if self.root_of(place).is_none() {
                        let Drafted { other_sessions, other_folders, .. } = &mut self.report;
                        other_folders.extend(
                            (other_folders.len() < FOLDERS_NAMED).then(|| clip(&place.folder, 200)),
                        );
                        *other_sessions += 1;
                        return Ok(());
                    }
                    (is_ours, self.report.sessions) = (true, self.report.sessions + 1);
                }
                session
                    .follow(event, &time)
                    .filter(|_| is_ours)
                    .into_iter()
                    .for_each(|turn| self.keep(turn));
            }
        }
        session.close().filter(|_| is_ours).into_iter().for_each(|turn| self.keep(turn));
        Ok(())
    }
}

fn usual_folders() -> Vec<PathBuf> {
    let home = |variable, name| {
        std::env::var_os(variable)
            .map(PathBuf::from)
            .or(std::env::home_dir().map(|home| home.join(name)))
    };
    let both = [
        (home("CLAUDE_CONFIG_DIR", ".claude"), "projects"),
        (home("CODEX_HOME", ".codex"), "sessions"),
    ];
    both.into_iter().filter_map(|(home, inner)| Some(home?.join(inner))).collect()
}

/// The project's `repository`, those of its tasks, and the one that it is in, or else its own folder.
fn roots(project: &Project, named: Option<PathBuf>) -> Vec<PathBuf> {
    let file = project.folder.join(&project.config.tasks);
    let lines = fs::File::open(&file)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let of_tasks: BTreeSet<_> = lines
        .filter_map(|line| {
            Some(file.with_file_name(serde_json::from_str::<Value>(&line).ok()?["repo"].as_str()?))
        })
        .collect();
    let configured = project.config.repository.iter().map(|folder| project.folder.join(folder));
    let around = History::around(&project.folder)
        .map_or(project.folder.clone(), |history| history.folder().into());
    let all = named.into_iter().chain(configured).chain(of_tasks).chain([around]);
    all.map(|folder| folder.canonicalize().unwrap_or(folder)).collect()
}

/// `from` holds the transcripts, in place of the hosts' own folders. `worked_in` is one more folder whose sessions count.
pub fn mine_transcripts(
    project: &Project,
    from: Option<PathBuf>,
    worked_in: Option<PathBuf>,
) -> Result<Drafted> {
    if let Some(missing) = from.as_ref().filter(|from| !from.exists()) {
        return Err(Mistake::new(
            missing,
            "there is no such folder",
            "name one with transcripts, or none for the hosts' own",
        )
        .into());
    }
    let searched = from.map_or_else(usual_folders, |from| vec![from]);
    let entries =
        searched.iter().flat_map(walkdir::WalkDir::new).flatten().map(|entry| entry.into_path());
    let mut files: Vec<_> = entries
        .filter(|path| path.is_file() && path.to_string_lossy().contains(".jsonl"))
        .collect();
    files.sort_by_cached_key(|file| {
        std::cmp::Reverse(fs::metadata(file).and_then(|file| file.modified()).ok())
    });
    let skills = harness::hosts::skills(
        &Installed::minding_folder(project)?.variant.resolve(&project.tags(None)).harness,
    );
    let Drafts { waiting, decided } = Drafts::read(&project.home)?;
    let mut reader = Reader {
        roots: roots(project, worked_in),
        skills: &skills,
        room: MAX_WAITING.saturating_sub(waiting.len()),
        known: waiting.into_iter().map(|draft| draft.id).chain(decided).collect(),
        new: Vec::new(),
        report: Drafted {
            searched,
            goes_to_evolver: project.config.evolver.experience != Some(false),
            ..Drafted::default()
        },
    };
    for (done, file) in (1..).zip(&files) {
        let is_plain = file.extension().is_some_and(|ending| ending == "jsonl");
        if let Err(error) = if is_plain {
            reader.read(file)
        } else {
            Err(io::Error::other("it is not plain JSONL"))
        } {
            reader.report.unreadable.push(format!("{} ({error})", file.display()));
        }
        project.observer.progress(done, files.len() as u64);
    }
    let Reader { mut new, mut report, .. } = reader;
    Drafts::change(&project.home, |Drafts { waiting, decided }| {
        new.retain(|draft| {
            !decided.contains(&draft.id) && waiting.iter().all(|known| known.id != draft.id)
        });
        new.iter()
            .flat_map(|draft| &draft.causes)
            .for_each(|cause| *report.causes.entry(*cause).or_default() += 1);
        report.drafted = new.len();
        waiting.append(&mut new);
        waiting.sort_by(|a, b| b.time.cmp(&a.time));
        report.waiting = waiting.len();
        Ok(report)
    })
}

impl Report for Drafted {
    fn text(&self) -> String {
        let searched =
            Vec::from_iter(self.searched.iter().map(|folder| folder.display().to_string()))
                .join(" and ");
        let mut text =
            format!("Read {} of this project in {searched}.\n", count(self.sessions, "session"));
        if self.other_sessions > 0 {
            let folders = some_of(&Vec::from_iter(&self.other_folders), FOLDERS_NAMED);
            text += &format!(
                "Passed over {} in other folders, such as {folders}; --for names one more to read.\n",
                self.other_sessions
            );
        }
        let Skipped { unknown, cut_off, too_long } = self.skipped;
        let skipped = [
            (unknown, "of an unknown type".to_owned()),
            (cut_off, "cut off".to_owned()),
            (too_long, format!("over {} MiB", MAX_LINE >> 20)),
        ];
        let skipped =
            skipped.map(|(lines, why)| (lines, format!("{} {why}", count(lines, "line"))));
        text.extend(nonzero(skipped).map(|lines| format!("Skipped {lines}.\n")));
        if !self.unreadable.is_empty() {
            text += &format!("Could not read {}.\n", some_of(&self.unreadable, FOLDERS_NAMED));
        }
        let causes: Vec<_> =
            self.causes.iter().map(|(cause, drafts)| count(*drafts, &word(cause))).collect();
        let drafted =
            if self.drafted == 0 { "no new task".into() } else { count(self.drafted, "new task") };
        let from = if causes.is_empty() { "" } else { ", from " };
        text += &format!("Drafted {drafted}{from}{}.\n", causes.join(", "));
        if self.left_out > 0 {
            text += &format!(
                "Another {} found no room, since {MAX_WAITING} may wait; decide on these, and run this again.\n",
                self.left_out
            );
        }
        if self.waiting > 0 {
            text += "\nNothing has gone to a model. ";
            if self.goes_to_evolver {
                text += "The evolver will be shown the episodes of drafts that still wait, unless\n`experience = false` is set under [evolver]. ";
            }
            text += &format!("Next: `evolvenet tasks drafts` shows the {} waiting.", self.waiting);
        }
        text
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
