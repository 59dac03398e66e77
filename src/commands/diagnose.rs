use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use node::{
    Goal, Variant, Worker,
    model::Endpoint,
    tasks::Case,
    work::{Fault, Rollout},
};
use protocol::{File, Harness, Tags, apply};
use serde_json::{Value, json};

use crate::{
    failure::{Failure, Result},
    output::{Output, count, table},
    project::Project,
    requests::node::Installed,
};

/// Tell what a harness allows from how well this model uses it, and how much mere order matters
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet diagnose --stronger llama3.3:70b --harness ../other-harness"
)]
pub struct Diagnose {
    /// The name of a stronger model [default: the one under [evolver.model]]
    #[arg(long, value_name = "NAME")]
    stronger: Option<String>,
    /// Its server, if that is not the working model's
    #[arg(long, value_name = "URL", requires = "stronger")]
    url: Option<String>,
    /// Score this harness too; may be repeated
    #[arg(long, value_name = "DIR")]
    harness: Vec<PathBuf>,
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
            .filter(|text| is_prose && !text.starts_with("---") && !text.contains("```"))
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
        Some(error) => Err(Failure::running(format!("most rollouts failed: {error}"))),
        None => Ok(sound.iter().map(|mark| mark.score).sum::<f64>() / sound.len().max(1) as f64),
    }
}

impl Diagnose {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let mut project = Project::open(folder)?;
        let installed = Installed::minding_folder(&project)?;
        let working = project.equip(Goal::Rest, installed.team.as_deref())?;
        let named = self.stronger.map(|name| Endpoint {
            name: Some(name),
            url: self.url,
            ..Endpoint::default()
        });
        let has_model = project.paid_tools()?.0.is_some();
        if named.is_some() && !has_model {
            return Err(project.mistake(
                "agent",
                "this agent's model cannot be chosen",
                "leave out --stronger, or use the kind llm, claude or codex",
            ));
        }
        let mut stronger = None;
        if let Some(endpoint) = named.or(project.config.evolver.model.clone()).filter(|_| has_model)
        {
            project.config.model = endpoint.over(&project.config.model);
            // Only the agent changes: a judging model stays the one that it was.
            stronger = Some(Worker {
                judge: working.worker.judge.clone(),
                ..project.equip(Goal::Rest, installed.team.as_deref())?.worker
            });
        }

        let plain = |harness: Arc<Harness>| Variant::new(harness, Vec::new(), Arc::default());
        let mut harnesses = Vec::from_iter(
            (!installed.variant.entries.is_empty())
                .then(|| ("base".to_owned(), plain(installed.variant.base.clone()))),
        );
        for other in &self.harness {
            harnesses.push((
                other.display().to_string(),
                plain(Arc::new(harness::folder::read_base(&super::beside(folder, other))?)),
            ));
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

        let (mut rows, mut all) = (Vec::new(), Vec::new());
        for (name, variant) in &harnesses {
            let files = |tags: &Tags| variant.resolve(tags).harness.clone();
            let own = score(&working.worker, &cases, files)?;
            let ceiling =
                stronger.as_ref().map(|worker| score(worker, &cases, files)).transpose()?;
            let fields = score(&working.worker, &reordered, files)?;
            let blocks = score(&working.worker, &cases, |tags| blocks_reversed(&files(tags)))?;
            let mismatch = ceiling.map(|ceiling| ceiling - own);
            let cells = [Some(own), ceiling, mismatch, Some(fields), Some(blocks)]
                .map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.3}")));
            rows.push([name.clone()].into_iter().chain(cells).collect());
            all.push(json!({"harness": name, "score": own, "ceiling": ceiling, "mismatch": mismatch, "fields_reordered": fields, "blocks_reordered": blocks}));
        }
        let advice = match stronger {
            Some(_) => {
                "The ceiling is the stronger model's score: a low one blames the harness or the tasks.\nThe mismatch is what the working model leaves unused."
            }
            None => "There is no stronger model, and so no ceiling; name one with --stronger.",
        };
        let text = format!(
            "{}\nOn {}, none of them held out.\n{advice}\nA score that falls when only the order changes shows a brittle harness.",
            table(
                &[
                    "harness",
                    "score",
                    "ceiling",
                    "mismatch",
                    "fields reordered",
                    "blocks reordered"
                ],
                rows,
                1
            ),
            count(cases.len(), "task")
        );
        Ok(Output::new(json!({"tasks": cases.len(), "harnesses": all}), text))
    }
}
