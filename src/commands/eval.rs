use std::{collections::BTreeMap, path::Path};

use node::{
    Goal, stats,
    work::{Mark, Rollout},
};
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    output::{Output, count, progress, some_of, table},
    project::{Equipment, Project},
    requests::node::Installed,
    signals::on_signal,
};

/// A tag with more values than this names tasks, and not slices of them.
const MAX_SLICES: usize = 20;
const ERRORS_SHOWN: usize = 5;

/// Score the current version on all tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet eval --repeats 3")]
pub struct Eval {
    /// Run each task this often, which shows the agent's noise
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=100))]
    repeats: u64,
    /// Discard all cached results, here and for later commands; use it when the agent has changed
    #[arg(long)]
    fresh: bool,
    /// Score the files that `deploy --host` writes, in which the model applies the scopes
    #[arg(long)]
    host: Option<harness::hosts::Host>,
    /// Estimate the money and the hours, and run nothing
    #[arg(long)]
    dry_run: bool,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

impl Eval {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = Project::open(folder)?;
        if self.dry_run {
            return crate::estimate::dry_run(&project, Some(self.repeats));
        }
        let mut installed = Installed::minding_folder(&project)?;
        if let Some(host) = self.host {
            let deployed = super::deploy::for_host(
                &installed.variant,
                &project.tags(installed.team.as_deref()),
                host,
            );
            installed.variant =
                node::Variant::new(deployed.files.into(), Vec::new(), Default::default());
        }
        let Equipment { mut worker, cases, .. } =
            project.equip(Goal::Rest, installed.team.as_deref())?;
        cases.tell();
        let (shell, bar) =
            (worker.shell.clone(), progress(cases.all.len() as u64 * self.repeats, "rollouts"));
        on_signal(move || shell.stop().request())?;
        let shown = bar.clone();
        worker.on_rollout = Box::new(move || shown.inc(1));
        // Shuffled, so that a bad stretch at the top of the file is not taken for an outage.
        let mut order: Vec<_> = (0..cases.all.len()).collect();
        order.sort_by_key(|&at| cases.all[at].key);
        if self.fresh {
            let state = project.home.make()?;
            worker.log.start_afresh(state).map_err(crate::failure::cannot("write", state))?;
        }
        let mut marks: Vec<Vec<Mark>> = vec![Vec::new(); order.len()];
        for repeat in 0..self.repeats {
            let rollout = |&at: &usize| Rollout {
                case: cases.all[at].clone(),
                harness: installed.variant.for_task(&cases.all[at].task),
                repeat,
            };
            for (&at, (_, mark)) in order
                .iter()
                .zip(worker.roll_out(&order.iter().map(rollout).collect::<Vec<_>>(), u64::MAX)?)
            {
                marks[at].push(
                    mark.ok_or_else(|| {
                        Failure::running("interrupted; finished rollouts are kept")
                    })?,
                );
            }
            if marks.iter().flatten().all(|mark| mark.error.is_some()) {
                break;
            }
        }
        bar.finish_and_clear();

        let sound = |at: usize| marks[at].iter().filter(|mark| mark.error.is_none());
        let score = |at: usize| mean(sound(at).map(|mark| mark.score));
        let error = |at: usize| marks[at].iter().find_map(|mark| mark.error.as_deref());
        let (all, id) = (0..marks.len(), |at: usize| cases.all[at].task.id.as_str());
        let failed: Vec<_> = order.iter().filter_map(|&at| Some((id(at), error(at)?))).collect();
        let failures: Vec<_> =
            failed.iter().map(|(id, error)| json!({"id": id, "error": error})).collect();
        let Some(overall) = mean(all.clone().filter_map(score)) else {
            let (id, error) = failed[0];
            let detail = json!({"tasks": marks.len(), "errors": failed.len(), "failed": failures});
            return Err(
                Failure::running(format!("no task could be run; task {id}: {error}")).with(detail)
            );
        };
        let scored = all.clone().filter_map(score).count();
        let stats::Interval { low, high, .. } = stats::proportion(overall, scored);
        let wrong: Vec<_> =
            all.clone().filter(|&at| score(at).is_some_and(|score| score < 1.0)).map(id).collect();
        let varies = |at: usize| {
            f64::from(
                sound(at).any(|mark| Some(mark.score) != sound(at).next().map(|first| first.score)),
            )
        };
        let noise = mean(all.clone().filter(|&at| sound(at).count() > 1).map(varies));
        let mut slices: BTreeMap<&str, BTreeMap<&str, Vec<f64>>> = BTreeMap::new();
        for at in all.clone() {
            for (key, value) in &cases.all[at].task.tags {
                slices.entry(key).or_default().entry(value).or_default().extend(score(at));
            }
        }
        slices.retain(|_, values| (2..=MAX_SLICES).contains(&values.len()));
        let slices = slices.iter().flat_map(|(key, values)| {
            values.iter().map(move |(value, scores)| (format!("{key}={value}"), scores))
        });
        let slices: Vec<_> = slices
            .filter_map(|(name, scores)| Some((name, mean(scores.iter().copied())?, scores.len())))
            .collect();

        let mut text = format!(
            "Version {} scores {overall:.3} on {} (95%: {low:.3} to {high:.3}).\n",
            installed.version,
            count(scored, "task")
        );
        text += "That is all of them, also those that it has learnt from; `evolve` reports on \
                 held-out tasks.\n";
        let rollouts = worker.log.meter();
        let cached = all.clone().flat_map(sound).count().saturating_sub(rollouts as usize);
        if cached > 0 {
            text += &format!(
                "{} came from the cache; `eval --fresh` runs the agent again.\n",
                if rollouts == 0 { "Every result".into() } else { count(cached, "result") }
            );
        }
        text.extend(noise.map(|noise| {
            format!("The score of {:.0}% of the tasks changed between repeats.\n", noise * 100.0)
        }));
        if !slices.is_empty() {
            let rows = slices.iter().map(|(name, score, tasks)| {
                vec![name.clone(), format!("{score:.3}"), tasks.to_string()]
            });
            text += &format!("\n{}", table(&["tag", "score", "tasks"], rows, 1));
        }
        if !wrong.is_empty() {
            text += &format!("\nWrong: {}\n", some_of(&wrong, 8));
        }
        if !failed.is_empty() {
            text += &format!(
                "\n{} failed, and count neither as right nor as wrong:\n",
                count(failed.len(), "task")
            );
            text.extend(
                failed.iter().take(ERRORS_SHOWN).map(|(id, error)| format!("  {id}: {error}\n")),
            );
        }
        let json = json!({
            "tasks": marks.len(),
            "score": overall,
            "errors": failed.len(),
            "low": low,
            "high": high,
            "version": installed.version,
            "hash": installed.hash,
            "rollouts": rollouts,
            "cached": cached,
            "tokens": all.flat_map(sound).map(|mark| mark.tokens).fold(0, u64::saturating_add),
            "noise": noise,
            "slices": slices.iter().map(|(name, score, tasks)| json!({"tag": name, "score": score, "tasks": tasks})).collect::<Vec<_>>(),
            "wrong": wrong,
            "failed": failures,
        });
        Ok(Output::new(json, text))
    }
}
