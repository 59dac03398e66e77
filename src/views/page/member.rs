//! The page of a node or an aggregator.

use std::{collections::BTreeMap, path::Path};

use aggregator::Aggregator;
use node::{Node, model::Spent, work::Run};
use protocol::{Member, MemberId};

use super::{Chart, Decision, Page, Question, Ruling, Series, Table, snapshots::Stage};
use crate::{
    state::ACCOUNT,
    text::date,
    views::{Catalogue, review::NewBase},
};

/// Tokens are estimated from this many of the latest runs.
const RUNS_READ: usize = 200;

/// `link` says how this member is connected to another, if it can know.
fn members(view: &Catalogue, link: impl Fn(MemberId) -> &'static str) -> Table {
    // For each team, its rollouts and the last round of them.
    let mut trials: BTreeMap<&str, (u64, Option<u64>)> = BTreeMap::new();
    for ((team, round), pairs) in view.estimates.pairs_until(u64::MAX) {
        let (rollouts, last) = trials.entry(team).or_default();
        (*rollouts, *last) = (*rollouts + 2 * u64::from(pairs), Some(round));
    }
    let row = |(id, Member { team, .. }): (&MemberId, &Member)| {
        let reported = view.rounds().filter(|summary| {
            summary.claims.iter().chain(&summary.findings).any(|finding| finding.team == *team)
        });
        let (spent, tried) = trials.get(team.as_str()).copied().unwrap_or_default();
        let last = reported.map(|summary| summary.round).chain(tried).max();
        let last = last.map_or("none yet".into(), |round| format!("round {round}"));

        [team.as_str().into(), id.short().into(), link(*id).into(), last.into(), spent.into()]
    };
    let roster = view.replica.and_then(|replica| replica.roster());
    let rows = roster.into_iter().flat_map(|roster| &roster.members).map(row);
    let head = ["Team", "Key", "Link", "Last measurement", "Rollouts in shared trials"];
    Table::new("Members", head, rows).answering(Question::Cost)
}

fn spending(view: &Catalogue, rollouts: u64, state: &Path) -> Table {
    let runs = view.runs.as_ref().map(|log| log.latest(RUNS_READ)).unwrap_or_default();
    let in_all = |of: fn(&Run) -> f64| {
        runs.iter().map(of).sum::<f64>() / runs.len().max(1) as f64 * rollouts as f64
    };
    let money = match Spent::read(&state.join(ACCOUNT)) {
        Ok(spent) if spent.total > 0.0 => format!("{:.2}", spent.total),
        _ => match in_all(|run| run.answer.money) {
            0.0 => "no price is known".into(),
            money => format!("about {money:.2}"),
        },
    };
    let row =
        [rollouts.into(), in_all(|run| run.answer.tokens as f64).round().into(), money.into()];
    Table::new("Spending", ["Rollouts (runs of the agent)", "Tokens (estimate)", "Money"], [row])
        .answering(Question::Cost)
}

impl Page {
    /// `state` is the node's state folder.
    pub fn of_node(node: &Node, state: &Path, running: bool) -> Self {
        let view = Catalogue::of_node(node, state);
        let link = |id| {
            if view.replica.is_some_and(|replica| replica.me() == id) {
                "this node"
            } else {
                "through the aggregator"
            }
        };
        let tables = vec![spending(&view, node.meter(), state), members(&view, link)];
        let decision = |NewBase { id, why, diff, is_vetoed }| Decision {
            id,
            text: format!(
                "The network has a new base (the files beneath all adaptations) that could run something: {why}. \
                 This team stays on version {} unless you approve it.",
                view.version.number
            ),
            ruling: if is_vetoed { Ruling::Vetoed } else { Ruling::Open },
            diff: Some(diff),
            version: None,
            changes: Vec::new(),
        };
        let notice = node.membership().zip(node.replica()).and_then(|(member, replica)| {
            let contact = member.contact.map_or("It has never reached it.".into(), |time| format!("It last heard from it on {}.", date(time)));
            let is_linked = replica.roster().is_some_and(|roster| replica.is_connected(roster.aggregator()));
            match (running, is_linked) {
                (true, true) => None,
                (true, false) => Some(format!("The aggregator is away, so this node keeps its version and goes on alone. {contact}")),
                (false, _) => Some(format!("This node is not running, so it hears nothing from the aggregator. {contact} `evolvenet node run` starts it.")),
            }
        });
        Self {
            notices: notice.into_iter().chain(node.trouble().map(String::from)).collect(),
            releases: Vec::from_iter(view.new_base(node).map(decision)),
            ..Self::of_member(&view, node.team(), "node", tables)
        }
    }

    pub fn of_aggregator(aggregator: &Aggregator, running: bool) -> Self {
        let view = Catalogue::of_aggregator(aggregator);
        let link = |id| match aggregator.replica().is_connected(id) {
            _ if !running => "unknown while the aggregator is stopped",
            true => "connected",
            false => "away",
        };
        let waiting = view.release.map(|(next, _)| {
            let (ruling, text) = match aggregator.queued_decision() {
                None | Some(true) if view.is_release_outdated => (Ruling::Outdated, "will not be released: a revert or a new base is queued, and the round is then run again"),
                None => (Ruling::Open, "waits for release"),
                Some(true) => (Ruling::Approved, "is approved. It is released once the aggregator runs and enough members have connected"),
                Some(false) => (Ruling::Vetoed, "is vetoed"),
            };
            (next, ruling, text, view.changes_in(next))
        });
        let vetoed =
            aggregator.vetoed_release().map(|next| (next, Ruling::Vetoed, "is vetoed", Vec::new()));
        let decision = waiting.or(vetoed).map(|(next, ruling, text, changes)| Decision {
            id: next.hash(),
            text: format!("Version {} {text}.", next.number),
            ruling,
            diff: None,
            version: Some(next.number),
            changes,
        });
        let notice = "The aggregator is not running, so no round takes place. `evolvenet aggregator run` starts it.";
        Self {
            notices: Vec::from_iter((!running).then(|| notice.into())),
            releases: Vec::from_iter(decision),
            ..Self::of_member(&view, "aggregator", "aggregator", vec![members(&view, link)])
        }
    }

    fn of_member(view: &Catalogue, name: &str, role: &str, tables: Vec<Table>) -> Self {
        let page = Self::new(format!("{name}, version {}", view.version.number), view);
        let mut teams: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for snapshot in page.snapshots.iter().filter(|snapshot| snapshot.stage != Stage::Waiting) {
            for gain in &snapshot.gains {
                teams.entry(&gain.team).or_default().push((snapshot.version, gain.estimate.mean));
            }
        }
        let series = teams.into_iter().map(|(team, points)| Series::new(team, points));
        let charts = vec![Chart::new("Estimated gain of each version, by team", "version", series)];
        Self { role: role.into(), charts, tables, ..page }
    }
}
