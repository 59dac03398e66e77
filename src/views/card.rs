//! A version's card: how it came about, what was measured, and what was not.

use std::collections::{BTreeMap, BTreeSet};

use node::Action;
use protocol::{Counts, Entry, Finding, Manifest, Summary, Version};

use super::{Catalogue, Standing};
use crate::text::{count, some_of};

const ROWS: usize = 60;

/// Others' text stays text in a table, and on a forge that renders HTML and mentions.
fn cell(text: impl ToString) -> String {
    let line = crate::text::printable(&text.to_string()).replace('\n', " ");
    line.chars()
        .flat_map(|c| "|<>[]`*_\\@#!&".contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}

impl Catalogue<'_> {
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
        let mut text = format!(
            "# Version {}\n\n{}\n\nHash `{}`.\n\n## How it was evolved\n\n",
            version.number,
            cell(goal),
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
        text += &format!(
            "It has {} and {} earlier ones. On the way, {rejected} were turned down or retired.\n",
            count(new.len(), "new adaptation"),
            old.len()
        );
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
                        "its gate".into()
                    } else {
                        format!("its gate, {}", tags.join(", "))
                    },
                ))
                .or_default() += slice.counts;
        }
        text += "\n## Scores\n\n";
        text.extend((!scores.is_empty()).then_some("Paired runs on hidden tasks, summed over all steps so far. These tasks decided, so they flatter.\n\n| Team | Slice | Runs | Fixed | Broke |\n|---|---|---|---|---|\n"));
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
        text.extend(
            verdict.map(|record| format!("\nVerdict on held-out tasks: {}.\n", cell(&record.text))),
        );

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
