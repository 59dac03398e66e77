//! The page that `dashboard` serves and `report` writes. It is drawn in the browser from one JSON document.

mod matrix;

use std::collections::{BTreeMap, BTreeSet};

use node::Action;
use protocol::{AdaptationId, Finding, Summary};
use serde_json::{Value, json};

use crate::{
    output::Output,
    requests::catalogue::{Catalogue, bare_diff, evidence_text, word},
};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const MAX_ADAPTATIONS: usize = 4000;
/// Past this many, diffs are shown without their context, which takes too long to work out.
const WITH_CONTEXT: usize = 200;

/// The whole page. With no data it is the live one, which fetches its own.
pub fn html(data: Option<&Value>) -> String {
    use base64::Engine;
    let script =
        base64::engine::general_purpose::STANDARD.encode(protocol::Digest::of(SCRIPT.as_bytes()).0);
    // No text in the data can end its element, and it is put in last, so none is taken for a marker.
    let data = json!(data).to_string().replace('<', "\\u003c");
    PAGE.replace("@HASH@", &script)
        .replace("@STYLE@", STYLE)
        .replace("@SCRIPT@", SCRIPT)
        .replace("@DATA@", &data)
}

pub fn series(name: &str, points: impl IntoIterator<Item = (u64, f64)>) -> Value {
    json!({"name": name, "points": Vec::from_iter(points)})
}

/// What a project's page and a scenario's have in common.
pub fn common(view: &Catalogue, waiting: &Value) -> Value {
    let mut rounds: BTreeMap<AdaptationId, Vec<(&Summary, &protocol::Outcome)>> = BTreeMap::new();
    view.summaries.iter().for_each(|summary| {
        summary
            .outcomes
            .iter()
            .for_each(|outcome| rounds.entry(outcome.id).or_default().push((summary, outcome)))
    });
    let known: BTreeMap<_, _> =
        view.known().map(|adaptation| (adaptation.id(), adaptation)).collect();
    let in_use: BTreeMap<_, _> = view.entries.iter().map(|entry| (entry.id(), entry)).collect();
    let own = Vec::from_iter(view.tags.get(protocol::TEAM));

    let describe = |id: &AdaptationId| {
        let (adaptation, entry, rounds) =
            (known.get(id), in_use.get(id), rounds.get(id).map_or(&[][..], Vec::as_slice));
        let (last, waits) = (
            rounds.last().map(|(_, outcome)| outcome),
            waiting.as_array().into_iter().flatten().find(|item| item["id"] == json!(id)),
        );
        let records: Vec<_> = view
            .records
            .iter()
            .filter(|record| record.adaptations.iter().any(|own| own.id() == *id))
            .collect();
        let authors = entry
            .map(|entry| json!(entry.authors))
            .or(last.map(|outcome| json!(outcome.authors)))
            .or(waits.map(|item| item["authors"].clone()));
        let mut evidence: Vec<_> = records
            .iter()
            .filter_map(|record| {
                Some(format!("This team's tasks: {}", evidence_text(record.evidence.as_ref()?)))
            })
            .collect();
        let estimate = view.estimates.of(*id).map(|estimate| estimate.text(""));
        evidence.extend(
            estimate.iter().flat_map(|text| text.lines()).map(|line| line.trim().to_owned()),
        );
        for (summary, outcome) in rounds {
            let bears = |finding: &&Finding| {
                finding.subject != Finding::WHOLE
                    && finding.authors.iter().any(|author| outcome.authors.contains(author))
            };
            let claims =
                summary.claims.iter().filter(|claim| outcome.authors.contains(&claim.team));
            evidence.extend(claims.chain(summary.findings.iter().filter(bears)).take(6).map(
                |finding| format!("{}: {} {}", finding.team, finding.subject, finding.counts),
            ));
        }
        let outcomes =
            records.iter().map(|record| format!("{}: {}", word(record.action), record.text));
        let outcomes = outcomes.chain(rounds.iter().map(|(summary, outcome)| {
            format!("Round {}, {}: {}", summary.round, outcome.fate, summary.reason(outcome))
        }));
        let state = waits
            .map(|_| "waiting".into())
            .or(entry.map(|_| "in use".into()))
            .or(last.map(|outcome| outcome.fate.to_string()));
        json!({
            "id": id,
            "kind": adaptation.map(|known| known.kind()).or(last.map(|outcome| outcome.kind)).map(|kind| kind.to_string()),
            "files": adaptation.map(|known| known.files()).or(last.map(|outcome| outcome.files.clone())),
            "authors": authors.unwrap_or(json!(own)),
            "scope": entry.map(|entry| &entry.scope).or(last.map(|outcome| &outcome.scope)).or(adaptation.map(|known| &known.claim)),
            "reason": adaptation.map_or("", |known| &known.reason),
            "state": state.or(records.last().map(|record| word(record.action))).unwrap_or("out".into()),
            "waits": waits.map(|item| &item["why"]),
            "diff": adaptation.map(|known| crate::output::printable(&if in_use.len() > WITH_CONTEXT { bare_diff(known) } else { view.diff_of(known) })),
            "evidence": evidence,
            "outcomes": Vec::from_iter(outcomes),
            "comments": Vec::from_iter(view.remarks(*id).text.lines().map(str::trim)),
        })
    };
    let mut ids = Vec::from_iter(BTreeSet::from_iter(known.keys().chain(rounds.keys())));
    ids.sort_by_key(|id| {
        (
            rounds.contains_key(*id),
            std::cmp::Reverse(
                rounds.get(*id).and_then(|rounds| rounds.last()).map(|(summary, _)| summary.round),
            ),
        )
    });
    let conflicts = view.summaries.iter().flat_map(|summary| {
        summary.conflicts.iter().map(|conflict| format!("Round {}: {conflict}", summary.round))
    });
    json!({
        "goal": protocol::Manifest::of(&view.base).unwrap_or_default().goal,
        "adaptations": Vec::from_iter(ids.iter().take(MAX_ADAPTATIONS).map(|id| describe(id))),
        "more": ids.len().saturating_sub(MAX_ADAPTATIONS),
        "matrix": matrix::cells(view),
        "conflicts": Vec::from_iter(conflicts),
    })
}

/// Each team's change on its hidden tasks, summed over the steps. No member knows another's score.
fn progress(view: &Catalogue) -> Value {
    let mut steps: BTreeMap<&str, BTreeMap<u64, f64>> = BTreeMap::new();
    let change = |counts: protocol::Counts| counts.net() as f64 / f64::from(counts.tasks.max(1));
    for summary in &view.summaries {
        let whole: BTreeMap<_, _> = summary
            .findings
            .iter()
            .filter(|finding| finding.subject == Finding::WHOLE)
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
        series(
            team,
            [start].into_iter().chain(steps).scan(0.0, |sum, (at, change)| {
                *sum += change;
                Some((at, *sum))
            }),
        )
    };
    json!({"title": "Change on hidden tasks, by team", "x": if view.summaries.is_empty() { "version" } else { "round" }, "series": Vec::from_iter(steps.into_iter().map(summed))})
}

pub fn of_member(view: &Catalogue, status: Value, review: Value) -> Output {
    let mut page = common(view, &review["waiting"]);
    let members = view
        .replica
        .and_then(|replica| replica.roster())
        .into_iter()
        .flat_map(|roster| &roster.members);
    let member = |(id, member): (&protocol::MemberId, &protocol::Member)| {
        let reports = view
            .summaries
            .iter()
            .flat_map(|summary| summary.claims.iter().chain(&summary.findings))
            .filter(|finding| finding.team == member.team);
        let link = if view.replica.is_some_and(|replica| replica.me() == *id) {
            "this node"
        } else if view.replica.is_some_and(|replica| replica.is_connected(*id)) {
            "connected"
        } else {
            "not connected"
        };
        json!([
            member.team,
            id.short(),
            link,
            reports.map(|finding| u64::from(finding.counts.tasks)).sum::<u64>()
        ])
    };
    let verdicts =
        view.records.iter().rev().filter(|record| record.action == Action::Verdict).take(10);
    let runs = view.runs.as_ref().map(|log| log.latest(200)).unwrap_or_default();
    let in_all = |of: fn(&node::work::Run) -> f64| {
        runs.iter().map(of).sum::<f64>() / runs.len().max(1) as f64
            * status["rollouts"].as_f64().unwrap_or(0.0)
    };
    let spending = status["rollouts"].as_u64().map(|rollouts| {
        json!([
            rollouts,
            in_all(|run| run.answer.tokens as f64).round(),
            format!("{:.2}", in_all(|run| run.answer.money) + 0.0)
        ])
    });
    page["title"] = format!(
        "{}, version {}",
        protocol::text_of(status.get("team").unwrap_or(&status["role"])),
        view.version.number
    )
    .into();
    page["charts"] = json!([progress(view)]);
    page["tables"] = json!([
        {"title": "Held-out verdicts", "head": ["Version", "Verdict"], "rows": Vec::from_iter(verdicts.map(|record| json!([record.version, record.text])))},
        {"title": "Members", "head": ["Team", "Key", "Link", "Paired runs reported"], "rows": Vec::from_iter(members.map(member))},
        {"title": "Spending", "head": ["Rollouts", "Tokens (estimate)", "Money (estimate)"], "rows": Vec::from_iter(spending)},
    ]);
    let releases = review["waiting"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item.get("authors").is_none());
    let release = |item: &Value| json!({"id": item["id"], "diff": item["diff"], "text": item["why"].as_str().map_or(format!("Version {} waits for release.", item["version"]), |why| format!("A new base waits: {why}."))});
    page["releases"] = releases.map(release).collect();
    page["role"] = status["role"].clone();
    Output::new(page, "")
}
