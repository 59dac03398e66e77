use std::path::{Path, PathBuf};

use node::{Goal, agent::prompt, work::Rollout};
use serde_json::json;

use crate::{
    failure::{Failure, Result, cannot},
    output::{Output, count},
    project::{Equipment, Project},
    requests::node::Installed,
};

/// Write the successful runs, with their cards and examples, as chat JSONL for fine-tuning
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet eval && evolvenet export-training train.jsonl")]
pub struct ExportTraining {
    #[arg(default_value = "training.jsonl")]
    file: PathBuf,
    /// Use the hidden tasks too. They cannot then judge the fine-tuned model's harness
    #[arg(long)]
    hidden: bool,
}

impl ExportTraining {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let (project, file) = (Project::open(folder)?, folder.join(self.file));
        if file.canonicalize().is_ok_and(|file| {
            project
                .folder
                .join(&project.config.tasks)
                .canonicalize()
                .is_ok_and(|tasks| tasks == file)
        }) {
            return Err(Failure::input("that is the task file; name another"));
        }
        let installed = Installed::minding_folder(&project)?;
        let Equipment { worker, cases, .. } =
            project.equip(Goal::Rest, installed.team.as_deref())?;
        let tasks = project.split(&cases, &worker, &installed.variant, true)?;

        let (mut lines, mut unrun) = (Vec::new(), 0);
        for case in tasks.visible.iter().chain(tasks.hidden.iter().filter(|_| self.hidden)) {
            let rollout = Rollout {
                case: case.clone(),
                harness: installed.variant.for_task(&case.task),
                repeat: 0,
            };
            let episode = worker.episode(&rollout);
            unrun += usize::from(episode.is_none());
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
        harness::folder::write_atomically(&file, lines.concat().as_bytes(), 0o600)
            .map_err(cannot("write", &file))?;
        let mut text = format!(
            "Wrote {} to {}. It holds task text; held-out tasks are not in it.\n",
            count(lines.len(), "chat"),
            file.display()
        );
        text.extend((unrun > 0).then(|| {
            format!(
                "{} have not run with this version; `evolvenet eval` runs them.",
                count(unrun, "task")
            )
        }));
        Ok(Output::new(
            json!({"file": file.to_string_lossy(), "examples": lines.len(), "not_run": unrun}),
            text,
        ))
    }
}
