//! A round's joint trial: from a candidate to the scopes that the evidence supports.
//!
//! 1. In **waves**, teams run their hidden tasks with random halves of the factors, and report sums.
//! 2. One estimate gives each team its **choice** of factors.
//! 3. In the **comparison**, each team runs its choice against what it has already.
//!
//! A steady team whose comparison shows or may hide harm gets another wave and a new choice. One
//! that still loses keeps what it has.

mod choice;
mod conclude;
mod factors;
mod outliers;
mod select;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use choice::Choice;
pub(crate) use conclude::Decided;
use factors::{Agenda, Factor, Role};
use outliers::Outlier;
use protocol::{
    Arm, Ask, Assignment, Counts, Digest, Entry, Hasher, Profile, Question, Report, Scope, Sums,
    Tags, Trial, Wave, WaveReport,
};
use trial::{Decision, Fit, RULES, Standing};

use crate::{Candidate, Part, Policy, Record, Settings};

/// The waves that follow a comparison, and all comparisons.
const FURTHER_WAVES: u8 = 2;
const COMPARISONS: u8 = 4;
/// Steady teams can tell this many open factors apart in one wave.
const OPEN_IN_ONE_WAVE: usize = 4;

#[derive(Default)]
struct Team {
    /// A node of a release without joint trials has none, and takes part in comparisons only.
    profile: Option<Profile>,
    noisy: bool,
    /// Its latest sums, and the last wave that it has finished.
    slices: Vec<(Tags, Sums)>,
    finished: u8,
    /// What it is to get, then choices that may be as good. Empty until they are worked out.
    choices: Vec<Choice>,
    /// The choices that it has been asked to compare, each with the answer.
    compared: BTreeMap<Choice, Option<Counts>>,
    /// Those of the open call, in order.
    asked: Vec<Choice>,
    /// The factors that the open call asks it to try one at a time, and what each then did.
    asked_apart: Vec<usize>,
    apart: BTreeMap<usize, Counts>,
}

impl Team {
    fn is_asked(&self) -> bool {
        !self.asked.is_empty() || !self.asked_apart.is_empty()
    }
}

pub(crate) struct JointTrial {
    candidate: Candidate,
    record: Record,
    policy: Policy,
    /// Whether teams may get different things.
    narrows: bool,
    factors: Vec<Factor>,
    /// Factors that exclude each other.
    rivals: BTreeSet<(usize, usize)>,
    name: Digest,
    teams: BTreeMap<String, Team>,
    /// The waves that come before the first comparison, and all that have been called.
    planned: u8,
    waves: u8,
    comparisons: u8,
    looked_for: BTreeSet<Outlier>,
}

impl JointTrial {
    pub fn new(
        mut candidate: Candidate,
        teams: BTreeMap<String, Option<Profile>>,
        settings: &Settings,
        version: u64,
        mut record: Record,
    ) -> Self {
        let (policy, has) = (settings.policy, |part| !settings.without.contains(&part));
        let narrows = policy == Policy::Scoped && has(Part::Narrowing);
        let pairs = teams.values().flatten().map(|profile| profile.pairs as usize).sum();
        let factors = match policy {
            Policy::Union | Policy::Route => Vec::new(),
            Policy::SelectBest => select::factors(&candidate),
            Policy::Scoped | Policy::GlobalOnly => {
                let (candidate, record, retires) =
                    (&mut candidate, &mut record, has(Part::Retirement));
                Agenda { candidate, record, version, pairs, retires, widens: narrows }.factors()
            }
        };
        let name = factors.iter().fold(Hasher::new("trial").number(version), |name, factor| {
            let entries = factor.positions.iter().map(|&at| &candidate.entries[at]);
            entries.fold(name.number(factor.role as u64), |name, e| {
                name.digest(e.id()).value(&e.scope)
            })
        });
        let team = |(name, profile): (String, Option<Profile>)| {
            (name, Team { profile, noisy: profile.is_some_and(|p| p.noisy), ..Team::default() })
        };
        let factor_of =
            |at: &usize| factors.iter().position(|factor| factor.positions.contains(at));
        let rivals = candidate
            .rivals
            .iter()
            .filter_map(|(a, b)| factor_of(a).zip(factor_of(b)))
            .filter(|(a, b)| a != b)
            .collect();
        let mut trial = Self {
            rivals,
            candidate,
            record,
            policy,
            narrows,
            factors,
            name: name.finish(),
            teams: teams.into_iter().map(team).collect(),
            planned: 0,
            waves: 0,
            comparisons: 0,
            looked_for: BTreeSet::new(),
        };
        trial.dispute();
        trial.planned = trial.waves_needed();
        trial
    }

    /// Where every team is steady and no factor is in question, the comparison may be enough.
    fn waves_needed(&self) -> u8 {
        let open = self.factors.iter().filter(|f| f.role == Role::Tentative && !f.is_bulk).count();
        let is_in_question = |factor: &Factor| match factor.is_bulk {
            true => factor.role == Role::Crowded || !self.record.is_settled(factor.kind),
            false => factor.role != Role::Firm,
        };
        if self.policy == Policy::SelectBest {
            0
        } else if open > OPEN_IN_ONE_WAVE || self.teams.values().any(|team| team.noisy) {
            RULES.waves_together
        } else {
            self.factors.iter().any(is_in_question).into()
        }
    }

    /// How many calls are still expected, the next one included.
    pub fn calls_left(&self) -> u32 {
        u32::from(self.planned.saturating_sub(self.waves)) + 1
    }

    pub fn take_sums(&mut self, team: &str, report: &WaveReport) {
        let pairs = |slices: &[(Tags, Sums)]| {
            slices.iter().map(|(_, sums)| u64::from(sums.pairs)).sum::<u64>()
        };
        // Reports may overtake each other.
        if let Some(team) = self.teams.get_mut(team).filter(|_| report.trial == self.name)
            && (report.finished, pairs(&report.slices)) >= (team.finished, pairs(&team.slices))
        {
            (team.finished, team.noisy) = (report.finished, report.noisy);
            team.slices.clone_from(&report.slices);
        }
    }

    /// Takes a team's answers to the open comparison.
    pub fn take_report(&mut self, team: &str, report: &Report) {
        let Some(team) = self.teams.get_mut(team).filter(|team| team.is_asked()) else { return };
        team.take_apart(report);
        team.noisy = report.noisy;
        for (choice, answer) in std::mem::take(&mut team.asked).into_iter().zip(&report.answers) {
            team.compared.insert(choice, answer.as_ref().map(protocol::Evidence::total));
        }
    }

    /// Whether a team has answered a call in full, and whether it has answered at all.
    pub fn has_answered(&self, team: &str, ask: &Ask) -> (bool, bool) {
        let Some(known) = self.teams.get(team) else { return (true, true) };
        match ask {
            Ask::Wave(wave) if wave.teams.contains_key(team) => {
                (known.finished >= wave.number, known.finished > 0 || !known.slices.is_empty())
            }
            _ => (!known.is_asked(), !known.is_asked()),
        }
    }

    /// The next thing to ask of the teams. `None` means that nothing more would change the result.
    pub fn next(&mut self) -> Option<Ask> {
        self.teams
            .values_mut()
            .for_each(|team| (team.asked, team.asked_apart) = Default::default());
        if self.factors.is_empty() {
            return None;
        } else if self.policy == Policy::SelectBest {
            return self.ask_each_offer().map(Ask::Trial);
        } else if self.waves < self.planned
            && let Some(wave) = self.wave(self.teams.keys().cloned().collect())
        {
            return Some(Ask::Wave(wave));
        }
        if self.comparisons > 0 && self.looked_for.insert(Outlier::Report) {
            self.weigh_reports();
        }
        if self.teams.values().any(|team| !team.apart.is_empty())
            && self.looked_for.insert(Outlier::Offer)
        {
            self.weigh_offers();
        }
        if let Some(comparison) = self.comparison() {
            return Some(Ask::Trial(comparison));
        }
        if self.looked_for.insert(Outlier::Suspect)
            && let Some(questions) = self.ask_about_suspects()
        {
            return Some(Ask::Trial(questions));
        }
        let is_troubled = |team: &Team| {
            let Some((choice, Some(counts))) = team.best().filter(|_| !team.noisy) else {
                return false;
            };
            // A mass of small edits always breaks some tasks, and a wave could not say which did.
            let could_tell = choice.used.iter().any(|&at| !self.factors[at].is_bulk);
            could_tell && (trial::loses(counts, true) || trial::may_hide_harm(counts))
        };
        let any = self.teams.values().any(is_troubled);
        // A pool of only the harmed would condemn anything, so the first wave is everybody's.
        let asked =
            self.teams.iter().filter(|(_, team)| any && (self.waves == 0 || is_troubled(team)));
        let asked = asked.map(|(name, _)| name.clone()).collect();
        (self.waves < self.planned + FURTHER_WAVES)
            .then(|| self.wave(asked))
            .flatten()
            .map(Ask::Wave)
    }

    fn wave(&mut self, asked: BTreeSet<String>) -> Option<Wave> {
        let (fit, entries) = (self.fit(), &self.candidate.entries);
        let mut teams = BTreeMap::new();
        for (number, (name, team)) in self.teams.iter().enumerate() {
            let concerning =
                (0..self.factors.len()).filter(|&at| self.factors[at].concerns(name, entries));
            // Losers leave, so that the rest are measured without them.
            let (off, varied): (Vec<_>, Vec<_>) = concerning.partition(|&at| {
                self.factors[at].is_disputed_mass()
                    || self.factors[at].role == Role::Tentative
                        && fit.decide(at, Some(number), Standing::Open) == Decision::Drop
                        && fit.belief(at, Some(number)).lead() < -RULES.harm / 2.0
            });
            let is_wider =
                |at: &usize| self.factors[*at].role == Role::Wider && !varied.contains(at);
            let off = off.into_iter().chain((0..self.factors.len()).filter(is_wider)).collect();
            if asked.contains(name) && team.profile.is_some() && !varied.is_empty() {
                teams
                    .insert(name.clone(), Assignment { off, varied: varied.into_iter().collect() });
            }
        }
        if teams.is_empty() {
            self.planned = self.planned.min(self.waves);
            return None;
        }
        // A wider scope is a copy of the entry, for the tasks that the entry leaves out.
        let mut candidate = self.candidate.trial();
        let mut of_factor = |factor: &Factor| {
            let mut copy = |&at: &usize| {
                let scope = Scope::global()
                    .exclude(&entries[at].scope)
                    .unwrap_or_else(|_| Scope::nowhere());
                candidate.added.push(Entry { scope, ..entries[at].clone() });
                self.candidate.added().start + candidate.added.len() - 1
            };
            let entries = match factor.role {
                Role::Wider => factor.positions.iter().map(&mut copy).collect(),
                _ => factor.positions.iter().copied().collect(),
            };
            protocol::Factor { kind: factor.kind, entries, spares_authors: factor.spares_authors() }
        };
        let factors = self.factors.iter().map(&mut of_factor).collect();
        let rivals = self.rivals.iter().map(|&(a, b)| (a as u8, b as u8)).collect();
        let left = self.planned.saturating_sub(self.waves).max(1);
        self.waves += 1;
        teams
            .keys()
            .for_each(|name| self.teams.get_mut(name).into_iter().for_each(|t| t.choices.clear()));
        Some(Wave { trial: self.name, number: self.waves, left, candidate, factors, rivals, teams })
    }

    /// Asks each team about the choices that it has not compared yet.
    fn comparison(&mut self) -> Option<Trial> {
        let fit = self.fit();
        self.choose(&fit);
        if self.comparisons >= COMPARISONS {
            return None;
        }
        let widest = |(name, team): (&String, &Team)| (name.clone(), Choice::union(&team.choices));
        let candidate = self.applied(
            &self.teams.iter().map(widest).collect(),
            &self.choice(&fit, None, true),
            &fit,
        );
        let mut trial = candidate.trial();
        for (name, team) in &mut self.teams {
            // One that has fallen silent is not waited for again, and a noisy one pays only once.
            let is_done = team.compared.values().any(|answer| team.noisy || answer.is_none());
            if is_done || !candidate.is_news_to(name) {
                continue;
            }
            team.asked =
                team.choices.iter().filter(|c| !team.compared.contains_key(c)).cloned().collect();
            team.compared.extend(team.asked.iter().map(|choice| (choice.clone(), None)));
            let widest = Choice::union(&team.choices);
            let question = |choice: &Choice| {
                let unused = widest
                    .used
                    .difference(&choice.used)
                    .flat_map(|&at| &self.factors[at].positions);
                let without =
                    unused.copied().filter(|&at| !candidate.entries[at].authors.contains(name));
                let (before, after) =
                    (candidate.own_arm(name, &[]), Arm::Candidate { without: without.collect() });
                Question { before, after, focus: None, fresh: false }
            };
            trial.questions.extend(
                (!team.asked.is_empty())
                    .then(|| (name.clone(), team.asked.iter().map(question).collect())),
            );
        }
        self.comparisons += u8::from(!trial.questions.is_empty());
        (!trial.questions.is_empty()).then_some(trial)
    }

    /// The guard against pure noise. It stays passed for as long as a kind that passed it leads.
    fn is_confirmed(&self, fit: &Fit) -> bool {
        let still_leads = |kind| fit.kinds.get(kind).is_some_and(|belief| belief.mean > 0.0);
        let pooled: Vec<_> =
            self.teams.iter().filter(|(name, _)| !self.record.is_at_odds(name)).collect();
        let noisy = pooled.iter().filter(|(_, team)| team.noisy);
        let compared: Vec<Counts> = noisy.filter_map(|(_, team)| team.best()?.1).collect();
        // Most teams must gain, and more than one, so that no single report can pass it.
        let gainers = compared.iter().filter(|counts| counts.score > 0).count();
        let most_gain = gainers > 1 && gainers * 2 > pooled.len();
        fit.is_confirmed()
            || self.record.helpful.iter().any(still_leads)
            || most_gain && compared.into_iter().sum::<Counts>().z() > RULES.overwhelming
    }

    /// The estimates from all reports so far.
    fn fit(&self) -> Fit {
        let (count, entries) = (self.factors.len(), &self.candidate.entries);
        let factors: Vec<_> = self
            .factors
            .iter()
            .map(|f| trial::Factor { kind: f.kind, size: f.size, is_bulk: f.is_bulk })
            .collect();
        let of_team = |(name, team): (&String, &Team)| {
            // A steady team's comparisons are pairs too. A noisy team's would count its choice twice.
            let compared =
                team.compared.iter().filter(|_| !team.noisy).filter_map(|(choice, counts)| {
                    let sign = |(at, factor): (usize, &Factor)| {
                        let is_new = f32::from(!factor.is_in_force());
                        f32::from(factor.concerns(name, entries))
                            * (f32::from(choice.used.contains(&at)) + is_new - 1.0)
                    };
                    let signs: Vec<_> = self.factors.iter().enumerate().map(sign).collect();
                    Some(trial::sums_of_counts(&signs, (*counts)?))
                });
            let apart = team.apart.iter().map(|(only, counts)| {
                trial::sums_of_counts(
                    &Vec::from_iter((0..count).map(|at| f32::from(at == *only))),
                    *counts,
                )
            });
            let wrote = |at: &usize| {
                let Factor { role, positions, .. } = &self.factors[*at];
                *role != Role::Wider
                    && positions.iter().all(|&at| entries[at].authors.contains(name))
            };
            trial::Team {
                sums: trial::add(count, team.slices.iter().map(|(_, sums)| sums)),
                comparisons: trial::add(count, &Vec::from_iter(compared.chain(apart))),
                steady: !team.noisy,
                wrote: (0..count).filter(wrote).collect(),
                is_pooled: !self.record.is_at_odds(name),
            }
        };
        Fit::new(&factors, &Vec::from_iter(self.teams.iter().map(of_team)), &self.record.kinds)
    }
}
