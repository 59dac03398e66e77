//! A simulation's results as files, and as a page.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;
use sim::TeamScore;

use super::report::{Results, Series};
use crate::{
    error::{Error, Result, cannot},
    text::Report,
    views::{
        Catalogue,
        page::{self, Chart, Page, Question, Table},
    },
};

const RESULTS: &str = "results.json";
const HARNESSES: &str = "harness";

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("{} has a `{HARNESSES}` that no simulation wrote; give --out another folder", .0.display())]
    Foreign(PathBuf),
    #[error("cannot make {folder}: {1}; give --out another folder", folder = .0.display())]
    CannotMake(PathBuf, std::io::Error),
}

impl Results {
    /// Adaptations are shown for the first seed of the last strategy, which is the product if it ran.
    pub fn page(&self) -> Page {
        let last = self.series.iter().max_by_key(|series| series.strategy);
        let (chosen, first) = last
            .and_then(|series| Some((series, series.first.as_ref()?)))
            .expect("a scenario has a strategy, and every strategy a seed");
        let line = |name: &str, series: &Series, of: &dyn Fn(&sim::Round) -> f64| {
            page::Series::new(name, series.rounds().map(|at| (at as u64, series.mean(at, of))))
        };
        let strategies = self
            .series
            .iter()
            .rev()
            .map(|series| line(&series.strategy.to_string(), series, &|round| round.held_out));
        let teams =
            chosen.teams().map(|(team, _)| line(team, chosen, &|round| round.teams[team].held_out));
        let members = chosen.teams().map(|(team, scored)| {
            [
                json!(team),
                json!(scored.tasks),
                json!(format!("{:.3}", scored.held_out)),
                json!(scored.rollouts),
            ]
        });
        let spending = self.series.iter().map(|series| {
            let score = format!("{:.3}", series.at_end(|round| round.held_out));
            [
                json!(series.strategy),
                json!(series.strategy.meaning()),
                json!(score),
                json!(series.at_end(|round| round.rollouts as f64).round()),
            ]
        });
        let mut page = Page::new(
            format!("Scenario, seed {}", self.seeds[0]),
            &Catalogue::of_simulation(first),
        );
        page.goal.clone_from(&self.about);
        page.charts = vec![
            Chart::new("Held-out score, by strategy", "round", strategies),
            Chart::new(
                &format!("Held-out score with {}, by team", chosen.strategy),
                "round",
                teams,
            ),
        ];
        page.tables = vec![
            Table::new(
                "Strategies",
                ["Strategy", "What it does", "Held-out score", "Rollouts"],
                spending,
            ),
            Table::new("Members", ["Team", "Held-out tasks", "Score", "Rollouts"], members)
                .answering(Question::Cost),
        ];
        page
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let save = |name: &str, bytes: &[u8]| {
            fs::write(folder.join(name), bytes).map_err(cannot("write", &folder.join(name)))
        };
        save(RESULTS, format!("{:#}\n", self.json()).as_bytes())?;
        let mut figures = String::from("strategy,seed,round,team,held_out,tasks,rollouts,bytes\n");
        let mut decisions = String::new();
        let harnesses = folder.join(HARNESSES);
        if harnesses.exists() {
            fs::remove_dir_all(&harnesses).map_err(cannot("replace", &harnesses))?;
        }
        for Series { strategy, first, seeds, .. } in &self.series {
            for (seed, round) in self
                .seeds
                .iter()
                .zip(seeds)
                .flat_map(|(seed, rounds)| rounds.iter().map(move |round| (seed, round)))
            {
                for (team, TeamScore { held_out, tasks, rollouts, bytes, .. }) in &round.teams {
                    figures += &format!(
                        "{strategy},{seed},{},{team},{held_out:.4},{tasks},{rollouts},{bytes}\n",
                        round.round
                    );
                }
            }
            for summary in first.iter().flat_map(|outcome| &outcome.summaries) {
                for outcome in &summary.outcomes {
                    let mut line = json!(outcome);
                    (line["strategy"], line["round"], line["reasons"]) =
                        (json!(strategy), json!(summary.round), json!(summary.reason(outcome)));
                    decisions += &format!("{line}\n");
                }
            }
            for (team, files) in first.iter().flat_map(|outcome| &outcome.harnesses) {
                let target = harnesses.join(strategy.to_string()).join(team);
                harness::folder::write(files, &target).map_err(cannot("write", &target))?;
            }
        }
        save("report.html", page::html(Some(&self.page())).as_bytes())?;
        save("rounds.csv", figures.as_bytes())?;
        save("decisions.jsonl", decisions.as_bytes())?;
        let line = |series: &Series| {
            (
                series.strategy.to_string(),
                series.rounds().map(|at| series.mean(at, |round| round.held_out)).collect(),
            )
        };
        save(
            "scores.svg",
            sim::plot::svg(&self.series.iter().map(line).collect::<Vec<_>>())
                .map_err(Error::failed)?
                .as_bytes(),
        )
    }
}

/// Makes the output folder before anything is run. Only an earlier run's harnesses are replaced.
pub fn prepare(folder: &Path) -> Result<()> {
    let is_ours =
        fs::read_to_string(folder.join(RESULTS)).is_ok_and(|text| text.contains("\"strategies\""));
    if folder.join(HARNESSES).exists() && !is_ours {
        return Err(Error::input(Unusable::Foreign(folder.into())));
    }
    fs::create_dir_all(folder)
        .map_err(|error| Error::input(Unusable::CannotMake(folder.into(), error)))
}
