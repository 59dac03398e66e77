//! Picking the right tool for a request: among all tools by their cards, or among five by name.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use harness::input::{Mistake, Source};
use node::{
    agent::Router,
    judge::{Matcher, Matching},
    tasks::{self, Case, Fields, Row, Split, Tasks},
};
use protocol::{Hasher, Task, text_of};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::{Team, Workload, misbehaviour, tools::Tools};
use crate::scenario::{Draw, Misbehaviour, Scenario, WorkloadKind};
use rand::seq::IndexedRandom;

/// With fewer tasks than this in a split, a team's figures would mean nothing.
const FEWEST: usize = 10;
const CHOICES: usize = 5;

/// One source's requests. The domain gives the answer away, so it is kept apart from the task.
struct Requests {
    domains: Vec<String>,
    learning: Vec<(String, Task)>,
    testing: Vec<(String, Task)>,
}

fn requests(source: &Source) -> Result<Requests, Mistake> {
    let (mut learning, mut testing, mut domains) = (Vec::new(), Vec::new(), BTreeSet::new());
    for Row { mut task, line, split } in tasks::load(source, &Fields::default())?.rows {
        let mistake = |problem: &str, fix: &str| Mistake::new(&source.file, problem, fix).at(line);
        let tool = text_of(&task.expected).trim().to_owned();
        if tool.is_empty() {
            return Err(mistake(
                "`expected` is missing",
                "add `expected`, the name of the right tool",
            ));
        } else if !(task.expected.is_string() || task.expected.is_number())
            || Router::card_path(&tool).is_err()
            || tool.contains('/')
        {
            return Err(mistake(
                "`expected` cannot name a tool's card",
                "use one short name, without slashes",
            ));
        }
        let domain =
            std::mem::take(&mut task.tags).remove("domain").filter(|domain| !domain.is_empty());
        let domain = domain.ok_or_else(|| {
            mistake("`tags.domain` is missing", "add it: teams are made from domains")
        })?;
        let split = split.ok_or_else(|| {
            mistake("`split` is missing", "add `split`: `test` for a held-out row, else `train`")
        })?;
        domains.insert(domain.clone());
        task.expected = tool.into();
        if split == Split::HeldOut { &mut testing } else { &mut learning }.push((domain, task));
    }
    // A request that occurs twice must not be on two sides of a split.
    let mut seen = HashSet::new();
    testing.retain(|(_, task)| seen.insert(text_of(&task.input).to_lowercase()));
    learning.retain(|(_, task)| seen.insert(text_of(&task.input).to_lowercase()));
    Ok(Requests { domains: Vec::from_iter(domains), learning, testing })
}

impl Requests {
    /// Puts before each request its tool and four others, in an order that the request decides.
    fn offer_choices(&mut self) {
        let all = self
            .learning
            .iter()
            .chain(&self.testing)
            .map(|(_, task)| text_of(&task.expected).into_owned());
        let tools = Vec::from_iter(BTreeSet::from_iter(all));
        for (_, task) in self.learning.iter_mut().chain(&mut self.testing) {
            let (request, right) = (text_of(&task.input), text_of(&task.expected));
            let mut random =
                ChaCha8Rng::from_seed(Hasher::new("choices").bytes(&*request).finish().0);
            let others = tools
                .sample(&mut random, CHOICES)
                .map(String::as_str)
                .filter(|tool| *tool != right);
            let mut choices: Vec<_> = others.take(CHOICES - 1).chain([&*right]).collect();
            choices.shuffle(&mut random);
            task.input = format!("Tools: {}\nRequest: {request}", choices.join(", ")).into();
        }
    }
}

/// Shuffled requests from a team's home domains and from the rest, drawn at a fixed ratio.
struct Urn<'a> {
    home: Vec<&'a Task>,
    away: Vec<&'a Task>,
    share: f64,
}

impl<'a> Urn<'a> {
    fn new(
        rows: impl Iterator<Item = &'a (String, Task)>,
        domains: &BTreeSet<&String>,
        share: f64,
        random: &mut ChaCha8Rng,
    ) -> Self {
        let (mut home, mut away) = (Vec::new(), Vec::new());
        for (domain, task) in rows {
            if domains.contains(domain) { &mut home } else { &mut away }.push(task);
        }
        home.shuffle(random);
        away.shuffle(random);
        Self { share: if away.is_empty() { 1.0 } else { share }, home, away }
    }

    /// The most that can be drawn at the ratio, with no request twice.
    fn capacity(&self) -> usize {
        let (home, away) =
            (self.home.len() as f64 / self.share, self.away.len() as f64 / (1.0 - self.share));
        (home.min(away) + 1e-6) as usize
    }

    fn parts(&self, count: usize) -> (usize, usize) {
        let home = (count as f64 * self.share).round() as usize;
        (home.min(self.home.len()), (count - home).min(self.away.len()))
    }

    fn take(&mut self, count: usize) -> Vec<&'a Task> {
        let (home, away) = self.parts(count);
        self.home.drain(..home).chain(self.away.drain(..away)).collect()
    }

    /// The `turn`th batch. An urn that runs out starts again.
    fn batch(&self, turn: usize, count: usize) -> Vec<&'a Task> {
        let (home, away) = self.parts(count);
        let cycle = |tasks: &[&'a Task], count: usize| {
            (0..count).map(|at| tasks[(turn * count + at) % tasks.len()]).collect::<Vec<_>>()
        };
        [cycle(&self.home, home), cycle(&self.away, away)].concat()
    }
}

/// Draws one team's tasks. `Err` holds how many it could have had to learn from and to report on.
fn team(
    scenario: &Scenario,
    requests: &Requests,
    source: usize,
    number: usize,
) -> Result<Team, (usize, usize)> {
    let (teams, (conduct, tags, draw)) =
        (scenario.sources[source].teams, scenario.team(source, number));
    let mut random = ChaCha8Rng::from_seed(
        Hasher::new("draw").number(scenario.seed).bytes(&conduct.name).finish().0,
    );
    let Draw { visible, hidden, held_out, home } = draw;
    let (mut phases, mut batch, mut dealt) = (Vec::new(), visible, HashSet::new());
    for (shift, from) in [1].into_iter().chain(conduct.drifts).enumerate() {
        // Domains are dealt in turn. With more teams than domains, the deal goes round again.
        let hands = teams.min(requests.domains.len());
        let domains = requests
            .domains
            .iter()
            .skip((number + shift * hands.div_ceil(2)) % hands)
            .step_by(hands)
            .collect();
        let fresh = requests.learning.iter().filter(|(_, task)| !dealt.contains(&task.id));
        let mut learning = Urn::new(fresh, &domains, home, &mut random);
        let mut testing = Urn::new(requests.testing.iter(), &domains, home, &mut random);
        let (to_learn, to_report) = (learning.capacity(), testing.capacity());
        if to_learn < 3 * FEWEST.min(hidden) || to_report < FEWEST.min(held_out) {
            return Err((to_learn, to_report));
        }
        let mut cases = |mut tasks: Vec<&Task>, truthful: bool| {
            tasks.shuffle(&mut random);
            let mislabel = !truthful && conduct.misbehaviour == Some(Misbehaviour::WrongLabels);
            let case = |task: &Task| {
                Case::new(
                    if mislabel {
                        misbehaviour::mislabelled(task, &requests.learning)
                    } else {
                        task.clone()
                    },
                    &tags,
                )
            };
            tasks.into_iter().map(case).collect::<Vec<_>>()
        };
        let hidden = cases(learning.take(hidden.min(to_learn / 3)), false);
        batch = batch.min(learning.capacity());
        let visible = (0..scenario.batches())
            .flat_map(|turn| cases(learning.batch(turn, batch), false))
            .collect();
        let tasks =
            Tasks { hidden, visible, held_out: cases(testing.take(held_out.min(to_report)), true) };
        dealt.extend(
            tasks.all().map(|case| case.task.id.clone()).filter(|_| conduct.drifts.is_some()),
        );
        phases.push((from, tasks));
    }
    Ok(Team { conduct, tags, phases, batch })
}

pub(crate) fn workload(scenario: &Scenario) -> Result<Workload, Mistake> {
    let (mut teams, mut cards) = (Vec::new(), BTreeMap::new());
    for (at, described) in scenario.sources.iter().enumerate() {
        let source = scenario.read_tasks(at)?;
        let mut requests = requests(&source)?;
        if scenario.workload == WorkloadKind::ToolChoice {
            requests.offer_choices();
        }
        for (_, task) in requests.learning.iter().chain(&requests.testing) {
            let tool = text_of(&task.expected);
            cards.entry(tool.to_string()).or_insert_with(|| Router::blank_card(&tool));
        }
        for number in 0..described.teams {
            teams.push(team(scenario, &requests, at, number).map_err(
                |(to_learn, to_report)| {
                    let problem = format!(
                        "too few tasks in {}: team {}-{} can draw {to_learn} to learn from and \
                         {to_report} marked `test`, and needs {} and {FEWEST}",
                        source.file.display(),
                        described.name,
                        number + 1,
                        3 * FEWEST,
                    );
                    scenario.mistake(
                        &format!("source.{at}.tasks"),
                        problem,
                        "add tasks to its domains, or use fewer teams",
                    )
                },
            )?);
        }
    }
    let base = match scenario.harness.is_some() || scenario.workload == WorkloadKind::ToolChoice {
        true => scenario.read_harness()?,
        false => cards
            .into_iter()
            .filter_map(|(tool, card)| Some((Router::card_path(&tool).ok()?, card)))
            .collect(),
    };
    Ok(Workload {
        base,
        teams,
        notes: Vec::new(),
        costly: None,
        tools: Tools::of(scenario, Arc::new(Matcher::new(Matching::Exact)))?,
    })
}
