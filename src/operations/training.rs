//! `export-training`: successful runs as chats, for fine-tuning.

use std::path::{Path, PathBuf};

use node::{Goal, agent::prompt, work::Rollout};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result, cannot},
    project::{Equipment, Project},
    requests::Installed,
    text::{Report, count, count_with},
};

#[derive(Debug, thiserror::Error)]
#[error("that is the task file, which would be overwritten; name another file")]
struct IsTaskFile;

pub struct Training {
    file: PathBuf,
    examples: usize,
    not_run: usize,
}

pub fn export_training(project: &Project, file: &Path, with_hidden: bool) -> Result<Training> {
    if file.canonicalize().is_ok_and(|file| {
        project.folder.join(&project.config.tasks).canonicalize().is_ok_and(|tasks| tasks == file)
    }) {
        return Err(Error::input(IsTaskFile));
    }
    let installed = Installed::minding_folder(project)?;
    let Equipment { worker, cases, .. } = project.equip(Goal::Rest, installed.team.as_deref())?;
    let tasks = project.split(&cases, &worker, &installed.variant, true)?;

    let (mut lines, mut not_run) = (Vec::new(), 0);
    for case in tasks.visible.iter().chain(tasks.hidden.iter().filter(|_| with_hidden)) {
        let rollout = Rollout {
            case: case.clone(),
            harness: installed.variant.for_task(&case.task),
            repeat: 0,
        };
        let episode = worker.episode(&rollout);
        not_run += usize::from(episode.is_none());
        if let Some(episode) = episode.filter(|episode| episode.score >= 1.0) {
            let chat = prompt(&rollout.harness.harness, &episode.input, &[], usize::MAX)?;
            let turns = [("system".into(), chat.system)]
                .into_iter()
                .chain(chat.turns)
                .chain([("assistant".into(), episode.output)]);
            let messages: Vec<_> = turns
                .filter(|(_, text)| !text.is_empty())
                .map(|(role, text)| json!({"role": role, "content": text}))
                .collect();
            lines.push(format!("{}\n", json!({"messages": messages})));
        }
    }
    harness::folder::write_atomically(file, lines.concat().as_bytes(), 0o600)
        .map_err(cannot("write", file))?;
    Ok(Training { file: file.into(), examples: lines.len(), not_run })
}

impl Report for Training {
    fn text(&self) -> String {
        let (chats, file) = (count(self.examples, "chat"), self.file.display());
        let mut text =
            format!("Wrote {chats} to {file}. It holds task text; held-out tasks are not in it.\n");
        if self.not_run > 0 {
            text += &format!(
                "{} not run with this version; run `evolvenet eval`, and export again.",
                count_with(self.not_run, "task", ["has", "have"])
            );
        }
        text
    }

    fn json(&self) -> Value {
        json!({"file": self.file.to_string_lossy(), "examples": self.examples, "not_run": self.not_run})
    }
}
