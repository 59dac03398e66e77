//! `status`, for a node or an aggregator.

use std::time::Duration;

use aggregator::Aggregator;
use node::{LeftOut, Node, Sharing};
use protocol::{Finding, Replica, Version};
use serde_json::json;

use super::catalogue::{date, mean_change};
use crate::output::{Output, count, some_of, table};

fn line(output: &mut Output, label: &str, text: impl std::fmt::Display) {
    output.text += &format!("{label:<11} {text}\n");
}

fn of_version(role: &str, version: &Version, running: bool) -> Output {
    let json = json!({"role": role, "running": running, "version": version.number, "hash": version.hash(), "adaptations": version.entries.len()});
    let mut output = Output::new(json, "");
    line(
        &mut output,
        "version",
        format!("{}, with {}", version.number, count(version.entries.len(), "adaptation")),
    );
    line(&mut output, "hash", version.hash());
    output
}

fn add_network(output: &mut Output, replica: &Replica, running: bool) {
    let (members, connected) =
        (replica.roster().map_or(0, |roster| roster.members.len()), replica.neighbours().count());
    let process =
        if running { format!("running, {connected} connected") } else { "not running".into() };
    line(
        output,
        "network",
        format!("{}, {}; {process}", replica.network().short(), count(members, "member")),
    );
    for (key, value) in [
        ("members", members as u64),
        ("connected", connected as u64),
        ("round", replica.last_round()),
        ("refused_frames", replica.refused),
    ] {
        output.json[key] = value.into();
    }
    (output.json["network"], output.json["key"], output.json["halted"]) =
        (json!(replica.network()), json!(replica.me()), json!(replica.fork().is_some()));
    if let Some(fork) = replica.fork() {
        let (number, hash) = (fork.rival.number, fork.rival.hash().short());
        line(
            output,
            "HALTED",
            format!(
                "the aggregator's key has signed two histories (version {number}, hash {hash}); \
                 nothing is installed until its operator runs `evolvenet aggregator rotate-key`"
            ),
        );
    }
}

pub fn of_node(node: &Node, running: bool) -> Output {
    let (version, overlay) = (node.history().version(), node.overlay());
    let mut output = of_version("node", &version, running);
    line(&mut output, "team", node.team());
    let waiting = node.waiting().len() + usize::from(node.unapproved_base().is_some());
    let untested = overlay.left_out.values().filter(|why| **why == LeftOut::Untested).count();
    let tested = untested == 0 && (node.follows_network() || node.membership().is_none());
    for (key, value) in [
        ("team", json!(node.team())),
        ("waiting", json!(waiting)),
        ("rollouts", json!(node.meter())),
        ("tested", json!(tested)),
        ("left_out", json!(overlay.left_out.len())),
        ("evolving", json!(node.is_evolving())),
        ("pin", json!(overlay.pin)),
        ("trouble", json!(node.trouble())),
        ("stale", json!(node.is_stale())),
    ] {
        output.json[key] = value;
    }
    if let (Some(member), Some(replica)) = (node.membership(), node.replica()) {
        add_network(&mut output, replica, running);
        let silence = member.contact.map(|contact| net::now().since(contact).as_secs());
        let ago = |seconds: u64| {
            if seconds < 120 {
                "within the last two minutes".into()
            } else {
                format!(
                    "{} ago",
                    humantime::format_duration(Duration::from_secs(seconds / 60 * 60))
                )
            }
        };
        line(
            &mut output,
            "aggregator",
            format!(
                "{}, {}",
                member.address,
                silence
                    .map_or("never heard".into(), |seconds| format!("last heard {}", ago(seconds)))
            ),
        );
        let newest = replica.version().map(|newest| newest.number);
        let behind = newest
            .filter(|newest| *newest > version.number)
            .map_or(String::new(), |newest| format!("; version {newest} is out"));
        let installed = member.installed.map_or("nothing yet".into(), |(_, time)| {
            format!("{} UTC, after round {}{behind}", date(time), member.settled)
        });
        line(&mut output, "installed", installed);
        line(
            &mut output,
            "tested",
            if tested {
                "yes, on this team's hidden tasks".into()
            } else {
                format!("no; {} left out until then", count(untested, "adaptation"))
            },
        );
        let fared = replica.summaries().rev().find_map(|summary| {
            let is_own = |finding: &&Finding| {
                finding.team == node.team() && finding.subject == Finding::WHOLE
            };
            Some((summary.round, summary.findings.iter().rfind(is_own)?.counts))
        });
        if let Some((round, counts)) = fared {
            let change = mean_change(counts);
            let moved = [(1.0, counts.fixed), (-1.0, counts.broke), (0.0, u32::MAX)];
            let gains =
                moved.into_iter().flat_map(|(gain, tasks)| (0..tasks).map(move |_| (gain, 1)));
            let node::stats::Interval { mean, low, high, .. } = node::stats::paired(
                &Vec::from_iter(gains.take(counts.tasks.min(1 << 20) as usize)),
            );
            // Counts do not say how far each task moved, so the interval is that of whole scores.
            let estimate = protocol::Estimate {
                mean: change,
                low: (low - mean + change).max(-1.0),
                high: (high - mean + change).min(1.0),
                pairs: counts.tasks,
            };
            let text = format!(
                "in round {round}, with the network's choice against this team's own edits alone: \
                 {estimate}; it {counts} hidden tasks"
            );
            line(&mut output, "compared", text);
            output.json["with_others"] = json!({"round": round, "change": change, "low": estimate.low, "high": estimate.high, "counts": counts});
        }
        let locals: Vec<_> = overlay
            .locals()
            .map(|local| json!({"id": local.entry.id(), "sharing": local.sharing}))
            .collect();
        let private =
            overlay.locals().filter(|local| matches!(local.sharing, Sharing::Private(_))).count();
        if !locals.is_empty() || !overlay.left_out.is_empty() {
            line(
                &mut output,
                "overlay",
                format!(
                    "{} local ({private} private), {} left out",
                    locals.len(),
                    overlay.left_out.len()
                ),
            );
        }
        overlay
            .pin
            .into_iter()
            .for_each(|pin| line(&mut output, "pinned", format!("at version {pin}")));
        (output.json["seconds_since_contact"], output.json["newest"]) =
            (json!(silence), json!(newest));
        output.json["overlay"] = json!({"local": locals, "left_out": overlay.left_out});
    } else if node.is_evolving() {
        line(
            &mut output,
            "evolve",
            if running { "is running" } else { "was interrupted; run it again to resume" },
        );
    }
    if waiting > 0 {
        line(
            &mut output,
            "waiting",
            format!("{}; see `evolvenet review`", count(waiting, "decision")),
        );
    }
    if node.is_stale() {
        line(
            &mut output,
            "stale",
            "the agent has changed, and what is in use has yet to be tried with it",
        );
    }
    node.trouble().into_iter().for_each(|trouble| line(&mut output, "trouble", trouble));
    output
}

pub fn of_aggregator(aggregator: &Aggregator, running: bool) -> Output {
    let (replica, overview) = (aggregator.replica(), aggregator.overview(net::now()));
    let mut output = of_version("aggregator", &aggregator.version(), running);
    add_network(&mut output, replica, running);
    line(
        &mut output,
        "round",
        format!(
            "{} ({}), quorum {}, {} pending",
            overview.round,
            overview.phase,
            overview.quorum,
            count(overview.pending_offers, "offer")
        ),
    );
    if !overview.invited.is_empty() {
        line(&mut output, "invited", some_of(&overview.invited, 20));
    }
    if overview.pending_amendments > 0 {
        line(
            &mut output,
            "queued",
            format!(
                "{}, signed once a quorum of members has connected",
                count(overview.pending_amendments, "change")
            ),
        );
    }
    let outdated = aggregator.teams_to_upgrade();
    if !outdated.is_empty() {
        let text = "should upgrade evolvenet; until then they install versions, but run no waves";
        line(&mut output, "upgrade", format!("{} {text}", some_of(&outdated, 20)));
    }
    let waiting = aggregator.waiting_release().is_some();
    if waiting {
        line(&mut output, "waiting", "a release; see `evolvenet review`");
    }
    let (mut teams, mut rows) = (serde_json::Map::new(), Vec::new());
    for (id, member) in &aggregator.roster().members {
        let held = replica
            .neighbours()
            .find(|(peer, _)| peer == id)
            .and_then(|(_, hello)| hello?.version)
            .map(|(number, _)| number);
        teams.insert(member.team.clone(), json!({"key": id, "address": member.address, "connected": replica.is_connected(*id), "version": held}));
        let state = if replica.is_connected(*id) { "connected" } else { "away" };
        rows.push(vec![
            member.team.clone(),
            id.short(),
            state.into(),
            member.address.clone().unwrap_or("dials out".into()),
        ]);
    }
    rows.sort();
    if !rows.is_empty() {
        output.text +=
            &format!("\n{}", table(&["team", "key", "state", "address"], rows, usize::MAX));
    }
    for (key, value) in [
        ("teams", json!(teams)),
        ("should_upgrade", json!(outdated)),
        ("waiting", json!(u8::from(waiting))),
        ("phase", json!(overview.phase)),
        ("quorum", json!(overview.quorum)),
        ("invited", json!(overview.invited)),
        ("pending_offers", json!(overview.pending_offers)),
    ] {
        output.json[key] = value;
    }
    output
}
