//! `tasks drafts`, `tasks accept` and `tasks drop`.

use std::path::Path;

use protocol::text_of;
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    project::{
        Project,
        drafts::{Draft, Drafts},
    },
    text::{Report, clip, count, count_with, one_line, word},
};

#[derive(Debug, thiserror::Error)]
#[error("the ids of {1} waiting drafts start with `{0}`; `evolvenet tasks drafts` lists them")]
struct NotOneDraft(String, usize);

pub struct Waiting(Vec<Draft>);

pub fn list(project: &Project) -> Result<Waiting> {
    Ok(Waiting(Drafts::read(&project.home)?.waiting))
}

impl Report for Waiting {
    fn text(&self) -> String {
        let mut text = String::new();
        for Draft { id, causes, time, task, .. } in &self.0 {
            text += &format!(
                "{id}  {}  {}\n",
                one_line(time),
                Vec::from_iter(causes.iter().map(word)).join(", ")
            );
            let labels = [
                ("input", "request"),
                ("commit", "commit"),
                ("test", "test"),
                ("skill", "must fire"),
                ("expectations", "rubric"),
            ];
            for (value, label) in
                labels.iter().filter_map(|(key, label)| Some((task.get(*key)?, label)))
            {
                text += &format!(
                    "  {label:<10}{}\n",
                    clip(&one_line(text_of(value.get(0).unwrap_or(value))), 700)
                );
            }
            text += "\n";
        }
        text + match self.0.len() {
            0 => "No draft waits. `evolvenet tasks mine --transcripts` makes them.",
            _ => {
                "`evolvenet tasks accept ID` adds one to the task file, where you can edit it, and `evolvenet tasks drop ID` drops it. Both take --all."
            }
        }
    }

    fn json(&self) -> Value {
        json!({"drafts": self.0})
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    Accept,
    Drop,
}

pub struct Decided {
    decision: Decision,
    ids: Vec<String>,
    /// How many were accepted as practice, since a model had been shown them.
    practice: usize,
    waiting: usize,
}

/// With no ids, it decides on all that wait.
pub fn decide(project: &Project, decision: Decision, ids: &[String]) -> Result<Decided> {
    let file = (decision == Decision::Accept).then(|| project.task_file()).transpose()?;
    Drafts::change(&project.home, |Drafts { waiting, decided }| {
        for start in ids {
            let matches = waiting.iter().filter(|draft| draft.id.starts_with(start)).count();
            if matches != 1 {
                return Err(Error::input(NotOneDraft(start.clone(), matches)));
            }
        }
        let is_named = |draft: &mut Draft| {
            ids.is_empty() || ids.iter().any(|start| draft.id.starts_with(start))
        };
        let named: Vec<_> = waiting.extract_if(.., is_named).collect();
        let mut practice = 0;
        for (file, Draft { task, was_shown, .. }) in file.iter().cycle().zip(&named) {
            let mut row = task.clone();
            if let Some(repository) = row.get_mut("repo") {
                *repository = file.name_of(Path::new(&*text_of(repository))).into();
            }
            row.extend(was_shown.then(|| ("practice".into(), true.into())));
            practice += usize::from(*was_shown);
            // It is there already if an earlier run was cut off.
            if !file.rows.iter().any(|known| known["id"] == row["id"]) {
                file.add(&row)?;
            }
        }
        let ids: Vec<_> = named.into_iter().map(|draft| draft.id).collect();
        decided.extend(ids.clone());
        Ok(Decided { decision, ids, practice, waiting: waiting.len() })
    })
}

impl Report for Decided {
    fn text(&self) -> String {
        let drafts = count(self.ids.len(), "draft");
        let waiting = match self.waiting {
            0 => "No draft is left.".into(),
            left => format!(
                "{}; see `evolvenet tasks drafts`.",
                count_with(left, "more draft", ["waits", "wait"])
            ),
        };
        let mut text = match self.decision {
            Decision::Accept => {
                format!("Added {drafts} to the task file. {waiting}\n")
            }
            Decision::Drop => format!("Dropped {drafts}. {waiting}\n"),
        };
        if self.practice > 0 {
            text += &format!(
                "{} marked `practice`, for the evolver to learn from only: a model has seen that text, \
                 so it cannot test a change.\n",
                count_with(self.practice, "task", ["is", "are"])
            );
        }
        text
    }

    fn json(&self) -> Value {
        let key = if self.decision == Decision::Accept { "accepted" } else { "dropped" };
        json!({key: self.ids, "practice": self.practice, "waiting": self.waiting})
    }
}
