//! A status as text and as JSON.

use std::{fmt::Display, time::Duration};

use node::{LeftOut, Sharing, model::Spent, stats};
use protocol::{Counts, Estimate};
use serde_json::{Value, json};

use super::{AggregatorStatus, LinkStatus, Member, NodeStatus, Status, TeamStatus};
use crate::{
    text::{Report, count, date, some_of, table},
    views::catalogue::mean_change,
};

/// Counts do not say how far each task moved, so the interval is that of whole scores.
fn estimate(counts: Counts) -> Estimate {
    let moved = [(1.0, counts.fixed), (-1.0, counts.broke), (0.0, u32::MAX)];
    let gains = moved.into_iter().flat_map(|(gain, tasks)| (0..tasks).map(move |_| (gain, 1)));
    let whole = stats::paired(&Vec::from_iter(gains.take(counts.tasks.min(1 << 20) as usize)));
    let (mean, pairs) = (mean_change(counts), counts.tasks);
    let [low, high] = [whole.low, whole.high].map(|end| (end - whole.mean + mean).clamp(-1.0, 1.0));
    Estimate { mean, low, high, pairs }
}

#[derive(Default)]
struct Lines(String);

impl Lines {
    fn add(&mut self, label: &str, text: impl Display) {
        self.0 += &format!("{label:<11} {text}\n");
    }
}

impl Status {
    fn link_lines(&self, node: &NodeStatus, link: &LinkStatus, lines: &mut Lines) {
        let heard = match link.seconds_since_contact {
            None => "never heard".into(),
            Some(..120) => "last heard within the last two minutes".into(),
            Some(seconds) => {
                let minutes = Duration::from_secs(seconds / 60 * 60);
                format!("last heard {} ago", humantime::format_duration(minutes))
            }
        };
        lines.add("aggregator", format!("{}, {heard}", link.address));
        let newer = link.newest.filter(|newest| *newest > self.version);
        let behind = newer.map_or(String::new(), |newest| format!("; version {newest} is out"));
        let installed = link
            .installed
            .map(|(time, round)| format!("{} UTC, after round {round}{behind}", date(time)));
        lines.add("installed", installed.as_deref().unwrap_or("nothing yet"));
        let untested = node.left_out.values().filter(|why| **why == LeftOut::Untested).count();
        match node.tested {
            true => lines.add("tested", "yes, on this team's hidden tasks"),
            false => lines.add(
                "tested",
                format!("no; {} left out until then", count(untested, "adaptation")),
            ),
        }
        if let Some((round, counts)) = link.with_others {
            let what = "with the network's choice against this team's own edits alone";
            lines.add(
                "compared",
                format!("in round {round}, {what}: {}; it {counts} hidden tasks", estimate(counts)),
            );
        }
        let private = link
            .locals
            .iter()
            .filter(|(_, sharing)| matches!(sharing, Sharing::Private(_)))
            .count();
        let (local, left_out) = (link.locals.len(), node.left_out.len());
        if local + left_out > 0 {
            lines.add("overlay", format!("{local} local ({private} private), {left_out} left out"));
        }
        if let Some(pin) = node.pin {
            lines.add("pinned", format!("at version {pin}"));
        }
    }

    fn node_lines(&self, node: &NodeStatus, lines: &mut Lines) {
        match &node.link {
            Some(link) => self.link_lines(node, link, lines),
            None if node.evolving && self.running => lines.add("evolve", "is running"),
            None if node.evolving => lines.add("evolve", "was interrupted; run it again to resume"),
            None => {}
        }
        let rollouts = count(node.rollouts, "rollout");
        let spent = match &node.spent {
            None => format!("{rollouts}; the account of money cannot be read"),
            Some(spent) if spent.total == 0.0 => format!("{rollouts}; no price was reported"),
            Some(Spent { today, this_month, total, .. }) => {
                let [today, this_month, total] = [today, this_month, total]
                    .map(|sum| format!("{sum:.*}", if *total < 1.0 { 4 } else { 2 }));
                format!(
                    "{rollouts}; in money {today} today, {this_month} this month and {total} in all"
                )
            }
        };
        lines.add("spent", spent);
        if node.spent.as_ref().is_some_and(|spent| spent.is_capped) {
            lines.add(
                "capped",
                "`money_per_day` or `money_per_month` under [budget] holds work back",
            );
        }
        if self.waiting > 0 {
            lines.add(
                "waiting",
                format!("{}; see `evolvenet review`", count(self.waiting, "decision")),
            );
        }
        if node.stale {
            lines.add(
                "stale",
                "the agent has changed, and what is in use has yet to be tried with it",
            );
        }
        node.trouble.iter().for_each(|trouble| lines.add("trouble", trouble));
    }

    fn aggregator_lines(&self, own: &AggregatorStatus, lines: &mut Lines) {
        let offers = count(own.pending_offers, "offer");
        lines.add(
            "round",
            format!("{} ({}), quorum {}, {offers} pending", own.round, own.phase, own.quorum),
        );
        if !own.invited.is_empty() {
            lines.add("invited", some_of(&own.invited, 20));
        }
        if own.pending_amendments > 0 {
            let changes = count(own.pending_amendments, "change");
            lines
                .add("queued", format!("{changes}, signed once a quorum of members has connected"));
        }
        if !own.should_upgrade.is_empty() {
            let advice =
                "should upgrade evolvenet; until then they install versions, but run no waves";
            lines.add("upgrade", format!("{} {advice}", some_of(&own.should_upgrade, 20)));
        }
        if self.waiting > 0 {
            lines.add("waiting", "a release; see `evolvenet review`");
        }
        let row = |(name, team): (&String, &TeamStatus)| {
            let state = if team.connected { "connected" } else { "away" };
            vec![
                name.clone(),
                team.key.short(),
                state.into(),
                team.address.clone().unwrap_or("dials out".into()),
            ]
        };
        if !own.teams.is_empty() {
            let header = ["team", "key", "state", "address"];
            lines.0 += &format!("\n{}", table(&header, own.teams.iter().map(row), usize::MAX));
        }
    }
}

impl Report for Status {
    fn text(&self) -> String {
        let mut lines = Lines::default();
        lines.add(
            "version",
            format!("{}, with {}", self.version, count(self.adaptations, "adaptation")),
        );
        lines.add("hash", self.hash);
        self.node().into_iter().for_each(|node| lines.add("team", &node.team));
        if let Some(network) = &self.network {
            let process = if self.running {
                format!("running, {} connected", network.connected)
            } else {
                "not running".into()
            };
            lines.add(
                "network",
                format!("{}, {}; {process}", network.id.short(), count(network.members, "member")),
            );
            if let Some((number, hash)) = network.fork {
                let text = format!(
                    "the aggregator's key has signed two histories (version {number}, hash {}); \
                     nothing is installed until its operator runs `evolvenet aggregator rotate-key`",
                    hash.short()
                );
                lines.add("HALTED", text);
            }
        }
        match &self.member {
            Member::Node(node) => self.node_lines(node, &mut lines),
            Member::Aggregator(own) => self.aggregator_lines(own, &mut lines),
        }
        lines.0
    }

    fn json(&self) -> Value {
        let mut parts = vec![json!({
            "role": self.role(),
            "running": self.running,
            "version": self.version,
            "hash": self.hash,
            "adaptations": self.adaptations,
            "waiting": self.waiting,
        })];
        parts.extend(self.network.as_ref().map(|network| {
            json!({
                "members": network.members,
                "connected": network.connected,
                "round": network.round,
                "refused_frames": network.refused_frames,
                "network": network.id,
                "key": network.key,
                "halted": network.fork.is_some(),
            })
        }));
        parts.push(match &self.member {
            Member::Node(node) => json!({
                "team": node.team,
                "rollouts": node.rollouts,
                "money": node.spent.as_ref().map(|spent| json!({
                    "today": spent.today,
                    "this_month": spent.this_month,
                    "total": spent.total,
                    "is_capped": spent.is_capped,
                })),
                "tested": node.tested,
                "left_out": node.left_out.len(),
                "evolving": node.evolving,
                "pin": node.pin,
                "trouble": node.trouble,
                "stale": node.stale,
            }),
            Member::Aggregator(own) => json!({
                "teams": own.teams,
                "should_upgrade": own.should_upgrade,
                "phase": own.phase,
                "quorum": own.quorum,
                "invited": own.invited,
                "pending_offers": own.pending_offers,
            }),
        });
        if let Some((node, link)) = self.node().and_then(|node| Some((node, node.link.as_ref()?))) {
            let locals =
                link.locals.iter().map(|(id, sharing)| json!({"id": id, "sharing": sharing}));
            parts.push(json!({
                "seconds_since_contact": link.seconds_since_contact,
                "newest": link.newest,
                "overlay": {"local": Vec::from_iter(locals), "left_out": node.left_out},
            }));
            parts.extend(link.with_others.map(|(round, counts)| {
                let Estimate { mean, low, high, .. } = estimate(counts);
                json!({"with_others": {"round": round, "change": mean, "low": low, "high": high, "counts": counts}})
            }));
        }
        parts.iter().filter_map(Value::as_object).flat_map(|fields| fields.clone()).collect()
    }
}
