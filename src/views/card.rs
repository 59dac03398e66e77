//! A version's card: how it came about, what was measured, and what was not.

use std::collections::{BTreeMap, BTreeSet};

use node::{Action, Record};
use protocol::{Counts, Entry, Finding, Manifest, Summary, Version};

use super::{Catalogue, Standing};
use crate::text::{count, count_with, nonzero, some_of};

const ROWS: usize = 60;
/// The price of a rollout is the mean of this many of the latest.
const PRICED_RUNS: usize = 50;

/// Others' text stays text in a table, and on a forge that renders HTML and mentions.
fn cell(text: impl ToString) -> String {
    let line = crate::text::printable(&text.to_string()).replace('\n', " ");
    line.chars()
        .flat_map(|c| "|<>[]`*_\\@#!&".contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}

impl Catalogue<'_> {
    /// Each new adaptation's estimate, for all teams and for each.
    fn effects(&self, new: &[&Entry]) -> String {
        let mut rows = Vec::new();
        for entry in new {
            let (id, Some(measured)) = (entry.id().short(), self.estimates.of(entry.id())) else {
                rows.push(format!("| {} | | not measured | | |\n", entry.id().short()));
                continue;
            };
            let remarks = [
                (measured.together_with > 0)
                    .then(|| format!("together with {}", count(measured.together_with, "other"))),
                measured.stale.then(|| "the agent has changed since".into()),
            ];
            let remarks = Vec::from_iter(remarks.into_iter().flatten()).join("; ");
            let all = (measured.teams.len() > 1).then_some(("all teams", &measured.overall));
            let teams = measured.teams.iter().map(|(team, estimate)| (team.as_str(), estimate));
            rows.extend(all.into_iter().chain(teams).map(|(team, estimate)| {
                format!("| {id} | {} | {estimate} | {} | {remarks} |\n", cell(team), estimate.pairs)
            }));
        }
        if rows.is_empty() {
            return String::new();
        }
        let more = (rows.len() > 2 * ROWS)
            .then_some("\n`evolvenet show ID` has the estimates of the others.\n");
        format!(
            "\n## What each adaptation adds\n\nThe score on hidden tasks with it, less the score without it, in points of 100.\n\n\
             | Adaptation | Team | Estimate | Pairs of rollouts | |\n|---|---|---|---|---|\n{}{}",
            rows[..rows.len().min(2 * ROWS)].concat(),
            more.unwrap_or_default()
        )
    }

    /// `records` and `rounds` are those that led to the version.
    fn verdicts_and_cost(&self, records: &[&Record], rounds: &[&Summary]) -> String {
        let verdicts: Vec<_> =
            records.iter().filter(|record| record.action == Action::Verdict).collect();
        let mut text =
            String::from_iter((!verdicts.is_empty()).then_some("\n## Held-out verdicts\n\n"));
        for Record { version, text: verdict, .. } in
            verdicts.iter().rev().take(ROWS).map(|record| **record)
        {
            text += &format!("- Version {version}: {}.\n", cell(verdict));
        }
        let mut lines = Vec::new();
        let alone: u64 = verdicts.iter().filter_map(|record| record.rollouts).sum();
        lines.extend(
            (alone > 0).then(|| format!("Evolving alone took {}.", count(alone, "rollout"))),
        );
        let mut pairs = BTreeMap::<&str, u32>::new();
        let last = rounds.iter().map(|round| round.round).max().unwrap_or_default();
        for ((team, _), of_round) in self.estimates.pairs_until(last) {
            *pairs.entry(team).or_default() += of_round;
        }
        let teams: Vec<_> =
            pairs.iter().map(|(team, pairs)| format!("{} by {}", 2 * pairs, cell(team))).collect();
        lines.extend((!teams.is_empty()).then(|| {
            format!(
                "Testing the offers of {} took up to {}: {}. That leaves out what each team spent on making its offers.",
                count(rounds.len(), "round"),
                count(2 * pairs.values().sum::<u32>(), "rollout"),
                some_of(&teams, ROWS)
            )
        }));
        let runs = self.runs.as_ref().map(|log| log.latest(PRICED_RUNS)).unwrap_or_default();
        let price = runs.iter().map(|run| run.answer.money).sum::<f64>() / runs.len().max(1) as f64;
        lines.extend((price > 0.0).then(|| {
            let total = (alone > 0)
                .then(|| format!(", so that run cost about {:.2}", price * alone as f64));
            format!(
                "A rollout here costs about {price:.3}{}, without the evolver and the judge.",
                total.unwrap_or_default()
            )
        }));
        text.extend((!lines.is_empty()).then(|| format!("\n## Cost\n\n{}\n", lines.join(" "))));
        text
    }

    /// `open` is the summary of a round whose release waits.
    pub fn card(&self, version: &Version, open: Option<&Summary>) -> String {
        let rounds: Vec<_> = self
            .summaries
            .iter()
            .map(|summary| &**summary)
            .filter(|summary| summary.version <= version.number)
            .chain(open)
            .collect();
        let records: Vec<_> =
            self.records.iter().filter(|record| record.version <= version.number).collect();
        let (new, old): (Vec<&Entry>, Vec<_>) =
            version.entries.iter().partition(|entry| entry.since == version.number);
        let goal = Manifest::of(&self.base).unwrap_or_default().goal;
        let goal = if goal.is_empty() { goal } else { cell(goal) + "\n\n" };
        let mut text = format!(
            "# Version {}\n\n{goal}Hash `{}`.\n\n## How it was evolved\n\n",
            version.number,
            version.hash()
        );
        let standings = self.standings();
        let rejected = records.iter().filter(|record| record.action == Action::Rejected).count()
            + rounds
                .iter()
                .flat_map(|round| &round.outcomes)
                .filter(|outcome| {
                    outcome.scope.is_nowhere() && standings.of(outcome.id) != Standing::Merged
                })
                .count();
        let has = [(new.len(), "new adaptation"), (old.len(), "earlier adaptation")];
        text += &match nonzero(has.map(|(number, noun)| (number, count(number, noun)))) {
            Some(adaptations) => format!("It has {adaptations}."),
            None => "It is the base, with no adaptations.".into(),
        };
        if rejected > 0 {
            let changes = count_with(rejected, "other change", ["was", "were"]);
            text += &format!(" On the way, {changes} turned down or retired.");
        }
        text += "\n";
        text.extend((!new.is_empty()).then_some(
            "\n| Adaptation | Kind | Files | By | Scope | Reason | Now |\n|---|---|---|---|---|---|---|\n",
        ));
        for Entry { adaptation, scope, authors, .. } in new.iter().take(ROWS) {
            let cells = [
                adaptation.files(),
                some_of(&Vec::from_iter(authors.iter()), 4),
                scope.to_string(),
                adaptation.reason.to_string(),
                standings.of(adaptation.id()).label().into(),
            ]
            .map(cell);
            text += &format!(
                "| {} | {} | {} |\n",
                adaptation.id().short(),
                adaptation.kind(),
                cells.join(" | ")
            );
        }

        text += &self.effects(&new);

        let mut scores: BTreeMap<(String, String), Counts> = BTreeMap::new();
        for round in &rounds {
            let whole: BTreeMap<_, _> = round
                .findings
                .iter()
                .filter(|finding| finding.is_of_whole())
                .map(|finding| (&finding.team, finding))
                .collect();
            for Finding { team, subject, counts, .. } in
                round.claims.iter().chain(whole.into_values())
            {
                *scores.entry((team.clone(), subject.clone())).or_default() += *counts;
            }
        }
        let team = self.tags.get(protocol::TEAM).cloned().unwrap_or_default();
        for slice in records
            .iter()
            .filter(|record| record.action == Action::Adopted)
            .flat_map(|record| &record.evidence)
            .flat_map(|evidence| &evidence.slices)
        {
            let tags: Vec<_> =
                slice.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
            *scores
                .entry((
                    team.clone(),
                    if tags.is_empty() {
                        "its own adaptations".into()
                    } else {
                        format!("its own adaptations, where {}", tags.join(", "))
                    },
                ))
                .or_default() += slice.counts;
        }
        text.extend((!scores.is_empty()).then_some("\n## Scores\n\nHidden tasks that were run with and without a change, summed over all versions so far. The changes were chosen on these tasks, so new tasks are likely to gain less.\n\n| Team | Change | Tasks | Fixed | Broke |\n|---|---|---|---|---|\n"));
        text.extend(scores.iter().take(ROWS).map(|((team, slice), counts)| {
            format!(
                "| {} | {} | {} | {} | {} |\n",
                cell(team),
                cell(slice),
                counts.tasks,
                counts.fixed,
                counts.broke
            )
        }));
        let verdict = records
            .iter()
            .rfind(|record| record.action == Action::Verdict && record.version == version.number);
        text += &self.verdicts_and_cost(&records, &rounds);

        text += "\n## Where it was not tested\n\n";
        let last = open.or(rounds.iter().copied().find(|round| round.version == version.number));
        let heard: BTreeSet<_> = last
            .iter()
            .flat_map(|round| round.findings.iter().chain(&round.claims))
            .map(|finding| &finding.team)
            .collect();
        let members = self
            .replica
            .and_then(|replica| replica.roster())
            .into_iter()
            .flat_map(|roster| roster.members.values());
        let silent: Vec<_> =
            members.map(|member| &member.team).filter(|team| !heard.contains(team)).collect();
        text.extend((!silent.is_empty()).then(|| {
            format!("- These teams reported nothing on it: {}.\n", cell(some_of(&silent, ROWS)))
        }));
        text.extend(verdict.is_none().then_some("- No held-out tasks were run on this version.\n"));
        text + "- Tasks unlike the hidden ones, and any other agent or model.\n"
    }
}
