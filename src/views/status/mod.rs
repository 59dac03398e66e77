//! `status`, for a node or an aggregator.

mod metrics;
mod report;

use std::{collections::BTreeMap, path::Path};

use aggregator::Aggregator;
use node::{LeftOut, Node, Sharing, model::Spent};
use protocol::{
    AdaptationId, Counts, Digest, Finding, MemberId, NetworkId, Replica, Time, Version,
};
use serde::{Deserialize, Serialize};

use crate::state::ACCOUNT;

#[derive(Serialize, Deserialize)]
pub struct Status {
    running: bool,
    pub version: u64,
    pub hash: Digest,
    pub adaptations: usize,
    /// The decisions that wait for a person.
    pub waiting: usize,
    pub network: Option<NetworkStatus>,
    pub member: Member,
}

#[derive(Serialize, Deserialize)]
pub enum Member {
    Node(Box<NodeStatus>),
    Aggregator(AggregatorStatus),
}

#[derive(Serialize, Deserialize)]
pub struct NetworkStatus {
    pub id: NetworkId,
    key: MemberId,
    pub members: usize,
    pub connected: usize,
    pub round: u64,
    pub refused_frames: u64,
    /// The number and hash of a version that contradicts another.
    pub fork: Option<(u64, Digest)>,
}

#[derive(Serialize, Deserialize)]
pub struct NodeStatus {
    pub team: String,
    pub rollouts: u64,
    /// `None` if the account cannot be read.
    spent: Option<Spent>,
    pub left_out: BTreeMap<AdaptationId, LeftOut>,
    tested: bool,
    evolving: bool,
    pin: Option<u64>,
    trouble: Option<String>,
    stale: bool,
    pub link: Option<LinkStatus>,
}

/// A node's dealings with its network.
#[derive(Serialize, Deserialize)]
pub struct LinkStatus {
    address: String,
    pub seconds_since_contact: Option<u64>,
    newest: Option<u64>,
    /// When the version was installed, and after which round.
    installed: Option<(Time, u64)>,
    /// The latest round in which this team compared the network's choice with its own edits alone.
    with_others: Option<(u64, Counts)>,
    locals: Vec<(AdaptationId, Sharing)>,
}

#[derive(Serialize, Deserialize)]
pub struct AggregatorStatus {
    round: u64,
    phase: Phase,
    quorum: usize,
    invited: Vec<String>,
    pub pending_offers: usize,
    pending_amendments: usize,
    should_upgrade: Vec<String>,
    teams: BTreeMap<String, TeamStatus>,
}

/// Where the latest round stands.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Phase {
    Offers,
    Trial,
    Review,
    Closed,
}

impl Phase {
    /// From the name that an [`aggregator::Overview`] gives it.
    fn named(name: &str) -> Self {
        serde_json::from_value(name.into()).unwrap_or(Self::Closed)
    }
}

#[derive(Serialize, Deserialize)]
struct TeamStatus {
    key: MemberId,
    address: Option<String>,
    connected: bool,
    version: Option<u64>,
    /// The latest round that the team has answered, and when it last reported.
    last_round: Option<u64>,
    last_reported: Option<Time>,
}

impl NetworkStatus {
    fn of(replica: &Replica) -> Self {
        Self {
            id: replica.network(),
            key: replica.me(),
            members: replica.roster().map_or(0, |roster| roster.members.len()),
            connected: replica.neighbours().count(),
            round: replica.last_round(),
            refused_frames: replica.refused,
            fork: replica.fork().map(|fork| (fork.rival.number, fork.rival.hash())),
        }
    }
}

impl Status {
    fn new(
        version: &Version,
        replica: Option<&Replica>,
        running: bool,
        waiting: usize,
        member: Member,
    ) -> Self {
        let (hash, adaptations, network) =
            (version.hash(), version.entries.len(), replica.map(NetworkStatus::of));
        Self { running, version: version.number, hash, adaptations, waiting, network, member }
    }

    /// `state` is the node's state folder.
    pub fn of_node(node: &Node, state: &Path, running: bool) -> Self {
        let overlay = node.overlay();
        let link = node.membership().zip(node.replica()).map(|(member, replica)| LinkStatus {
            address: member.address.clone(),
            seconds_since_contact: member
                .contact
                .map(|contact| net::now().since(contact).as_secs()),
            newest: replica.version().map(|newest| newest.number),
            installed: member.installed.map(|(_, time)| (time, member.settled)),
            with_others: replica.summaries().rev().find_map(|summary| {
                let is_own =
                    |finding: &&Finding| finding.team == node.team() && finding.is_of_whole();
                Some((summary.round, summary.findings.iter().rfind(is_own)?.counts))
            }),
            locals: overlay
                .locals()
                .map(|local| (local.entry.id(), local.sharing.clone()))
                .collect(),
        });
        let has_untested = overlay.left_out.values().any(|why| *why == LeftOut::Untested);
        let own = NodeStatus {
            team: node.team().into(),
            rollouts: node.meter(),
            spent: Spent::read(&state.join(ACCOUNT)).ok(),
            left_out: overlay.left_out.clone(),
            tested: !has_untested && (node.follows_network() || link.is_none()),
            evolving: node.is_evolving(),
            pin: overlay.pin,
            trouble: node.trouble().map(str::to_owned),
            stale: node.is_stale(),
            link,
        };
        let waiting = node.approvals().len() + usize::from(node.unapproved_base().is_some());
        Self::new(
            &node.history().version(),
            node.replica(),
            running,
            waiting,
            Member::Node(own.into()),
        )
    }

    pub fn of_aggregator(aggregator: &Aggregator, running: bool) -> Self {
        let (replica, overview) = (aggregator.replica(), aggregator.overview(net::now()));
        let hellos: BTreeMap<_, _> = replica.neighbours().collect();
        let team = |(&key, member): (&MemberId, &protocol::Member)| {
            let version = hellos.get(&key).and_then(|hello| Some((*hello)?.version?.0));
            let (address, connected) = (member.address.clone(), replica.is_connected(key));
            let (last_round, last_reported) = aggregator.last_offer(key).unzip();
            let last_reported = last_reported.flatten();
            (
                member.team.clone(),
                TeamStatus { key, address, connected, version, last_round, last_reported },
            )
        };
        let own = AggregatorStatus {
            round: overview.round,
            phase: Phase::named(overview.phase),
            quorum: overview.quorum,
            invited: overview.invited,
            pending_offers: overview.pending_offers,
            pending_amendments: overview.pending_amendments,
            should_upgrade: aggregator.teams_to_upgrade(),
            teams: aggregator.roster().members.iter().map(team).collect(),
        };
        let waiting = (aggregator.waiting_release().is_some()
            && aggregator.queued_decision().is_none()
            && !aggregator.is_release_outdated())
        .into();
        Self::new(&aggregator.version(), Some(replica), running, waiting, Member::Aggregator(own))
    }

    pub fn role(&self) -> &'static str {
        if self.node().is_some() { "node" } else { "aggregator" }
    }

    /// Whether it is an aggregator's, with this team on its roster.
    pub fn has_team(&self, team: &str) -> bool {
        matches!(&self.member, Member::Aggregator(own) if own.teams.contains_key(team))
    }

    pub fn node(&self) -> Option<&NodeStatus> {
        if let Member::Node(node) = &self.member { Some(node) } else { None }
    }
}
