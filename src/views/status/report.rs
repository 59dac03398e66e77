//! A status as text and as JSON.

use std::{fmt::Display, time::Duration};

use node::{LeftOut, Sharing, model::Spent, stats};
use protocol::{Counts, Estimate};
use serde_json::{Value, json};

use super::{AggregatorStatus, LinkStatus, Member, NodeStatus, Phase, Status, TeamStatus};
use crate::{
    text::{Report, count, count_with, date, nonzero, some_of, table, with_adaptations},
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
            None => "not reached yet".into(),
            Some(..120) => "heard from in the last two minutes".into(),
            Some(seconds) => {
                let minutes = Duration::from_secs(seconds / 60 * 60);
                format!("last heard from {} ago", humantime::format_duration(minutes))
            }
        };
        lines.add("aggregator", format!("{}, {heard}", link.address));
        let newer = link.newest.filter(|newest| *newest > self.version);
        let behind =
            newer.map_or(String::new(), |newest| format!("; the network is at version {newest}"));
        let installed = link.installed.map(|(time, round)| match round {
            0 => format!("this version at {} UTC{behind}", date(time)),
            _ => {
                format!("this version at {} UTC; up to date with round {round}{behind}", date(time))
            }
        });
        lines.add("installed", installed.as_deref().unwrap_or("nothing yet"));
        let untested = node.left_out.values().filter(|why| **why == LeftOut::Untested).count();
        match (node.tested, untested) {
            (true, _) if self.adaptations == 0 => {}
            (true, _) => lines.add("tested", "yes, on this team's hidden tasks"),
            (false, 0) => {}
            (false, _) => lines.add(
                "tested",
                format!(
                    "not yet; {} left out until this team's hidden tasks have run",
                    count_with(untested, "adaptation", ["is", "are"])
                ),
            ),
        }
        if let Some((round, counts)) = link.with_others {
            let (moved, change) = (counts.of("hidden task"), estimate(counts));
            lines.add(
                "compared",
                format!(
                    "against this team's own edits alone, the other teams' changes of round {round} \
                     {moved}: {change}"
                ),
            );
        }
        let is_private = |(_, sharing): &&(_, Sharing)| matches!(sharing, Sharing::Private(_));
        let private = link.locals.iter().filter(is_private).count();
        let (shared, left_out) = (link.locals.len() - private, node.left_out.len());
        let differences = [
            (shared, format!("adds {} not yet in it", count(shared, "adaptation"))),
            (private, format!("adds {}", count(private, "private adaptation"))),
            (left_out, format!("leaves out {}", count(left_out, "adaptation"))),
        ];
        if let Some(differences) = nonzero(differences) {
            lines.add("differs", format!("from the network's version, this team {differences}"));
        }
        if let Some(pin) = node.pin {
            lines.add(
                "pinned",
                format!("at version {pin}; `evolvenet review unpin` lets newer ones in"),
            );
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
            Some(spent) if spent.total == 0.0 && node.rollouts == 0 => "nothing yet".into(),
            Some(spent) if spent.total == 0.0 => format!("{rollouts}; the agent reported no price"),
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
                "`money_per_day` or `money_per_month` under [budget] holds work back; wait, or raise it",
            );
        }
        if self.waiting > 0 {
            lines.add(
                "waiting",
                format!(
                    "{} your approval; see `evolvenet review`",
                    count_with(self.waiting, "change", ["needs", "need"])
                ),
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
        let round = own.round;
        let mut text = match own.phase {
            Phase::Closed if round == 0 => "none has run yet".into(),
            Phase::Closed => format!("{round} is over"),
            Phase::Review => format!("{round} has made a version, which is not released yet"),
            _ if !self.running => {
                format!("{round} was interrupted, and opens again on the next run")
            }
            Phase::Offers => {
                format!("{round} is open: the teams are evolving and making their offers")
            }
            Phase::Trial => format!("{round} is open: the teams are testing the offers"),
        };
        if own.pending_offers > 0 && own.phase != Phase::Review {
            let offers = count_with(own.pending_offers, "offer", ["awaits", "await"]);
            text += &format!("; {offers} a decision");
        }
        // A stopped aggregator does not know the --quorum that it ran with.
        if self.running {
            text += &format!("; a round needs {}", count(own.quorum, "team"));
        }
        lines.add("round", text);
        if !own.invited.is_empty() {
            lines.add("invited", format!("and not joined yet: {}", some_of(&own.invited, 20)));
        }
        if own.pending_amendments > 0 {
            let changes = count(own.pending_amendments, "change");
            lines.add(
                "queued",
                format!(
                    "{changes} of yours, released once the aggregator runs and enough teams connect"
                ),
            );
        }
        if !own.should_upgrade.is_empty() {
            let advice =
                "should upgrade evolvenet; until then they install versions, but test few offers";
            lines.add("upgrade", format!("{} {advice}", some_of(&own.should_upgrade, 20)));
        }
        if self.waiting > 0 {
            lines.add("waiting", "a new version needs your approval; see `evolvenet review`");
        }
        if !own.teams.is_empty() {
            lines.0 += &format!("\n{}", self.team_table(own));
        } else if own.invited.is_empty() {
            lines.add("teams", "none yet; `evolvenet aggregator invite` adds one");
        }
    }

    /// Only a running aggregator knows who is connected.
    fn team_table(&self, own: &AggregatorStatus) -> String {
        let row = |(name, team): (&String, &TeamStatus)| {
            let state = if team.connected { "connected" } else { "not connected" };
            let reported = match (team.last_reported, team.last_round) {
                (Some(time), Some(round @ 1..)) => format!("{} UTC, in round {round}", date(time)),
                (Some(time), _) => format!("{} UTC", date(time)),
                (None, Some(round @ 1..)) => format!("in round {round}"),
                (None, _) => "not yet".into(),
            };
            let address = team.address.clone().unwrap_or("none; it dials out".into());
            let mut row = vec![name.clone(), team.key.short(), reported, address];
            row.extend(self.running.then(|| state.into()));
            row
        };
        let mut header = vec!["team", "key", "last reported", "address"];
        header.extend(self.running.then_some("state"));
        table(&header, own.teams.iter().map(row), usize::MAX)
    }
}

impl Report for Status {
    fn text(&self) -> String {
        let mut lines = Lines::default();
        lines.add("version", format!("{}, {}", self.version, with_adaptations(self.adaptations)));
        lines.add("hash", self.hash);
        self.node().into_iter().for_each(|node| lines.add("team", &node.team));
        if let Some(network) = &self.network {
            let teams =
                (network.members > 0).then(|| format!(", with {}", count(network.members, "team")));
            lines.add("network", format!("{}{}", network.id.short(), teams.unwrap_or_default()));
            let process = match (&self.member, self.running, network.connected) {
                (Member::Node(_), false, _) => {
                    "this node is not running; `evolvenet node run` starts it".into()
                }
                (Member::Node(_), true, 0) => {
                    "this node is running, but reaches no other member".into()
                }
                (Member::Node(_), true, peers) => format!(
                    "this node is running, and connected to {}",
                    count(peers, "other member")
                ),
                (Member::Aggregator(_), false, _) => {
                    "the aggregator is not running; `evolvenet aggregator run` starts it".into()
                }
                (Member::Aggregator(_), true, 0) => {
                    "the aggregator is running; no team is connected".into()
                }
                (Member::Aggregator(_), true, teams) => format!(
                    "the aggregator is running; {} connected",
                    count_with(teams, "team", ["is", "are"])
                ),
            };
            lines.add("process", process);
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
