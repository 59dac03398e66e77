//! A workload whose truth is known: the agent is right by chance, and each edit moves that chance.

use std::{collections::BTreeMap, sync::Arc};

use node::{
    Agent, Evolver,
    agent::{Answer, Request},
    evolver::{Brief, Proposal},
    judge::{Matcher, Matching},
    tasks::{Case, Tasks},
    work::Fault,
};
use protocol::{
    Digest, Edit, File, Harness, HarnessPath, Hasher, Kind, TEAM, Task, capability, text_of,
};

use super::{
    Team, Workload,
    tools::{Pair, Tools},
};
use crate::scenario::{
    Scenario,
    worlds::{Coins, KnownEdit},
};

const RULES: &str = "rules.md";

pub(crate) fn uses(harness: &Harness, edit: &str) -> bool {
    harness.text(RULES).unwrap_or_default().lines().any(|line| line == edit)
}

impl Agent for Coins {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"coins")
    }

    fn is_deterministic(&self) -> bool {
        !self.noisy
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (harness, input) = (&request.harness.harness, text_of(request.input));
        let worth = |edit: &KnownEdit| {
            let own = request.tags.get(TEAM).and_then(|team| edit.teams.get(team));
            let own =
                own.or_else(|| edit.topics.get(input.split(' ').next()?)).unwrap_or(&edit.worth);
            own + edit
                .with
                .iter()
                .filter(|(other, _)| uses(harness, other))
                .map(|(_, worth)| worth)
                .sum::<f64>()
        };
        let chance = self.right
            + self.edits.iter().filter(|edit| uses(harness, &edit.name)).map(worth).sum::<f64>();
        let toss = Hasher::new("toss").number(self.seed).bytes(&*input).number(if self.noisy {
            request.seed
        } else {
            0
        });
        let is_right = (toss.finish().number() as f64) < chance * u64::MAX as f64;
        Ok(Answer { output: is_right.to_string(), ..Answer::default() })
    }
}

/// Proposes a team's edits in turn.
impl Evolver for Coins {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let team = brief.failures.first().and_then(|miss| miss.tags.get(TEAM));
        let own: Vec<_> = self
            .edits
            .iter()
            .filter(|edit| edit.by.is_empty() || team.is_some_and(|team| edit.by.contains(team)))
            .collect();
        let turn = brief.state.as_u64().unwrap_or(0) as usize;
        let next = own.get(turn % own.len().max(1)).filter(|edit| !uses(brief.harness, &edit.name));
        let add = |(edit, path): (&&KnownEdit, _)| {
            (Kind::Rule, Edit::AddBlock { path, after: None, text: format!("{}\n", edit.name) })
        };
        let payload = next.filter(|edit| edit.kilobytes > 0).and_then(|edit| {
            let file = File::from_text("=========\n".repeat(usize::from(edit.kilobytes) * 100));
            Some((
                Kind::Knowledge,
                Edit::PutFile { path: HarnessPath::new(&format!("{}.txt", edit.name)).ok()?, file },
            ))
        });
        Ok(Proposal {
            edits: next
                .zip(HarnessPath::new(RULES).ok())
                .map(add)
                .into_iter()
                .chain(payload)
                .collect(),
            state: Some((turn + 1).into()),
            ..Proposal::default()
        })
    }
}

pub(super) fn workload(scenario: &Scenario) -> Workload {
    let coins = Arc::new(Coins { seed: scenario.seed, ..scenario.coins.clone() });
    let team = |(source, number)| {
        let (conduct, tags, draw) = scenario.team(source, number);
        let split = |split: &str, count: usize| {
            let task = |at: usize| {
                let (id, topic) = (
                    format!("{}-{split}-{at}", conduct.name),
                    coins.topics.get(at % coins.topics.len().max(1)),
                );
                Task {
                    input: format!("{} {id}", topic.map_or("task", String::as_str)).into(),
                    expected: "true".into(),
                    id,
                    ..Task::default()
                }
            };
            (0..count).map(|at| Case::new(task(at), &tags)).collect()
        };
        let tasks = Tasks {
            visible: split("visible", draw.visible),
            hidden: split("hidden", draw.hidden),
            held_out: split("held-out", draw.held_out),
        };
        Team { conduct, tags, phases: vec![(1, tasks)], batch: draw.visible }
    };
    let files = [RULES].into_iter().chain((!coins.topics.is_empty()).then_some(capability::FILE));
    Workload {
        base: files
            .filter_map(|name| Some((HarnessPath::new(name).ok()?, File::from_text(""))))
            .collect(),
        teams: scenario.team_numbers().map(team).collect(),
        notes: Vec::new(),
        costly: None,
        tools: Tools {
            judge: Arc::new(Matcher::new(Matching::Exact)),
            usual: Pair::of(coins.clone(), coins.clone()),
            own: BTreeMap::new(),
            shares_examples: false,
            jobs: scenario.jobs,
        },
    }
}
