//! A workload with a known truth, for agents that are noisy and too costly to run often.
//!
//! An agent is right by chance. Each task has an ease, and each line of the harness adds to it or
//! takes from it, on the logit scale. Every number is drawn from the seed, so the true score of any
//! harness is known. `bench/worlds.py` has the same worlds in Python, for other optimisers.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use node::{
    Agent, Evolver,
    agent::{Answer, Request},
    evolver::{Brief, Proposal},
    judge::{Matcher, Matching},
    tasks::{Case, Tasks},
    work::Fault,
};
use protocol::{Digest, Edit, File, Harness, HarnessPath, Kind, Task, text_of};

use super::{
    Team, Workload,
    tools::{Pair, Tools},
};
use crate::scenario::{
    Scenario,
    worlds::{Costly, Edits},
};

const RULES: &str = "AGENTS.md";
const FUTURE_TASKS: usize = 1000;
/// The share of tasks that fall into each pitfall of the lifelike world.
const PITFALLS: [f64; 6] = [0.35, 0.22, 0.15, 0.12, 0.09, 0.07];

impl Costly {
    /// A number from 0 to 1 that is always the same for these words.
    fn draw(&self, words: &[&str]) -> f64 {
        let digest = Digest::of(format!("{}|{}", self.seed, words.join("|")).as_bytes());
        let number = digest.0[..6].iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
        (number as f64 + 0.5) / (1u64 << 48) as f64
    }

    fn pitfall(&self, words: &[&str]) -> usize {
        let mut lot = self.draw(words);
        PITFALLS.iter().position(|share| (lot -= share, lot < 0.0).1).unwrap_or(0)
    }

    fn blind_effect(&self, rule: &str, task: &str) -> f64 {
        let lot = self.draw(&["sign", rule]);
        let sign = match self.edits {
            Edits::Placebo => 0.0,
            Edits::Private if rule.split('/').next() != task.split(' ').next() => 0.0,
            Edits::Shuffling => (self.draw(&["sign", rule, task]) - 0.5).signum(),
            _ => f64::from(lot < 0.2) - f64::from((0.2..0.4).contains(&lot)),
        };
        if sign != 0.0 && self.draw(&["reach", rule, task]) < 0.4 { 1.6 * sign } else { 0.0 }
    }

    /// `advice` is the text for each pitfall that has any.
    fn lifelike_effect(&self, advice: &[(usize, &str)], task: &str) -> f64 {
        let (pitfall, team) =
            (self.pitfall(&["pitfall", task]), task.split(' ').next().unwrap_or(""));
        let of_advice = |&(about, text): &(usize, &str)| {
            let quality = self.draw(&["quality", text]);
            let cures = about == pitfall && quality < 0.4;
            let overreaches = quality > 0.8 && self.draw(&["reach", text, task]) < 0.4;
            let suits_team =
                self.draw(&["suits", text, team]) > 0.05 || text.starts_with(&format!("{team}/"));
            let clashes = |(other, with): &&(usize, &str)| {
                about == pitfall
                    && *other != about
                    && self.draw(&["clash", text.min(with), text.max(with)]) < 0.1
            };
            2.5 * f64::from(cures)
                - 1.2 * f64::from(overreaches)
                - f64::from(!suits_team)
                - advice.iter().filter(clashes).count() as f64
                - 0.03
        };
        advice.iter().map(of_advice).sum::<f64>() - 0.2
    }

    fn chance(&self, harness: &Harness, task: &str) -> f64 {
        let lines = harness.text(RULES).unwrap_or_default().lines();
        let effect = if self.edits == Edits::Lifelike {
            let advice = lines.filter_map(|line| line.strip_prefix("- pitfall ")?.split_once(": "));
            let advice = advice.filter(|(_, text)| *text != "none");
            self.lifelike_effect(
                &Vec::from_iter(advice.filter_map(|(n, text)| Some((n.parse().ok()?, text)))),
                task,
            )
        } else {
            lines
                .filter_map(|line| line.strip_prefix("- rule "))
                .map(|rule| self.blind_effect(rule, task))
                .sum()
        };
        let normal = (-2.0 * self.draw(&["a", task]).ln()).sqrt()
            * (std::f64::consts::TAU * self.draw(&["b", task])).cos();
        1.0 / (1.0 + (0.4 - 1.2 * normal - effect).exp())
    }

    /// The chance of a right answer on each of the tasks that a team has yet to meet.
    pub fn truth(&self, team: &str, harness: &Harness) -> Vec<f64> {
        (0..FUTURE_TASKS).map(|at| self.chance(harness, &format!("{team} future {at}"))).collect()
    }

    /// A new evolver for a team. Like a model, it saves nothing and never says the same twice.
    pub(super) fn evolver(self, team: &str) -> Arc<dyn Evolver> {
        Arc::new(Proposer { world: self, team: team.to_owned(), calls: AtomicU64::new(0) })
    }
}

impl Agent for Costly {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"costly")
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (task, run) = (text_of(request.input), request.seed.to_string());
        let is_right = self.draw(&["luck", &run]) < self.chance(&request.harness.harness, &task);
        // A trace points to the real pitfall seven times in ten.
        let is_telling = self.draw(&["telling", &run]) < 0.7;
        let trace = self.pitfall(&["pitfall", if is_telling { &task } else { &run }]).to_string();
        Ok(Answer { output: is_right.to_string(), trace, ..Answer::default() })
    }
}

struct Proposer {
    world: Costly,
    team: String,
    calls: AtomicU64,
}

impl Evolver for Proposer {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let name = format!("{}/{}", self.team, self.calls.fetch_add(1, Relaxed));
        let path = HarnessPath::new(RULES).map_err(|error| Fault::Fatal(error.to_string()))?;
        let edit = if self.world.edits == Edits::Lifelike {
            let pick = (self.world.draw(&["pick", &name]) * brief.failures.len() as f64) as usize;
            let start =
                format!("- pitfall {}: ", brief.failures.get(pick).map_or("0", |miss| &miss.trace));
            let old = brief
                .harness
                .text(RULES)
                .unwrap_or_default()
                .lines()
                .find(|line| line.starts_with(&start));
            Edit::Replace {
                path,
                old: format!("{}\n", old.unwrap_or(&start)),
                new: format!("{start}{name}\n"),
            }
        } else {
            Edit::AddBlock { path, after: None, text: format!("- rule {name}\n") }
        };
        Ok(Proposal { edits: vec![(Kind::Rule, edit)], ..Proposal::default() })
    }
}

pub(super) fn workload(scenario: &Scenario) -> Workload {
    let world = Costly { seed: scenario.seed, ..scenario.costly };
    let team = |(source, number)| {
        let (conduct, tags, draw) = scenario.team(source, number);
        let mut cases = (0..).map(|at| {
            let input = format!("{} task {at}", conduct.name).into();
            Case::new(
                Task { id: format!("t{at}"), input, expected: "true".into(), ..Task::default() },
                &tags,
            )
        });
        let [visible, hidden, held_out] = [draw.visible, draw.hidden, draw.held_out]
            .map(|count| cases.by_ref().take(count).collect());
        Team {
            conduct,
            tags,
            phases: vec![(1, Tasks { visible, hidden, held_out })],
            batch: draw.visible,
        }
    };
    let slots = (0..PITFALLS.len()).filter(|_| world.edits == Edits::Lifelike);
    let rules: String = slots.map(|at| format!("- pitfall {at}: none\n")).collect();
    Workload {
        base: HarnessPath::new(RULES)
            .into_iter()
            .map(|path| (path, File::from_text(format!("# Rules\n{rules}"))))
            .collect(),
        teams: scenario.team_numbers().map(team).collect(),
        notes: Vec::new(),
        costly: Some(world),
        tools: Tools {
            judge: Arc::new(Matcher::new(Matching::Exact)),
            usual: Pair {
                agent: Arc::new(move |_| Arc::new(world)),
                evolver: Arc::new(move |team| world.evolver(team)),
            },
            own: BTreeMap::new(),
            shares_examples: false,
            jobs: scenario.jobs,
        },
    }
}
