//! `review`: what waits for a person's word, and what the next offer would send.

use std::collections::BTreeMap;

use harness::diff;
use node::{Approval, LeftOut, Permission};
use protocol::{AdaptationId, Digest, Estimated, Offered, Scope, Summary};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Catalogue, Standing, catalogue::evidence_text, estimates::Measured, history::RoundOutcome,
    show::Post,
};
use crate::text::{Report, one_line, some_of};

#[derive(Serialize, Deserialize)]
pub enum Review {
    Node {
        base: Option<NewBase>,
        waiting: Vec<Waiting>,
        left_out: Vec<(AdaptationId, LeftOut, Standing)>,
    },
    Aggregator(Option<Box<Release>>),
}

/// A base from the network with changes that could run something.
#[derive(Serialize, Deserialize)]
pub struct NewBase {
    pub id: Digest,
    pub why: String,
    pub diff: String,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    id: AdaptationId,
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
    /// For each of the summary's outcomes: its estimate, and its diff if it is in the release.
    details: Vec<(Option<Measured>, Option<String>)>,
}

/// The bundles of the next offer, and the diff of each adaptation in them.
#[derive(Serialize, Deserialize)]
pub struct Outgoing {
    bundles: Vec<Offered>,
    diffs: BTreeMap<AdaptationId, String>,
}

impl Catalogue<'_> {
    fn waiting(&self, approval: &Approval) -> Waiting {
        let (adaptation, id) = (&approval.adaptation, approval.adaptation.id());
        let rounds = self
            .summaries
            .iter()
            .filter(|summary| summary.outcomes.iter().any(|outcome| outcome.id == id));
        let claim = rounds
            .flat_map(|summary| &summary.claims)
            .find(|claim| approval.authors.contains(&claim.team));
        let claimed = claim.map(|claim| {
            format!("{} says: {} {}", claim.team, one_line(&claim.subject), claim.counts)
        });
        Waiting {
            id,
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

    pub fn review_of_node(&self, node: &node::Node) -> Review {
        let base = node.unapproved_base().zip(self.replica.and_then(|replica| replica.base()));
        let standings = self.standings();
        Review::Node {
            base: base.map(|((id, why), base)| NewBase {
                id,
                why,
                diff: diff::unified(&self.base, base),
            }),
            waiting: self.approvals.iter().map(|approval| self.waiting(approval)).collect(),
            left_out: self
                .left_out
                .iter()
                .map(|(id, why)| (*id, why.clone(), standings.of(*id)))
                .collect(),
        }
    }

    pub fn review_of_aggregator(&self, aggregator: &aggregator::Aggregator) -> Review {
        Review::Aggregator(self.release.map(|(version, summary)| {
            let detail = |id| {
                (
                    self.estimates.of(id).cloned(),
                    version.entry(id).map(|entry| self.diff_of(&entry.adaptation)),
                )
            };
            Box::new(Release {
                hash: version.hash(),
                version: version.number,
                summary: summary.clone(),
                estimates: aggregator.waiting_estimates().to_vec(),
                details: summary.outcomes.iter().map(|outcome| detail(outcome.id)).collect(),
            })
        }))
    }

    pub fn outgoing(&self, bundles: Vec<Offered>) -> Outgoing {
        let all = bundles.iter().flat_map(|bundle| &bundle.adaptations);
        Outgoing { diffs: all.map(|one| (one.id(), self.diff_of(one))).collect(), bundles }
    }
}

impl Waiting {
    fn text(&self) -> String {
        let (id, [why, reason]) = (self.id, [&self.why, &self.reason].map(one_line));
        let claim = one_line(&self.claim);
        let to = if self.to == Permission::Run { "run" } else { "sent" };
        let mut text = format!("{}  waits to be {to}: {why}\n", id.short());
        text += &format!("  by        {}\n", some_of(&self.authors, 5));
        text += &format!("  reason    {reason}\n  claims    {claim}\n");
        text += &format!("  evidence  {}\n", self.evidence.as_deref().unwrap_or("none yet"));
        text.extend(self.estimate.as_ref().map(|estimate| estimate.text("  ")));
        text.extend(self.board.iter().map(Post::to_string));
        text + self.diff.as_str() + "\n"
    }
}

impl Release {
    fn text(&self) -> String {
        let (summary, hash) = (&self.summary, self.hash.short());
        let mut text = format!("Version {} waits, with the hash {hash}.\n\n", self.version);
        for finding in summary.claims.iter().chain(&summary.findings) {
            text +=
                &format!("{}: {} {}\n", finding.team, one_line(&finding.subject), finding.counts);
        }
        for (outcome, (estimate, diff)) in summary.outcomes.iter().zip(&self.details) {
            let RoundOutcome { id, authors, fate, scope, reason, .. } =
                RoundOutcome::new(summary, outcome);
            text += &format!(
                "\n{}  by {}: {}\n",
                id.short(),
                some_of(&authors, 5),
                one_line(format!("{fate} ({scope}), {reason}"))
            );
            text.extend(estimate.as_ref().map(|estimate| estimate.text("  ")));
            text.extend(diff.as_deref());
        }
        format!(
            "{text}\nDecide with `evolvenet review approve {hash}` or `evolvenet review veto {hash}`."
        )
    }
}

impl Report for Review {
    fn text(&self) -> String {
        const NOTHING: &str = "Nothing waits for you.\n";
        let (base, waiting, left_out) = match self {
            Self::Aggregator(release) => {
                return release.as_deref().map_or(NOTHING.into(), Release::text);
            }
            Self::Node { base, waiting, left_out } => (base, waiting, left_out),
        };
        let base = base.iter().map(|NewBase { id, why, diff }| {
            format!("{}  a new base waits to be run: {why}\n{diff}\n", id.short())
        });
        let mut text: String = base.chain(waiting.iter().map(Waiting::text)).collect();
        text += match text.is_empty() {
            true => NOTHING,
            false => "Decide with `evolvenet review approve ID` or `evolvenet review veto ID`.\n",
        };
        text.extend(left_out.iter().map(|(id, _, standing)| {
            format!("{} is left out: {}\n", id.short(), one_line(standing))
        }));
        text
    }

    fn json(&self) -> Value {
        match self {
            Self::Aggregator(release) => {
                let one = |release: &Release| {
                    let Release { hash, version, summary, estimates, .. } = release;
                    json!({"id": hash, "version": version, "summary": summary, "estimates": estimates})
                };
                json!({"waiting": Vec::from_iter(release.as_deref().map(one))})
            }
            Self::Node { base, waiting, left_out } => {
                let base = base.iter().map(|NewBase { id, why, diff }| json!({"id": id, "to": Permission::Run, "why": why, "diff": diff}));
                json!({
                    "waiting": Vec::from_iter(base.chain(waiting.iter().map(|one| json!(one)))),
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
                    one_line(&one.claim),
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
