use std::path::Path;

use node::{Goal, stats, work::Rollout};
use protocol::Manifest;
use serde_json::json;

use crate::{
    estimate::{Bill, describe_plan},
    failure::{Failure, Result},
    output::{Output, count},
    project::{Equipment, Project},
    requests::node::Installed,
    signals::on_signal,
};

/// The share of tasks whose score is taken to change by itself, to illustrate a noisy agent.
const SOME_NOISE: f64 = 0.2;

/// Find mistakes before anything is spent, and say what the budget buys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet check")]
pub struct Check {}

/// A program or script that a command names and that is not there.
fn missing_program(project: &Project, command: &str) -> Option<String> {
    let words: Vec<_> = command
        .split_whitespace()
        .take(2)
        .take_while(|word| !word.contains(['=', '$', '\'', '"', '(', '{', ';', '~', '>', '<', '|']))
        .collect();
    let found = std::process::Command::new("/bin/sh")
        .args(["-c", "command -v \"$0\"", words.first()?])
        .current_dir(&project.folder)
        .output();
    let is_script = |word: &&&str| {
        [".py", ".sh", ".js", ".mjs", ".ts", ".rb"].iter().any(|ending| word.ends_with(ending))
    };
    let script =
        words.get(1).filter(is_script).filter(|script| !project.folder.join(script).exists());
    // A wrapper's container has programs of its own.
    let absent = found.is_ok_and(|found| !found.status.success())
        && project.config.sandbox.as_ref().is_none_or(|s| s.wrapper.is_none());
    if absent { words.first() } else { script }.map(|name| name.to_string())
}

impl Check {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = Project::open(folder)?;
        let installed = Installed::minding_folder(&project)?;
        let Equipment { mut settings, worker, cases } =
            project.equip(Goal::Rest, installed.team.as_deref())?;
        let config = &project.config;
        for (key, command) in [
            ("agent.command", &config.agent.command),
            ("judge.command", &config.judge.command),
            ("evolver.command", &config.evolver.command),
        ] {
            if let Some(name) =
                command.as_ref().and_then(|command| missing_program(&project, command))
            {
                return Err(project.mistake(
                    key,
                    format!("`{name}` cannot be found"),
                    "install it or correct its name; commands run in the project folder",
                ));
            }
        }
        let shell = worker.shell.clone();
        on_signal(move || shell.stop().request())?;
        let harness = installed.variant.resolve(&settings.tags);
        let manifest = Manifest::of(&harness.harness).unwrap_or_default();
        if let Some(complaint) = manifest
            .check
            .as_ref()
            .map(|command| worker.check(command, &harness.harness))
            .transpose()?
            .flatten()
        {
            return Err(Failure::input(format!(
                "the harness fails its own check, so every proposal would too: {complaint}\n  \
                 fix: correct the harness, or `check` in harness.toml"
            )));
        }
        let tasks = project.split(&cases, &worker, &installed.variant, false)?;
        let case = tasks.all().next().ok_or_else(|| Failure::input("there are no tasks"))?.clone();
        // A repeat that was never used, so that the agent really runs.
        let rollout =
            Rollout { harness: installed.variant.for_task(&case.task), case, repeat: net::now().0 };
        let marks = worker.roll_out(std::slice::from_ref(&rollout), u64::MAX)?;
        let mark = marks[0].1.as_ref().ok_or(node::work::Fault::Stopped)?;
        if let Some(error) = &mark.error {
            return Err(Failure::running(format!(
                "task {} failed twice: {error}",
                rollout.case.task.id
            )));
        }

        settings.goal = if installed.follows_network {
            Goal::Serve { rounds: None, once: false }
        } else {
            Goal::Evolve
        };
        let plan = settings.plan(&tasks);
        let reported = if installed.follows_network { tasks.held_out.len() } else { plan.held_out };
        let (steady, noisy) = (plan.proposals(false), plan.proposals(true));
        let (smallest, smallest_if_noisy) =
            (stats::smallest_gain(reported, 0.0), stats::smallest_gain(reported, SOME_NOISE));
        let learnable =
            harness.harness.files().filter(|(path, _)| manifest.is_learnable(path)).count();
        let mut notes = cases.notes.clone();
        let absent = manifest.protected.iter().filter(|passage| {
            !harness
                .harness
                .files()
                .any(|(_, file)| file.text().is_some_and(|text| text.contains(*passage)))
        });
        notes.extend(absent.map(|passage| {
            format!("the protected passage {passage:?} is in no file, so it protects nothing")
        }));
        let is_noisy = installed.is_noisy(settings.fingerprint);
        let has_changed = installed.measured.is_some() && is_noisy.is_none();
        let warnings = [
            (
                has_changed && !installed.variant.entries.is_empty(),
                "the agent has changed, so the estimates are stale; the next run first puts the \
                 adaptations in use on trial again",
            ),
            (learnable == 0, "no file is learnable yet; see `learnable` in harness.toml"),
            (!project.has_evolver(), "there is no [evolver], so `evolve` cannot run"),
            (steady == 0, "the budget buys no proposal; raise `rollouts` under [budget]"),
            (
                steady > 0 && noisy == 0 && is_noisy != Some(false),
                "if the agent is noisy, the budget buys no trial; raise `rollouts` under [budget]",
            ),
            (
                plan.hidden < tasks.hidden.len(),
                "the budget covers only a sample of the hidden tasks; a larger one would use all",
            ),
            (smallest.is_none(), "there are too few held-out tasks to show any gain; add tasks"),
        ];
        notes.extend(warnings.iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_string()));
        let points = |gain: Option<f64>| {
            gain.map_or("none".into(), |gain| format!("{:.0} points", (gain * 100.0).ceil()))
        };
        let mut text = format!(
            "harness   {}, {learnable} learnable; version {}\n",
            count(harness.harness.files().len(), "file"),
            installed.version
        );
        text += &format!(
            "tasks     {}: {} visible, {} hidden, {} held-out\n",
            cases.all.len(),
            tasks.visible.len(),
            tasks.hidden.len(),
            tasks.held_out.len()
        );
        text += &format!(
            "agent     ran task {} in {} ms, and scored {}\n",
            rollout.case.task.id, mark.millis, mark.score
        );
        let rollouts = settings.budget.rollouts;
        let bill = Bill::new(&project, &installed, (&worker, &cases), rollouts, Some(&plan))?;
        text += &describe_plan(&plan, rollouts, installed.follows_network, is_noisy);
        text += &bill.describe();
        text += &format!(
            "gain      the smallest that {} can show: {}, or {} if one score in five changes by \
             itself\n",
            count(reported, "held-out task"),
            points(smallest),
            points(smallest_if_noisy)
        );
        text.extend(notes.iter().map(|note| format!("note      {note}\n")));
        let json = json!({
            "tasks": cases.all.len(),
            "splits": {"visible": tasks.visible.len(), "hidden": tasks.hidden.len(), "held_out": tasks.held_out.len()},
            "plan": plan,
            "cost": bill,
            "proposals": steady,
            "proposals_if_noisy": noisy,
            "smallest_gain": smallest,
            "smallest_gain_if_noisy": smallest_if_noisy,
            "notes": notes,
        });
        Ok(Output::new(json, text))
    }
}
