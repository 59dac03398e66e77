//! The page's list of adaptations.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use node::{Action, Record};
use protocol::{Adaptation, AdaptationId, Estimate, Fate, Kind, Scope, Summary};
use serde::{Deserialize, Serialize};

use crate::{
    text::{one_line, word},
    views::{
        Catalogue, Standing,
        catalogue::{bare_diff, evidence_text},
        gains::Gains,
        holders::{Explainer, Holders},
        proposals::Proposals,
        standing::Standings,
    },
};

const MOST: usize = 4000;
/// Past this many, diffs are shown without their context, which takes too long to work out.
const WITH_CONTEXT: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub id: AdaptationId,
    /// The same for all parts of one proposal.
    proposal: AdaptationId,
    kind: Option<Kind>,
    files: Option<String>,
    authors: Vec<String>,
    scope: Option<Scope>,
    reason: String,
    /// The name of its standing, and then all of it in words.
    state: String,
    standing: String,
    /// The closed rounds' rulings on it, oldest first.
    fates: Vec<Fate>,
    /// Why it waits for the owner, to be run or to be sent.
    waits: Option<String>,
    may_veto: bool,
    may_undo: bool,
    diff: Option<String>,
    effects: Vec<TeamEffect>,
    /// Why each team has it or not, as `show` says it.
    teams: Vec<String>,
    evidence: Vec<String>,
    outcomes: Vec<String>,
    comments: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct TeamEffect {
    team: String,
    #[serde(flatten)]
    estimate: Estimate,
    /// How many adaptations were measured as one.
    among: usize,
}

fn trimmed_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| line.trim().to_owned())
}

/// Only what was measured of this adaptation: a round's findings about its author's others are not.
fn evidence(view: &Catalogue, id: AdaptationId, records: &[&Record]) -> Vec<String> {
    let own = records.iter().filter_map(|record| record.evidence.as_ref());
    let own = own.map(|one| format!("On this team's hidden tasks it {}", evidence_text(one)));
    own.chain(view.estimates.of(id).map(|measured| {
        format!(
            "Its estimate{} is {}",
            if measured.is_of_network() { " for a team of which nothing is known" } else { "" },
            measured.summary()
        )
    }))
    .collect()
}

/// What waits comes first, then what no round has decided, then the latest rounds'. Also how many are
/// left out.
pub fn list(view: &Catalogue, gains: &Gains, standings: &Standings) -> (Vec<Item>, usize) {
    let (explainer, proposals) = (Explainer::new(view, gains, standings), Proposals::of(view));
    let known: BTreeMap<_, _> = view.known().map(|one| (one.id(), one)).collect();
    let entries = view.version.entries.iter().chain(&view.entries);
    let entries: BTreeMap<_, _> = entries.map(|entry| (entry.id(), entry)).collect();
    let mut records: BTreeMap<AdaptationId, Vec<&Record>> = BTreeMap::new();
    for record in &view.records {
        record.adaptations.iter().for_each(|one| records.entry(one.id()).or_default().push(record));
    }
    let diff = |one: &Adaptation| {
        if entries.len() > WITH_CONTEXT { bare_diff(one) } else { view.diff_of(one) }
    };
    let approval = |id| view.approvals.iter().find(|approval| approval.adaptation.id() == id);
    let rounds = |id| explainer.rounds.get(&id).map_or(&[][..], Vec::as_slice);
    let is_waiting =
        |summary: &Summary| view.release.is_some_and(|(_, waiting)| waiting.round == summary.round);
    let item = |id: AdaptationId| {
        let (adaptation, entry) = (known.get(&id).copied(), entries.get(&id));
        let (last, standing) = (rounds(id).last().map(|(_, outcome)| outcome), standings.of(id));
        let (approval, records) = (approval(id), records.get(&id).map_or(&[][..], Vec::as_slice));
        let authors =
            gains.effects.authors.get(&id).into_iter().flat_map(|all| all.iter().cloned());
        let scope = entry.map(|entry| &entry.scope).or(last.map(|outcome| &outcome.scope));
        // That it once waited says nothing about it now.
        let decided_here = records.iter().filter(|record| record.action != Action::Waiting);
        let decided_here =
            decided_here.map(|record| format!("{}: {}", word(record.action), record.text));
        let decided_by_all = rounds(id).iter().map(|(summary, outcome)| {
            let fate = if is_waiting(summary) {
                "not yet released".into()
            } else {
                outcome.fate.to_string()
            };
            let reason = Some(summary.reason(outcome)).filter(|reason| !reason.is_empty());
            format!(
                "Round {}, {fate}{}",
                summary.round,
                reason.map_or(String::new(), |why| format!(": {why}"))
            )
        });
        let effect = |(team, at): (&str, usize)| {
            let effect = gains.effects.numbered(at);
            TeamEffect { team: team.into(), estimate: effect.estimate, among: effect.among }
        };
        let is_suspended = matches!(standing, Standing::Suspended { .. }) && entry.is_some();
        Item {
            id,
            proposal: proposals.first_part(id),
            kind: adaptation.map(Adaptation::kind).or(last.map(|outcome| outcome.kind)),
            files: adaptation.map(Adaptation::files).or(last.map(|outcome| outcome.files.clone())),
            authors: authors.collect(),
            scope: scope.or(adaptation.map(|one| &one.claim)).cloned(),
            reason: adaptation.map_or(String::new(), |one| one_line(&one.reason)),
            state: standing.label().into(),
            standing: standing.to_string(),
            fates: rounds(id)
                .iter()
                .filter(|(summary, _)| !is_waiting(summary))
                .map(|(_, outcome)| outcome.fate)
                .collect(),
            waits: approval.map(|approval| approval.why.clone()),
            may_veto: approval.is_some() || standing.is_in_use() || is_suspended,
            may_undo: view.undoable.contains(&id),
            diff: adaptation.map(diff),
            effects: gains.effects.by_team(id).map(effect).collect(),
            teams: explainer.holders(id).iter().map(Holders::text).collect(),
            evidence: evidence(view, id, records),
            outcomes: decided_here.chain(decided_by_all).collect(),
            comments: trimmed_lines(&String::from_iter(
                view.posts(id).iter().map(ToString::to_string),
            ))
            .collect(),
        }
    };
    let mut ids =
        Vec::from_iter(BTreeSet::from_iter(known.keys().chain(explainer.rounds.keys()).copied()));
    ids.sort_by_cached_key(|&id| {
        let round = rounds(id).last().map(|(summary, _)| Reverse(summary.round));
        let written =
            records.get(&id).and_then(|all| all.last()).map(|record| Reverse(record.time));
        (approval(id).is_none(), round, written, proposals.first_part(id))
    });
    (ids.iter().copied().take(MOST).map(item).collect(), ids.len().saturating_sub(MOST))
}
