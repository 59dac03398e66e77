//! The page's list of adaptations.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use node::Record;
use protocol::{Adaptation, AdaptationId, Finding, Kind, Outcome, Scope, Summary, TEAM};
use serde::{Deserialize, Serialize};

use crate::{
    text::{printable, word},
    views::{
        Catalogue,
        catalogue::{bare_diff, evidence_text},
    },
};

const MOST: usize = 4000;
/// Past this many, diffs are shown without their context, which takes too long to work out.
const WITH_CONTEXT: usize = 200;
const FINDINGS_SHOWN: usize = 6;

#[derive(Serialize, Deserialize)]
pub struct Item {
    id: AdaptationId,
    kind: Option<Kind>,
    files: Option<String>,
    authors: Vec<String>,
    scope: Option<Scope>,
    reason: String,
    /// The name of its standing, and then all of it in words.
    state: String,
    standing: String,
    /// Why it waits for the owner, to be run or to be sent.
    waits: Option<String>,
    may_veto: bool,
    diff: Option<String>,
    evidence: Vec<String>,
    outcomes: Vec<String>,
    comments: Vec<String>,
}

fn trimmed_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| line.trim().to_owned())
}

fn evidence(
    view: &Catalogue,
    id: AdaptationId,
    records: &[&Record],
    rounds: &[(&Summary, &Outcome)],
) -> Vec<String> {
    let own = records.iter().filter_map(|record| record.evidence.as_ref());
    let mut lines: Vec<_> =
        own.map(|one| format!("This team's tasks: {}", evidence_text(one))).collect();
    if let Some(estimate) = view.estimates.of(id) {
        lines.extend(trimmed_lines(&estimate.text("")));
    }
    for (summary, outcome) in rounds {
        let bears = |finding: &&Finding| {
            !finding.is_of_whole()
                && finding.authors.iter().any(|author| outcome.authors.contains(author))
        };
        let claims = summary.claims.iter().filter(|claim| outcome.authors.contains(&claim.team));
        let findings = claims.chain(summary.findings.iter().filter(bears)).take(FINDINGS_SHOWN);
        lines.extend(findings.map(|one| format!("{}: {} {}", one.team, one.subject, one.counts)));
    }
    lines
}

/// Those that no round has decided come first, then the latest rounds'. Also how many are left out.
pub fn list(view: &Catalogue) -> (Vec<Item>, usize) {
    let mut rounds: BTreeMap<AdaptationId, Vec<(&Summary, &Outcome)>> = BTreeMap::new();
    for summary in &view.summaries {
        summary
            .outcomes
            .iter()
            .for_each(|one| rounds.entry(one.id).or_default().push((summary, one)));
    }
    let known: BTreeMap<_, _> = view.known().map(|one| (one.id(), one)).collect();
    let entries: BTreeMap<_, _> = view.entries.iter().map(|entry| (entry.id(), entry)).collect();
    let standings = view.standings();
    let diff = |one: &Adaptation| {
        printable(&if entries.len() > WITH_CONTEXT { bare_diff(one) } else { view.diff_of(one) })
    };
    let item = |&id: &AdaptationId| {
        let (adaptation, entry) = (known.get(&id).copied(), entries.get(&id));
        let rounds = rounds.get(&id).map_or(&[][..], Vec::as_slice);
        let (last, standing) = (rounds.last().map(|(_, outcome)| outcome), standings.of(id));
        let approval = view.approvals.iter().find(|approval| approval.adaptation.id() == id);
        let has_it = |record: &&Record| record.adaptations.iter().any(|one| one.id() == id);
        let records: Vec<_> = view.records.iter().filter(has_it).collect();
        let authors = entry.map(|entry| &entry.authors).or(last.map(|outcome| &outcome.authors));
        let authors = authors
            .map(|all| all.iter().cloned().collect())
            .or(approval.map(|one| one.authors.clone()));
        let scope = entry.map(|entry| &entry.scope).or(last.map(|outcome| &outcome.scope));
        let decided_here =
            records.iter().map(|record| format!("{}: {}", word(record.action), record.text));
        let decided_by_all = rounds.iter().map(|(summary, outcome)| {
            format!("Round {}, {}: {}", summary.round, outcome.fate, summary.reason(outcome))
        });
        Item {
            id,
            kind: adaptation.map(Adaptation::kind).or(last.map(|outcome| outcome.kind)),
            files: adaptation.map(Adaptation::files).or(last.map(|outcome| outcome.files.clone())),
            authors: authors.unwrap_or_else(|| Vec::from_iter(view.tags.get(TEAM).cloned())),
            scope: scope.or(adaptation.map(|one| &one.claim)).cloned(),
            reason: adaptation.map_or(String::new(), |one| one.reason.to_string()),
            state: standing.label().into(),
            standing: standing.to_string(),
            waits: approval.map(|approval| approval.why.clone()),
            may_veto: approval.is_some() || standing.is_in_use(),
            diff: adaptation.map(diff),
            evidence: evidence(view, id, &records, rounds),
            outcomes: decided_here.chain(decided_by_all).collect(),
            comments: trimmed_lines(&String::from_iter(
                view.posts(id).iter().map(ToString::to_string),
            ))
            .collect(),
        }
    };
    let mut ids = Vec::from_iter(BTreeSet::from_iter(known.keys().chain(rounds.keys())));
    ids.sort_by_key(|id| {
        rounds.get(*id).and_then(|all| all.last()).map(|(summary, _)| Reverse(summary.round))
    });
    (ids.iter().copied().take(MOST).map(item).collect(), ids.len().saturating_sub(MOST))
}
