//! The versions that the page can describe, each with what it does for each team.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{AdaptationId, Digest, Version};
use serde::{Deserialize, Serialize};

use crate::views::{
    Catalogue,
    gains::{Cell, Gain, Gains, Held},
    standing::Standings,
};

const VERSIONS_SHOWN: usize = 32;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Earlier,
    Current,
    /// The operator has yet to release it.
    Waiting,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub version: u64,
    pub stage: Stage,
    verdict: Option<String>,
    /// What its gains are measured against.
    base: Option<Digest>,
    pub gains: Vec<Gain>,
    pub matrix: Vec<Cell>,
    held: Vec<Group>,
}

/// The version's adaptations that the same teams get, as positions in the page's list.
#[derive(Serialize, Deserialize)]
struct Group {
    teams: Vec<String>,
    adaptations: Vec<usize>,
}

/// A simulation keeps no versions, but its rounds' outcomes say what was in each.
fn replayed<'a>(view: &Catalogue, gains: &Gains<'a>) -> Vec<(u64, Vec<Held<'a>>)> {
    let (mut held, mut versions) = (BTreeMap::new(), BTreeMap::from([(0, BTreeMap::new())]));
    for summary in &view.summaries {
        held.extend(summary.outcomes.iter().map(|outcome| (outcome.id, outcome)));
        held.retain(|_, outcome| !outcome.scope.is_nowhere());
        versions.insert(summary.version, held.clone());
    }
    let latest = versions.into_iter().rev().take(VERSIONS_SHOWN).rev();
    latest
        .map(|(number, held)| {
            (
                number,
                held.values().map(|one| gains.held(one.id, &one.scope, &one.authors)).collect(),
            )
        })
        .collect()
}

/// Oldest first. `listed` has each adaptation's position in the page's list.
pub fn all<'a>(
    view: &Catalogue,
    gains: &Gains<'a>,
    standings: &Standings,
    listed: &BTreeMap<AdaptationId, usize>,
) -> Vec<Snapshot> {
    let snapshot = |version: u64, stage, held: &[Held<'a>], signed: Option<&Version>| {
        let mut groups: BTreeMap<&BTreeSet<&str>, Vec<usize>> = BTreeMap::new();
        held.iter()
            .for_each(|one| groups.entry(&one.teams).or_default().extend(listed.get(&one.id)));
        let group = |(teams, adaptations): (&BTreeSet<&str>, _)| Group {
            teams: teams.iter().map(|team| team.to_string()).collect(),
            adaptations,
        };
        Snapshot {
            version,
            stage,
            verdict: signed.and_then(|version| gains.verdict(version)),
            base: signed.map(|version| version.base),
            gains: gains.by_team(held),
            matrix: gains.matrix(held),
            held: groups.into_iter().map(group).collect(),
        }
    };
    if view.replica.is_none() && !view.summaries.is_empty() {
        let versions = replayed(view, gains);
        let stage = |at| if at + 1 == versions.len() { Stage::Current } else { Stage::Earlier };
        let numbered = versions.iter().enumerate();
        return numbered
            .map(|(at, (number, held))| snapshot(*number, stage(at), held, None))
            .collect();
    }
    let earlier =
        (0..view.version.number).rev().take(VERSIONS_SHOWN - 1).filter_map(&view.numbered);
    let mut all: Vec<_> = earlier
        .map(|(old, base)| {
            snapshot(old.number, Stage::Earlier, &gains.held_in(&old, &base), Some(&old))
        })
        .collect();
    all.reverse();
    let current = &*view.version;
    all.push(snapshot(current.number, Stage::Current, &gains.held_now(standings), Some(current)));
    all.extend(view.release.map(|(next, _)| {
        snapshot(next.number, Stage::Waiting, &gains.held_in(next, &view.base), None)
    }));
    all
}
