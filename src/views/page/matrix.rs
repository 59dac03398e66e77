//! Whose adaptations helped whom.

use std::collections::{BTreeMap, BTreeSet};

use node::Action;
use protocol::{Counts, Finding, Summary};
use serde::{Deserialize, Serialize};

use crate::views::catalogue::{Catalogue, mean_change};

/// What one author's adaptations have done for one team.
#[derive(Serialize, Deserialize)]
pub struct Cell {
    author: String,
    team: String,
    change: f64,
    fixed: u32,
    broke: u32,
    shared: bool,
}

#[derive(Default)]
struct Total {
    /// The change in the team's score.
    change: f64,
    /// Of the comparisons that the author's adaptations were in.
    counts: Counts,
    /// Whether a trial did not tell this author's adaptations from another's.
    shared: bool,
}

#[derive(Default)]
struct Matrix<'a>(BTreeMap<(&'a str, &'a str), Total>);

impl<'a> Matrix<'a> {
    fn add(&mut self, author: &'a str, team: &'a str, change: f64, counts: Counts, shared: bool) {
        let cell = self.0.entry((author, team)).or_default();
        cell.change += change;
        cell.counts += counts;
        cell.shared |= shared;
    }

    /// An author's estimates for a team where the round has any, and otherwise the team's comparisons.
    fn add_round(&mut self, summary: &'a Summary, view: &'a Catalogue) {
        let authors: BTreeMap<_, _> =
            summary.outcomes.iter().map(|outcome| (outcome.id, &outcome.authors)).collect();
        let mut estimated = BTreeSet::new();
        for (ids, teams) in view.estimates.of_round(summary.round) {
            let of_id = |id| authors.get(id).and_then(|authors| authors.first());
            // A group of several authors is an older one on trial again, and was counted when it came.
            let all: BTreeSet<_> = ids.iter().map(of_id).collect();
            let [Some(author)] = Vec::from_iter(all)[..] else { continue };
            for (team, estimate) in teams {
                self.add(author, team, estimate.mean, Counts::default(), false);
                estimated.insert((author, team));
            }
        }
        let mut by_team: BTreeMap<&String, (Vec<&Finding>, Option<&Finding>)> = BTreeMap::new();
        for finding in summary.findings.iter().filter(|finding| !finding.authors.is_empty()) {
            let (apart, whole) = by_team.entry(&finding.team).or_default();
            if finding.is_of_whole() { *whole = Some(finding) } else { apart.push(finding) }
        }
        for (team, (apart, whole)) in by_team {
            for finding in if apart.is_empty() { Vec::from_iter(whole) } else { apart } {
                let part = mean_change(finding.counts) / finding.authors.len() as f64;
                for author in &finding.authors {
                    let is_known = estimated.contains(&(author, team));
                    let (change, shared) =
                        if is_known { (0.0, false) } else { (part, finding.authors.len() > 1) };
                    self.add(author, team, change, finding.counts, shared);
                }
            }
        }
        for claim in &summary.claims {
            let change = if estimated.contains(&(&claim.team, &claim.team)) {
                0.0
            } else {
                mean_change(claim.counts)
            };
            self.add(&claim.team, &claim.team, change, claim.counts, false);
        }
    }
}

/// A cell for each author and team.
pub fn cells(view: &Catalogue) -> Vec<Cell> {
    let mut matrix = Matrix::default();
    view.summaries.iter().for_each(|summary| matrix.add_round(summary, view));
    let own = view.tags.get(protocol::TEAM).map_or("", String::as_str);
    let adopted = view.records.iter().filter(|record| record.action == Action::Adopted);
    for record in adopted.filter(|_| view.summaries.is_empty()) {
        let counts = record.evidence.as_ref().map(protocol::Evidence::total).unwrap_or_default();
        matrix.add(
            own,
            own,
            record.estimate.map_or(mean_change(counts), |estimate| estimate.mean),
            counts,
            false,
        );
    }
    let cell = |((author, team), Total { change, counts, shared })| Cell {
        author: String::from(author),
        team: String::from(team),
        change,
        fixed: counts.fixed,
        broke: counts.broke,
        shared,
    };
    matrix.0.into_iter().map(cell).collect()
}
