//! Whose adaptations helped whom.

use std::collections::BTreeMap;

use node::Action;
use protocol::{Counts, Finding};
use serde_json::{Value, json};

use crate::requests::catalogue::Catalogue;

/// A cell for each author and team. It is `shared` where a trial did not tell its authors apart.
pub fn cells(view: &Catalogue) -> Vec<Value> {
    let mut cells: BTreeMap<(&str, &str), (Counts, bool)> = BTreeMap::new();
    for summary in &view.summaries {
        let mut by_team: BTreeMap<&str, (Vec<&Finding>, Option<&Finding>)> = BTreeMap::new();
        for finding in summary.findings.iter().filter(|finding| !finding.authors.is_empty()) {
            let (apart, whole) = by_team.entry(&finding.team).or_default();
            if finding.subject == Finding::WHOLE {
                *whole = Some(finding)
            } else {
                apart.push(finding)
            }
        }
        for (team, (apart, whole)) in by_team {
            for finding in if apart.is_empty() { Vec::from_iter(whole) } else { apart } {
                for author in &finding.authors {
                    let (counts, is_shared) = cells.entry((author, team)).or_default();
                    *counts += finding.counts;
                    *is_shared |= finding.authors.len() > 1;
                }
            }
        }
        summary.claims.iter().for_each(|claim| {
            cells.entry((&claim.team, &claim.team)).or_default().0 += claim.counts
        });
    }
    let own = view.tags.get(protocol::TEAM).map_or("", String::as_str);
    for record in view
        .records
        .iter()
        .filter(|record| record.action == Action::Adopted && view.summaries.is_empty())
    {
        cells.entry((own, own)).or_default().0 +=
            record.evidence.as_ref().map(protocol::Evidence::total).unwrap_or_default();
    }
    let cell = |((author, team), (counts, shared)): ((&str, &str), (Counts, bool))| json!({"author": author, "team": team, "fixed": counts.fixed, "broke": counts.broke, "shared": shared});
    cells.into_iter().map(cell).collect()
}
