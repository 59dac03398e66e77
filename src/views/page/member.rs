//! The page of a node or an aggregator.

use std::collections::BTreeMap;

use node::{Action, work::Run};
use protocol::{Member, MemberId};

use super::{Chart, Decision, Page, Series, Table};
use crate::views::{Catalogue, Review, Status};

/// Spending is estimated from this many of the latest runs.
const RUNS_READ: usize = 200;

/// Each team's change on its hidden tasks, summed over the steps. No member knows another's score.
fn progress(view: &Catalogue) -> Chart {
    let mut steps: BTreeMap<&str, BTreeMap<u64, f64>> = BTreeMap::new();
    let change = |counts: protocol::Counts| counts.net() as f64 / f64::from(counts.tasks.max(1));
    for summary in &view.summaries {
        let whole: BTreeMap<_, _> = summary
            .findings
            .iter()
            .filter(|finding| finding.is_of_whole())
            .map(|finding| (&finding.team, finding))
            .collect();
        for finding in summary.claims.iter().chain(whole.into_values()) {
            *steps.entry(&finding.team).or_default().entry(summary.round).or_default() +=
                change(finding.counts);
        }
    }
    for record in view
        .records
        .iter()
        .filter(|record| record.action == Action::Adopted && view.summaries.is_empty())
    {
        let own =
            steps.entry(view.tags.get(protocol::TEAM).map_or("", String::as_str)).or_default();
        *own.entry(record.version).or_default() +=
            record.evidence.as_ref().map_or(0.0, |evidence| change(evidence.total()));
    }
    let summed = |(team, steps): (&str, BTreeMap<u64, f64>)| {
        let start = (steps.keys().next().map_or(0, |first| first.saturating_sub(1)), 0.0);
        Series::new(
            team,
            [start].into_iter().chain(steps).scan(0.0, |sum, (at, change)| {
                *sum += change;
                Some((at, *sum))
            }),
        )
    };
    let x = if view.summaries.is_empty() { "version" } else { "round" };
    Chart::new("Change on hidden tasks, by team", x, steps.into_iter().map(summed))
}

fn members(view: &Catalogue) -> Table {
    let row = |(id, member): (&MemberId, &Member)| {
        let findings = view
            .summaries
            .iter()
            .flat_map(|summary| summary.claims.iter().chain(&summary.findings));
        let own = findings.filter(|finding| finding.team == member.team);
        let runs: u64 = own.map(|finding| u64::from(finding.counts.tasks)).sum();
        let link = match view.replica {
            Some(replica) if replica.me() == *id => "this node",
            Some(replica) if replica.is_connected(*id) => "connected",
            _ => "not connected",
        };
        [member.team.as_str().into(), id.short().into(), link.into(), runs.into()]
    };
    let roster = view.replica.and_then(|replica| replica.roster());
    let rows = roster.into_iter().flat_map(|roster| &roster.members).map(row);
    Table::new("Members", ["Team", "Key", "Link", "Paired runs reported"], rows)
}

fn spending(view: &Catalogue, rollouts: Option<u64>) -> Table {
    let runs = view.runs.as_ref().map(|log| log.latest(RUNS_READ)).unwrap_or_default();
    let row = rollouts.map(|rollouts| {
        let in_all = |of: fn(&Run) -> f64| {
            runs.iter().map(of).sum::<f64>() / runs.len().max(1) as f64 * rollouts as f64
        };
        let money = format!("{:.2}", in_all(|run| run.answer.money) + 0.0);
        [rollouts.into(), in_all(|run| run.answer.tokens as f64).round().into(), money.into()]
    });
    Table::new("Spending", ["Rollouts", "Tokens (estimate)", "Money (estimate)"], row)
}

impl Page {
    pub fn of_member(view: &Catalogue, status: &Status, review: Review) -> Self {
        let name = status.node().map_or(status.role(), |node| &node.team);
        let verdicts = view.records.iter().rev().filter(|record| record.action == Action::Verdict);
        let verdicts =
            verdicts.take(10).map(|record| [record.version.into(), record.text.as_str().into()]);
        let decision = match review {
            Review::Node { base, .. } => base.map(|base| Decision {
                id: base.id,
                text: format!("A new base waits: {}.", base.why),
                diff: Some(base.diff),
            }),
            Review::Aggregator(release) => release.map(|release| Decision {
                id: release.hash,
                text: format!("Version {} waits for release.", release.version),
                diff: None,
            }),
        };
        Self {
            role: status.role().into(),
            charts: vec![progress(view)],
            tables: vec![
                Table::new("Held-out verdicts", ["Version", "Verdict"], verdicts),
                members(view),
                spending(view, status.node().map(|node| node.rollouts)),
            ],
            releases: Vec::from_iter(decision),
            ..Self::new(format!("{name}, version {}", view.version.number), view)
        }
    }
}
