//! A simulation's results as files, and as a page.

use std::{fs, path::Path};

use serde_json::{Value, json};
use sim::TeamScore;

use super::report::{Results, Series};
use crate::{
    failure::{Failure, Result, cannot},
    page,
    requests::catalogue::Catalogue,
};

const RESULTS: &str = "results.json";
const HARNESSES: &str = "harness";

impl Results {
    /// Adaptations are shown for the first seed of the last strategy, which is the product if it ran.
    pub fn page(&self) -> Value {
        let Some((chosen, first)) = self
            .series
            .iter()
            .max_by_key(|series| series.strategy)
            .and_then(|series| Some((series, series.first.as_ref()?)))
        else {
            return Value::Null;
        };
        let mut estimates = crate::requests::estimates::Measurements::default();
        estimates.add_rounds(first.estimates.iter().map(|round| &**round), 0);
        let view = Catalogue {
            version: protocol::Version::first(first.base.digest()).into(),
            base: first.base.clone(),
            entries: first.entries.clone(),
            others: Vec::new(),
            tags: Default::default(),
            records: Vec::new(),
            summaries: first.summaries.clone(),
            numbered: Box::new(|_| None),
            runs: None,
            estimates,
            replica: None,
        };
        let line = |name: &str, series: &Series, of: &dyn Fn(&sim::Round) -> f64| {
            page::series(name, series.rounds().map(|at| (at as u64, series.mean(at, of))))
        };
        let strategies = self
            .series
            .iter()
            .rev()
            .map(|series| line(&series.strategy.to_string(), series, &|round| round.held_out));
        let teams =
            chosen.teams().map(|(team, _)| line(team, chosen, &|round| round.teams[team].held_out));
        let members = chosen.teams().map(|(team, scored)| {
            json!([team, scored.tasks, format!("{:.3}", scored.held_out), scored.rollouts])
        });
        let spending = self.series.iter().map(|series| {
            json!([
                series.strategy,
                format!("{:.3}", series.at_end(|round| round.held_out)),
                series.at_end(|round| round.rollouts as f64).round()
            ])
        });

        let mut page = page::common(&view, &Value::Null);
        (page["title"], page["goal"], page["releases"]) = (
            format!("Scenario, seed {}", self.seeds[0]).into(),
            self.about.as_str().into(),
            json!([]),
        );
        page["charts"] = json!([
            {"title": "Held-out score, by strategy", "x": "round", "series": Vec::from_iter(strategies)},
            {"title": format!("Held-out score with {}, by team", chosen.strategy), "x": "round", "series": Vec::from_iter(teams)},
        ]);
        page["tables"] = json!([
            {"title": "Members", "head": ["Team", "Held-out tasks", "Score", "Rollouts"], "rows": Vec::from_iter(members)},
            {"title": "Spending", "head": ["Strategy", "Score", "Rollouts"], "rows": Vec::from_iter(spending)},
        ]);
        page
    }

    pub fn write(&self, folder: &Path, results: &Value) -> Result<()> {
        let save = |name: &str, bytes: &[u8]| {
            fs::write(folder.join(name), bytes).map_err(cannot("write", &folder.join(name)))
        };
        save(RESULTS, format!("{results:#}\n").as_bytes())?;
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
            sim::plot::scores(&self.series.iter().map(line).collect::<Vec<_>>())
                .map_err(Failure::running)?
                .as_bytes(),
        )
    }
}

/// Makes the output folder before anything is run. Only an earlier run's harnesses are replaced.
pub fn prepare(folder: &Path) -> Result<()> {
    let is_ours =
        fs::read_to_string(folder.join(RESULTS)).is_ok_and(|text| text.contains("\"strategies\""));
    if folder.join(HARNESSES).exists() && !is_ours {
        return Err(Failure::input(format!(
            "{} has a `{HARNESSES}` that no simulation wrote; give --out another folder",
            folder.display()
        )));
    }
    fs::create_dir_all(folder).map_err(|error| {
        Failure::input(format!(
            "cannot make {}: {error}; give --out another folder",
            folder.display()
        ))
    })
}
