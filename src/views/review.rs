//! `review`: what waits for a person's word, and what the next offer would send.

use std::collections::BTreeMap;

use harness::diff;
use node::{Approval, LeftOut, Permission};
use protocol::{AdaptationId, Digest, Entry, Estimated, Offered, Scope, Summary, Version};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Catalogue, Standing,
    catalogue::{evidence_text, headline, tasks_in},
    estimates::Measured,
    gains::{Gain, Gains},
    holders::{Explainer, Holders},
    proposals::Proposals,
    show::Post,
};
use crate::text::{Report, count, one_line, some_of};

#[derive(Serialize, Deserialize)]
pub enum Review {
    Node {
        base: Option<NewBase>,
        waiting: Vec<Waiting>,
        left_out: Vec<(AdaptationId, LeftOut, Standing)>,
    },
    Aggregator {
        release: Option<Box<Release>>,
        /// The number of the version whose veto can be undone.
        vetoed: Option<u64>,
    },
}

/// A base from the network with changes that could run something.
#[derive(Serialize, Deserialize)]
pub struct NewBase {
    pub id: Digest,
    pub why: String,
    pub diff: String,
    pub is_vetoed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    id: AdaptationId,
    /// The same for all parts of one proposal.
    proposal: AdaptationId,
    to: Permission,
    why: String,
    authors: Vec<String>,
    reason: String,
    claim: Scope,
    evidence: Option<String>,
    estimate: Option<Measured>,
    board: Vec<Post>,
    diff: String,
}

#[derive(Serialize, Deserialize)]
pub struct Release {
    pub hash: Digest,
    pub version: u64,
    summary: Summary,
    estimates: Vec<Estimated>,
    /// Whether the operator has approved or vetoed it, if that has yet to be signed.
    approved: Option<bool>,
    /// Whether a change is queued that discards it.
    is_outdated: bool,
    gains: Vec<Gain>,
    /// Each with why each team would have it or not, and its diff.
    changes: Vec<(Change, Vec<Holders>, String)>,
}

/// What a release would do with one adaptation.
#[derive(Serialize, Deserialize)]
pub struct Change {
    id: AdaptationId,
    text: String,
}

/// The bundles of the next offer, and the diff of each adaptation in them.
#[derive(Serialize, Deserialize)]
pub struct Outgoing {
    bundles: Vec<Offered>,
    diffs: BTreeMap<AdaptationId, String>,
}

impl Catalogue<'_> {
    fn waiting(&self, approval: &Approval, proposals: &Proposals) -> Waiting {
        let (adaptation, id) = (&approval.adaptation, approval.adaptation.id());
        let rounds = self
            .summaries
            .iter()
            .filter(|summary| summary.outcomes.iter().any(|outcome| outcome.id == id));
        let claim = rounds
            .flat_map(|summary| &summary.claims)
            .find(|claim| approval.authors.contains(&claim.team));
        let claimed = claim.map(|claim| {
            format!("{} says that on its own hidden tasks, its offer {}", claim.team, claim.counts)
        });
        Waiting {
            id,
            proposal: proposals.first_part(id),
            to: approval.to,
            why: approval.why.clone(),
            authors: approval.authors.clone(),
            reason: adaptation.reason.to_string(),
            claim: adaptation.claim.clone(),
            evidence: approval.evidence.as_ref().map(evidence_text).or(claimed),
            estimate: self.estimates.of(id).cloned(),
            board: self.posts(id),
            diff: self.diff_of(adaptation),
        }
    }

    /// The network's base that the owner has not approved.
    pub(super) fn new_base(&self, node: &node::Node) -> Option<NewBase> {
        let (vetoed, diff) = (node.vetoed_base(), |base| diff::unified(&self.base, base));
        let (is_vetoed, (id, why)) = (vetoed.is_some(), vetoed.or(node.unapproved_base())?);
        Some(NewBase { id, why, diff: diff(self.replica?.base()?), is_vetoed })
    }

    pub fn review_of_node(&self, node: &node::Node) -> Review {
        let (standings, proposals) = (self.standings(), Proposals::of(self));
        Review::Node {
            base: self.new_base(node),
            waiting: self
                .approvals
                .iter()
                .map(|approval| self.waiting(approval, &proposals))
                .collect(),
            left_out: self
                .left_out
                .iter()
                .map(|(id, why)| (*id, why.clone(), standings.of(*id)))
                .collect(),
        }
    }

    /// How a release differs from the current version.
    pub(super) fn changes_in(&self, next: &Version) -> Vec<Change> {
        let change = |entry: &Entry, what: &str, scope: String| {
            let authors = some_of(&Vec::from_iter(entry.authors.iter()), 5);
            let text = format!("{what} {}, by {authors}{scope}", headline(&entry.adaptation));
            Change { id: entry.id(), text: one_line(text) }
        };
        let kept = next.entries.iter().filter_map(|entry| {
            let scope = tasks_in(&entry.scope);
            match self.version.entry(entry.id()) {
                None => Some(change(entry, "Adds", format!(", for {scope}"))),
                Some(old) if old.scope == entry.scope => None,
                Some(old) => Some(change(
                    entry,
                    "Moves",
                    format!(", from {} to {scope}", tasks_in(&old.scope)),
                )),
            }
        });
        let gone = self.version.entries.iter().filter(|entry| !next.covers(entry.id()));
        kept.chain(gone.map(|entry| change(entry, "Takes out", String::new()))).collect()
    }

    pub fn review_of_aggregator(&self, aggregator: &aggregator::Aggregator) -> Review {
        let release = self.release.map(|(version, summary)| {
            let (gains, standings) = (Gains::new(self), self.standings());
            let explainer = Explainer::new(self, &gains, &standings);
            let detail = |change: Change| {
                let entry = version.entry(change.id).or(self.version.entry(change.id));
                let diff = entry.map(|entry| self.diff_of(&entry.adaptation)).unwrap_or_default();
                let holders = explainer.holders_in(version, change.id);
                (change, holders, diff)
            };
            Box::new(Release {
                hash: version.hash(),
                version: version.number,
                summary: summary.clone(),
                estimates: aggregator.waiting_estimates().to_vec(),
                approved: aggregator.queued_decision(),
                is_outdated: self.is_release_outdated,
                gains: gains.by_team(&gains.held_in(version, &self.base)),
                changes: self.changes_in(version).into_iter().map(detail).collect(),
            })
        });
        Review::Aggregator { release, vetoed: aggregator.vetoed_release().map(|next| next.number) }
    }

    pub fn outgoing(&self, bundles: Vec<Offered>) -> Outgoing {
        let all = bundles.iter().flat_map(|bundle| &bundle.adaptations);
        Outgoing { diffs: all.map(|one| (one.id(), self.diff_of(one))).collect(), bundles }
    }
}

impl Waiting {
    fn text(&self) -> String {
        let (id, [why, reason]) = (self.id, [&self.why, &self.reason].map(one_line));
        let claim = tasks_in(&self.claim);
        let to = if self.to == Permission::Run { "run" } else { "sent" };
        let mut text = format!("{}  waits to be {to}: {why}\n", id.short());
        text += &format!("  by        {}\n", some_of(&self.authors, 5));
        text += &format!("  reason    {reason}\n  meant for {claim}\n");
        text += &format!("  evidence  {}\n", self.evidence.as_deref().unwrap_or("none yet"));
        text.extend(self.estimate.as_ref().map(|estimate| estimate.text("  ")));
        let of_network = self.estimate.iter().filter(|estimate| estimate.is_of_network());
        text.extend(of_network.map(|estimate| estimate.caveats(self.to == Permission::Run, "  ")));
        text.extend(self.board.iter().map(Post::to_string));
        text + self.diff.as_str() + "\n"
    }
}

impl Release {
    fn text(&self) -> String {
        let (number, hash) = (self.version, self.hash.short());
        let mut text = format!(
            "Version {number} waits, with the hash {hash}.\n\nWith it, the estimated gain on each team's \
             hidden tasks, against the base with no adaptation:\n"
        );
        text.extend(self.gains.iter().map(|gain| format!("  {}\n", gain.text())));
        for (change, holders, diff) in &self.changes {
            text += &format!("\n{}. Once it is released:\n", change.text);
            text.extend(holders.iter().map(|holders| format!("  {}\n", holders.text())));
            text += diff;
        }
        let is_change = |id| self.changes.iter().any(|(change, ..)| change.id == id);
        let dropped =
            self.summary.outcomes.iter().filter(|one| one.scope.is_nowhere() && !is_change(one.id));
        for outcome in dropped {
            let (id, authors) =
                (outcome.id.short(), some_of(&Vec::from_iter(outcome.authors.iter()), 5));
            text += &format!(
                "\nLeaves out {id}, by {authors}: {}.\n",
                one_line(self.summary.reason(outcome))
            );
        }
        text + "\n" + match self.approved {
            None | Some(true) if self.is_outdated => "A revert or a new base is queued, which discards this release. The round is then run again.".into(),
            None => format!("Decide with `evolvenet review approve {hash}` or `evolvenet review veto {hash}`."),
            Some(true) => "You have approved it. It is released once the aggregator runs and enough teams have connected.".into(),
            Some(false) => "You have vetoed it; `evolvenet review undo` takes that back.".into(),
        }.as_str()
    }
}

/// The parts of each proposal together, with the one command that decides them all.
fn proposals_text(waiting: &[Waiting]) -> String {
    let mut proposals: Vec<Vec<&Waiting>> = Vec::new();
    for one in waiting {
        match proposals.iter_mut().find(|parts| parts[0].proposal == one.proposal) {
            Some(parts) => parts.push(one),
            None => proposals.push(vec![one]),
        }
    }
    let text = |parts: &Vec<&Waiting>| {
        let ids = Vec::from_iter(parts.iter().map(|part| part.id.short())).join(" ");
        let head =
            (parts.len() > 1).then(|| format!("One proposal in {}:\n", count(parts.len(), "part")));
        head.into_iter()
            .chain(parts.iter().map(|part| part.text()))
            .chain([decide(&ids)])
            .collect::<String>()
    };
    proposals.iter().map(text).collect()
}

fn decide(ids: &str) -> String {
    format!("Decide with `evolvenet review approve {ids}` or `evolvenet review veto {ids}`.\n\n")
}

impl Report for Review {
    fn text(&self) -> String {
        const NOTHING: &str = "Nothing waits for you.\n";
        let (base, waiting, left_out) = match self {
            Self::Aggregator { release: Some(release), .. } => return release.text(),
            Self::Aggregator { vetoed: Some(number), .. } => {
                return format!(
                    "{NOTHING}You vetoed version {number}; `evolvenet review undo` brings it back.\n"
                );
            }
            Self::Aggregator { .. } => return NOTHING.into(),
            Self::Node { base, waiting, left_out } => (base, waiting, left_out),
        };
        let mut text = String::new();
        if let Some(NewBase { id, why, diff, is_vetoed: false }) = base {
            text += &format!(
                "{}  a new base waits to be run: {why}\n{diff}\n{}",
                id.short(),
                decide(&id.short())
            );
        }
        text += &proposals_text(waiting);
        text.extend(text.is_empty().then_some(NOTHING));
        if let Some(NewBase { id, is_vetoed: true, .. }) = base {
            text += &format!(
                "You vetoed the network's base {0}, so this team installs no newer version; `evolvenet review \
                 undo {0}` takes that back.\n",
                id.short()
            );
        }
        text.extend(left_out.iter().map(|(id, _, standing)| {
            format!("{} is left out: {}\n", id.short(), one_line(standing))
        }));
        text
    }

    fn json(&self) -> Value {
        match self {
            Self::Aggregator { release, vetoed } => {
                let one = |release: &Release| {
                    let Release {
                        hash,
                        version,
                        summary,
                        estimates,
                        gains,
                        approved,
                        is_outdated,
                        ..
                    } = release;
                    json!({
                        "id": hash,
                        "version": version,
                        "summary": summary,
                        "estimates": estimates,
                        "gains": gains,
                        "approved": approved,
                        "outdated": is_outdated,
                    })
                };
                json!({"waiting": Vec::from_iter(release.as_deref().map(one)), "vetoed_version": vetoed})
            }
            Self::Node { base, waiting, left_out } => {
                let (vetoed, open): (Vec<_>, Vec<_>) = base.iter().partition(|base| base.is_vetoed);
                let open = open.iter().map(|NewBase { id, why, diff, .. }| json!({"id": id, "to": Permission::Run, "why": why, "diff": diff}));
                json!({
                    "waiting": Vec::from_iter(open.chain(waiting.iter().map(|one| json!(one)))),
                    "vetoed_base": vetoed.first().map(|base| base.id),
                    "left_out": BTreeMap::from_iter(left_out.iter().map(|(id, why, _)| (id, why))),
                    "standings": BTreeMap::from_iter(left_out.iter().map(|(id, _, standing)| (id, standing))),
                })
            }
        }
    }
}

impl Report for Outgoing {
    fn text(&self) -> String {
        let mut text = String::new();
        for bundle in &self.bundles {
            text += &format!("evidence  {}\n", evidence_text(&bundle.evidence));
            for one in &bundle.adaptations {
                let diff = self.diffs.get(&one.id()).map_or("", String::as_str);
                text += &format!(
                    "{}  {}, for {}: {}\n{diff}\n",
                    one.id().short(),
                    one.kind(),
                    tasks_in(&one.claim),
                    one_line(&one.reason)
                );
            }
        }
        if text.is_empty() { "Nothing is ready to be sent.".into() } else { text }
    }

    fn json(&self) -> Value {
        json!({"bundles": self.bundles})
    }
}
