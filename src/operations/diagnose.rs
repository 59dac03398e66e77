//! `diagnose`: what a harness allows, against how well this model uses it.

use std::{path::PathBuf, sync::Arc};

use node::{Fault, Goal, Variant, Worker, model::Endpoint, tasks::Case, work::Rollout};
use protocol::{File, FrontMatter, Harness, Tags, apply};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    project::Project,
    requests::Installed,
    text::{Report, count, table},
};

#[derive(Debug, thiserror::Error)]
#[error("most rollouts failed: {0}")]
struct MostFailed(String);

#[derive(Serialize)]
pub struct Diagnosis {
    tasks: usize,
    harnesses: Vec<Scores>,
}

#[derive(Serialize)]
struct Scores {
    harness: String,
    score: f64,
    /// The stronger model's score, and how far that is above the working model's.
    ceiling: Option<f64>,
    mismatch: Option<f64>,
    fields_reordered: f64,
    blocks_reordered: f64,
}

/// The same data, with the fields of every object in the opposite order.
fn fields_reversed(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().rev().map(|(key, value)| (key.clone(), fields_reversed(value))).collect()
        }
        Value::Array(items) => items.iter().map(fields_reversed).collect(),
        // Lines of the form `name: value` are fields too.
        Value::String(text)
            if text
                .lines()
                .all(|line| line.split_once(": ").is_some_and(|(name, _)| name.len() <= 30)) =>
        {
            text.lines().rev().collect::<Vec<_>>().join("\n").into()
        }
        other => other.clone(),
    }
}

/// The same instructions, with their paragraphs in the opposite order. A file with front matter or
/// code stays as it is, and so do examples and cards.
fn blocks_reversed(harness: &Harness) -> Harness {
    let reversed = |(path, file): (&protocol::HarnessPath, &File)| {
        let is_prose = ["md", "txt"].contains(&path.extension().as_str())
            && !["examples/", "cards/"].iter().any(|folder| path.as_str().starts_with(folder));
        let text = file
            .text()
            .filter(|text| is_prose && FrontMatter::of(text).is_none() && !text.contains("```"))
            .map(|text| text.replace("\r\n", "\n"));
        let blocks =
            text.map(|text| text.trim_end().rsplit("\n\n").collect::<Vec<_>>().join("\n\n") + "\n");
        (path.clone(), blocks.map_or(file.clone(), File::from_text))
    };
    harness.files().map(reversed).collect()
}

fn score(worker: &Worker, cases: &[Arc<Case>], harness: impl Fn(&Tags) -> Harness) -> Result<f64> {
    let rollout = |case: &Arc<Case>| Rollout {
        case: case.clone(),
        harness: Arc::new(apply(&harness(&case.task.tags), [])),
        repeat: 0,
    };
    let marks = worker.roll_out(&Vec::from_iter(cases.iter().map(rollout)), u64::MAX)?;
    let marks: Vec<_> =
        marks.into_iter().map(|(_, mark)| mark.ok_or(Fault::Stopped)).collect::<Result<_, _>>()?;
    let (sound, failed): (Vec<_>, Vec<_>) = marks.iter().partition(|mark| mark.error.is_none());
    match failed.first().and_then(|mark| mark.error.as_ref()).filter(|_| failed.len() > sound.len())
    {
        Some(error) => Err(Error::failed(MostFailed(error.to_string()))),
        None => Ok(sound.iter().map(|mark| mark.score).sum::<f64>() / sound.len().max(1) as f64),
    }
}

/// `named` is the stronger model, and `others` are more harnesses, each with its name and folder.
pub fn diagnose(
    mut project: Project,
    named: Option<Endpoint>,
    others: Vec<(String, PathBuf)>,
) -> Result<Diagnosis> {
    let installed = Installed::minding_folder(&project)?;
    let working = project.equip(Goal::Rest, installed.team.as_deref())?;
    let shell = working.worker.shell.clone();
    project.observer.stoppable(Box::new(move || shell.stop().request()));
    let has_model = project.tools().agent_payee().map_err(project.blame())?.is_some();
    if named.is_some() && !has_model {
        return Err(project.mistake(
            "agent",
            "this agent's model cannot be chosen",
            "leave out --stronger, or use the kind llm, claude, codex or pi",
        ));
    }
    let mut stronger = None;
    if let Some(endpoint) = named.or(project.config.evolver.model.clone()).filter(|_| has_model) {
        project.config.model = endpoint.over(&project.config.model);
        // Only the agent changes: a judging model stays the one that it was.
        stronger = Some(Worker {
            judge: working.worker.judge.clone(),
            ..project.equip(Goal::Rest, installed.team.as_deref())?.worker
        });
    }

    let plain = |harness: Arc<Harness>| Arc::new(Variant::new(harness, Vec::new(), Arc::default()));
    let mut harnesses = Vec::from_iter(
        (!installed.variant.entries.is_empty())
            .then(|| ("base".to_owned(), plain(installed.variant.base.clone()))),
    );
    for (name, folder) in others {
        harnesses.push((name, plain(Arc::new(harness::folder::read_base(&folder)?))));
    }
    // Held-out tasks stay out of it, since a person will choose by these scores.
    let tasks = project.split(&working.cases, &working.worker, &installed.variant, true)?;
    harnesses.push((format!("version {}", installed.version), installed.variant));
    let affordable = (working.settings.budget.rollouts as usize / (4 * harnesses.len())).max(1);
    let cases: Vec<_> =
        tasks.visible.iter().chain(&tasks.hidden).take(affordable).cloned().collect();
    let reordered = |case: &Arc<Case>| {
        Case::new(
            protocol::Task { input: fields_reversed(&case.task.input), ..case.task.clone() },
            &Tags::new(),
        )
    };
    let reordered: Vec<_> = cases.iter().map(reordered).collect();

    let mut all = Vec::new();
    for (harness, variant) in harnesses {
        let files = |tags: &Tags| variant.resolve(tags).harness.clone();
        let own = score(&working.worker, &cases, files)?;
        let ceiling = stronger.as_ref().map(|worker| score(worker, &cases, files)).transpose()?;
        all.push(Scores {
            harness,
            score: own,
            ceiling,
            mismatch: ceiling.map(|ceiling| ceiling - own),
            fields_reordered: score(&working.worker, &reordered, files)?,
            blocks_reordered: score(&working.worker, &cases, |tags| blocks_reversed(&files(tags)))?,
        });
    }
    Ok(Diagnosis { tasks: cases.len(), harnesses: all })
}

impl Report for Diagnosis {
    fn text(&self) -> String {
        let row = |one: &Scores| {
            let figures = [
                Some(one.score),
                one.ceiling,
                one.mismatch,
                Some(one.fields_reordered),
                Some(one.blocks_reordered),
            ];
            let cells =
                figures.map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.3}")));
            [one.harness.clone()].into_iter().chain(cells).collect()
        };
        let advice = if self.harnesses.iter().any(|one| one.ceiling.is_some()) {
            "The ceiling is the stronger model's score; if it is low, the harness or the tasks are at \
             fault.\nThe mismatch is how far your model's score is below it."
        } else {
            "There is no stronger model, and so no ceiling; name one with --stronger."
        };
        let header =
            ["harness", "score", "ceiling", "mismatch", "fields reordered", "blocks reordered"];
        format!(
            "{}\nEach score is on {}, none of them held out.\n{advice}\nThe last two columns reverse \
             the order of each task's fields, and of the harness's paragraphs.\nIf that lowers the \
             score, the harness is brittle.",
            table(&header, self.harnesses.iter().map(row), 1),
            count(self.tasks, "task")
        )
    }

    fn json(&self) -> Value {
        json!(self)
    }
}
