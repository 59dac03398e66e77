//! `tasks invent`: a model writes practice tasks for what the agent fails at.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use harness::git::Repository;
use node::{
    Goal,
    evolver::Episode,
    tasks::Case,
    work::{Rollout, is_usual_test},
};
use protocol::{Digest, File, Harness, HarnessPath, Tags, text_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::commits::verify::verify;
use crate::{
    error::{Error, Result},
    project::{Equipment, Project, StandIn, StandIns, task_file::TaskFile},
    requests::Installed,
    text::{Report, clip, count, plain_words, word},
};

/// The visible tasks that are run to find failures, and the failures that the model is shown.
const TASKS_RUN: usize = 20;
const FAILURES_SHOWN: usize = 6;
/// More in one reply get worse, and are cut off.
const PER_CALL: usize = 5;
/// The repository, beside the task file, that holds practice with files.
const FOLDER: &str = "practice";

const WRITE: &str = r#"An AI agent has failed at the `failures`. Work out which capability it lacks, and write `count` small new tasks that practise just that. Each stands alone, has one right result, and differs from the failures and from `written`. Reply with one JSON object: {"tasks": [...]}. A task is {"for": "the id of a failure", "input": "the request", "reference": "a right answer", "checker": {"kind": "exact", "contains", "contains-all", "regex", "number" or "json", "expected": what a right answer is, has or matches}}."#;
const WITH_FILES: &str = r#" A task that changes code is instead {"for", "input", "files": {"path": "text before"}, "solution": {"path": "text after"}, "tests": {"tests/test_name.ext": "text"}, "test": "a shell command that runs those tests, with nothing to install"}."#;

#[derive(Debug, thiserror::Error)]
#[error("no visible task has all of those tags; `evolvenet eval` lists the tags")]
struct NoSuchTasks;

#[derive(Deserialize)]
struct Reply {
    tasks: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Idea {
    r#for: Value,
    input: String,
    reference: Value,
    checker: Value,
    files: BTreeMap<String, String>,
    solution: BTreeMap<String, String>,
    tests: BTreeMap<String, String>,
    test: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Refused {
    Malformed,
    Duplicate,
    ReferenceFails,
    PassedByNoWork,
    NeedsSandbox,
}

#[derive(Default, Serialize)]
pub struct Invented {
    file: PathBuf,
    model: String,
    tasks_run: usize,
    failures: usize,
    added: usize,
    refused: BTreeMap<Refused, usize>,
}

struct Inventor<'a> {
    file: &'a TaskFile,
    stand_ins: StandIns,
    /// Whether code that the model has written may be run.
    may_run: bool,
    inputs: HashSet<Vec<String>>,
}

impl Inventor<'_> {
    /// Commits its files, and then its solution and tests. It is then a task like one that was mined.
    fn with_files(
        &self,
        idea: &Idea,
        mut row: Map<String, Value>,
    ) -> Result<Result<Map<String, Value>, Refused>> {
        let tree = |all: &[&BTreeMap<String, String>]| -> Option<Harness> {
            let files = all.iter().copied().flatten();
            files
                .map(|(path, text)| {
                    Some((HarnessPath::new(path).ok()?, File::from_text(text.clone())))
                })
                .collect()
        };
        let trees = tree(&[&idea.files]).zip(tree(&[&idea.files, &idea.solution, &idea.tests]));
        let Some((before, after)) = trees.filter(|_| {
            !idea.tests.is_empty() && idea.tests.keys().all(|path| is_usual_test(path))
        }) else {
            return Ok(Err(Refused::Malformed));
        };
        let repository = Repository::create(&self.file.path.with_file_name(FOLDER))?;
        let commit = |old, new, parent| {
            repository
                .stage("", old, new)
                .and_then(|()| repository.commit(parent, "Practice", Some(0)))
        };
        let empty = Harness::default();
        let Ok(start) = commit(&empty, &before, None) else { return Ok(Err(Refused::Malformed)) };
        let Ok(fix) = commit(&before, &after, Some(&start)) else {
            return Ok(Err(Refused::Malformed));
        };
        let branch = format!("refs/heads/{}", text_of(&row["id"]));
        repository.git(&["update-ref", &branch, &fix])?;
        let fields = [
            ("repo", FOLDER),
            ("commit", &start),
            ("fix_commit", &fix),
            ("test", idea.test.as_deref().unwrap_or_default()),
        ];
        row.extend(fields.map(|(key, value)| (key.into(), value.into())));
        let refusal = match self
            .file
            .case_of(&row)
            .ok()
            .map(|case| verify(&self.stand_ins, &case))
            .transpose()?
        {
            Some(None) => return Ok(Ok(row)),
            Some(Some((skip, _))) if skip.may_be_local() => Refused::ReferenceFails,
            Some(Some(_)) => Refused::PassedByNoWork,
            None => Refused::Malformed,
        };
        repository.git(&["update-ref", "-d", &branch])?;
        Ok(Err(refusal))
    }

    /// Its line for the task file, if its checker accepts its reference and rejects no work.
    fn vet(
        &mut self,
        idea: &Idea,
        tags: Option<Tags>,
    ) -> Result<Result<Map<String, Value>, Refused>> {
        let id = format!("model-written-{}", Digest::of(idea.input.as_bytes()).short());
        let row = json!({"id": id, "input": idea.input, "tags": tags.filter(|tags| !tags.is_empty()), "practice": true});
        let mut row = row.as_object().cloned().unwrap_or_default();
        if idea.input.trim().is_empty() {
            return Ok(Err(Refused::Malformed));
        } else if !self.inputs.insert(plain_words(&idea.input)) {
            return Ok(Err(Refused::Duplicate));
        } else if idea.test.is_some() {
            return if self.may_run {
                self.with_files(idea, row)
            } else {
                Ok(Err(Refused::NeedsSandbox))
            };
        }
        row.extend([
            ("reference".into(), idea.reference.clone()),
            ("checker".into(), idea.checker.clone()),
        ]);
        let case = self.file.case_of(&row).ok().filter(|_| idea.checker["kind"].is_string());
        let Some(case) = case.filter(|case| self.stand_ins.judge.examine(&case.task).is_ok())
        else {
            return Ok(Err(Refused::Malformed));
        };
        let score = |answer: &str| -> Result<f64> {
            let judged = self
                .stand_ins
                .run(StandIn::Says(&|_| answer.into()), std::slice::from_ref(&case))?;
            Ok(judged[0].as_ref().map_or(0.0, |judgement| judgement.score))
        };
        Ok(match (score(&text_of(&idea.reference))?, score("")?) {
            (..1.0, _) => Err(Refused::ReferenceFails),
            (_, 0.0) => Ok(row),
            _ => Err(Refused::PassedByNoWork),
        })
    }
}

/// Writes up to `wanted` tasks, for the failures among the visible tasks that have these tags.
pub fn invent(project: &Project, wanted: usize, tags: &Tags) -> Result<Invented> {
    let (file, installed) = (project.task_file()?, Installed::minding_folder(project)?);
    let Equipment { worker, cases, settings } =
        project.equip(Goal::Rest, installed.team.as_deref())?;
    let tools = project.runnable_tools()?;
    let fix =
        "give `url` and `name` under [model], or use `claude`, `codex` or `pi` as the evolver";
    let writer = tools
        .writer()
        .map_err(project.blame())?
        .ok_or_else(|| project.mistake("model", "there is no model to write tasks", fix))?;
    let shells = [worker.shell.clone(), tools.setup.shell.clone()];
    project
        .observer
        .stoppable(Box::new(move || shells.iter().for_each(|shell| shell.stop().request())));
    let tasks = project.split(&cases, &worker, &installed.variant, true)?;
    let chosen = tasks
        .visible
        .iter()
        .filter(|case| tags.iter().all(|(key, value)| case.task.tags.get(key) == Some(value)));
    let rollout = |case: &Arc<Case>| Rollout {
        case: case.clone(),
        harness: installed.variant.for_task(&case.task),
        repeat: 0,
    };
    let rollouts: Vec<_> = chosen.take(TASKS_RUN).map(rollout).collect();
    if rollouts.is_empty() && !tags.is_empty() {
        return Err(Error::input(NoSuchTasks));
    }
    let (name, experience) = (writer.name(), project.experience(&tasks)?);
    project.observer.note(&format!(
        "note: {} will be run or taken from the cache, and those that fail go to {name}",
        count(rollouts.len(), "visible task")
    ));
    experience
        .notice(&name)
        .iter()
        .filter(|_| tags.is_empty())
        .for_each(|text| project.observer.note(&format!("note: {text}")));
    let marks = worker.roll_out(&rollouts, u64::MAX)?;
    let errors = marks.iter().map(|(rollout, mark)| {
        Ok(mark
            .as_ref()
            .ok_or(Error::Interrupted)?
            .error
            .as_ref()
            .map(|error| (rollout.case.task.id.clone(), error.to_string())))
    });
    let failed: Vec<_> = errors.filter_map(Result::transpose).collect::<Result<_>>()?;
    if !failed.is_empty() && failed.len() == rollouts.len() {
        return Err(Error::NoTaskRan { tasks: failed.len(), failed });
    }
    let mut failures: Vec<_> =
        rollouts.iter().filter_map(|rollout| worker.episode(rollout)).collect();
    failures.extend(if tags.is_empty() { experience.next_few()? } else { Vec::new() });
    failures.retain(|episode| episode.score < 1.0);

    let may_run = project.config.sandbox.is_some() || project.config.judge.run_code;
    let inputs = cases.all.iter().map(|case| plain_words(&text_of(&case.task.input))).collect();
    let mut inventor =
        Inventor { file: &file, stand_ins: StandIns::beside(&worker), may_run, inputs };
    let mut invented = Invented {
        file: project.config.tasks.clone(),
        model: name,
        tasks_run: rollouts.len(),
        failures: failures.len(),
        ..Invented::default()
    };
    let instructions = format!("{WRITE}{}", if may_run { WITH_FILES } else { "" });
    let each = writer.room().saturating_sub(2 * instructions.len()) / FAILURES_SHOWN / 6;
    let shown = |one: &Episode| {
        let [input, expected, output, feedback] =
            [&*text_of(&one.input), &text_of(&one.expected), &one.output, &one.feedback]
                .map(|text| clip(text, each));
        json!({"id": one.id, "input": input, "expected": expected, "output": output, "feedback": feedback})
    };
    let mut written = Vec::new();
    // One call more than would do, for those that are refused.
    for call in (0..=wanted.div_ceil(PER_CALL)).filter(|_| !failures.is_empty()) {
        let missing = wanted - invented.added;
        if missing == 0 {
            break;
        }
        let some = failures
            .iter()
            .cycle()
            .skip(call * FAILURES_SHOWN)
            .take(FAILURES_SHOWN.min(failures.len()));
        let latest = &written[written.len().saturating_sub(2 * PER_CALL)..];
        let question = json!({"count": missing.min(PER_CALL), "failures": Vec::from_iter(some.map(shown)), "written": latest});
        for idea in writer.object::<Reply>(&instructions, &question)?.tasks.iter().take(missing) {
            let idea = Idea::deserialize(idea).unwrap_or_default();
            let mut own = failures
                .iter()
                .find(|one| one.id == text_of(&idea.r#for))
                .map(|one| one.tags.clone());
            own.iter_mut().for_each(|own| own.retain(|key, _| !settings.tags.contains_key(key)));
            match inventor.vet(&idea, own)? {
                Ok(row) => {
                    file.add(&row)?;
                    invented.added += 1;
                    written.push(clip(&idea.input, 100));
                }
                Err(refused) => *invented.refused.entry(refused).or_default() += 1,
            }
        }
    }
    Ok(invented)
}

impl Report for Invented {
    fn text(&self) -> String {
        if self.failures == 0 {
            return format!(
                "The agent failed none of {}, so there is nothing to practise.",
                count(self.tasks_run, "visible task")
            );
        }
        let (added, failures) =
            (count(self.added, "practice task"), count(self.failures, "failure"));
        let mut text = format!(
            "Added {added} to {}, which {} wrote for {failures}.\n",
            self.file.display(),
            self.model
        );
        text += "Each accepts its reference and rejects an empty answer. The evolver learns from them, but they never test a change.\n";
        let refused: Vec<_> =
            self.refused.iter().map(|(why, tasks)| format!("{tasks} ({})", word(why))).collect();
        text.extend((!refused.is_empty()).then(|| format!("Not taken: {}.\n", refused.join(", "))));
        text
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
