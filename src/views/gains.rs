//! What one version does for each team: the sum of the effects of the adaptations that the team has.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use node::{Action, Variant};
use protocol::{AdaptationId, Counts, Entry, Estimate, Harness, Scope, TEAM, Version};
use serde::{Deserialize, Serialize};

use super::{
    Catalogue,
    effects::{Effects, sum},
    fit::{Fit, is_partial, misfits},
    standing::Standings,
};
use crate::text::{count, one_line};

/// What a version is estimated to add to one team's score on its hidden tasks, against its base alone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Gain {
    pub team: String,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// How many adaptations the team has, and how many of those were not measured on its tasks.
    pub adaptations: usize,
    pub unmeasured: usize,
    /// How many of the measured ones are only for tasks with certain tags. Their effect is on those tasks.
    pub partial: usize,
}

/// What one author's adaptations do for one team.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    author: String,
    team: String,
    change: f64,
    /// Tasks, of the plain comparisons among its evidence.
    fixed: u32,
    broke: u32,
    /// Whether a measurement did not tell them from other adaptations.
    shared: bool,
}

/// An adaptation in a version, and the teams that get it.
pub struct Held<'a> {
    pub id: AdaptationId,
    /// What it stands for, if it is a fold.
    folded: Vec<AdaptationId>,
    authors: Arc<BTreeSet<String>>,
    pub teams: BTreeSet<&'a str>,
    is_partial: bool,
}

/// Works out any version's gains from one catalogue.
pub struct Gains<'a> {
    view: &'a Catalogue<'a>,
    pub effects: Effects<'a>,
    pub teams: BTreeSet<&'a str>,
}

/// For each measurement by its number, how many of its adaptations count.
type Shares = BTreeMap<usize, f64>;

impl<'a> Gains<'a> {
    pub fn new(view: &'a Catalogue<'a>) -> Self {
        Self { view, effects: Effects::of(view), teams: view.teams() }
    }

    pub fn held(
        &self,
        id: AdaptationId,
        scope: &Scope,
        authors: &Arc<BTreeSet<String>>,
    ) -> Held<'a> {
        let teams = self.teams.iter().copied().filter(|team| scope.reaches(TEAM, team)).collect();
        Held {
            id,
            folded: Vec::new(),
            authors: authors.clone(),
            teams,
            is_partial: is_partial(scope),
        }
    }

    /// `is_here` says what this team has. Another team has what is for it and fits the files.
    fn of_entries(
        &self,
        base: &Harness,
        entries: &[Entry],
        is_here: impl Fn(&Entry) -> bool,
    ) -> Vec<Held<'a>> {
        let (own, fit) = (self.view.team(), Fit::of(base, entries, &self.view.other_teams()));
        let of_entry = |entry: &Entry| {
            let mut held = self.held(entry.id(), &entry.scope, &entry.authors);
            held.folded = entry.adaptation.stands_for().collect();
            held.teams.retain(|team| match own == Some(team) {
                true => is_here(entry),
                false => fit.misfit(entry.id(), team).is_none(),
            });
            held
        };
        entries.iter().map(of_entry).collect()
    }

    /// A version's adaptations. This team has those that are for its tasks and fit its files, unless it
    /// keeps them out or has not approved them.
    pub fn held_in(&self, version: &Version, base: &Arc<Harness>) -> Vec<Held<'a>> {
        let view = self.view;
        let here = LazyCell::new(|| {
            let mut taken = version.entries.clone();
            taken.retain(|entry| {
                !view.left_out.contains_key(&entry.id()) && view.reaches(&entry.scope)
            });
            if let Some((team, approved)) = view.team().zip(view.approved.clone()) {
                let unapproved =
                    Variant::new(base.clone(), taken.clone(), approved).unapproved(team);
                taken.retain(|entry| !unapproved.contains_key(&entry.id()));
            }
            let misfits = misfits(base, &taken, &view.tags);
            BTreeSet::from_iter(taken.iter().map(Entry::id).filter(|id| !misfits.contains_key(id)))
        });
        self.of_entries(base, &version.entries, |entry| here.contains(&entry.id()))
    }

    /// Those of the installed version. This team has the ones that stand as in use. A member's own
    /// edits count once the network has released them.
    pub fn held_now(&self, standings: &Standings) -> Vec<Held<'a>> {
        let view = self.view;
        // A simulation without rounds has entries, and no version of them.
        let entries = if view.replica.is_none() && view.team().is_none() {
            &view.entries
        } else {
            &view.version.entries
        };
        self.of_entries(&view.base, entries, |entry| standings.of(entry.id()).is_in_use())
    }

    /// For each team that has an adaptation, the measurements that say what it does there.
    fn measurements(&self, held: &Held<'a>) -> Vec<(&'a str, usize)> {
        let own = Vec::from_iter(self.effects.by_team(held.id));
        let is_open = |team| !own.iter().any(|(measured, _)| *measured == team);
        let folded = held.folded.iter().flat_map(|id| self.effects.by_team(*id));
        let all = own.iter().copied().chain(folded.filter(|(team, _)| is_open(*team)));
        all.filter(|(team, _)| held.teams.contains(team)).collect()
    }

    /// Adaptations that were measured together get equal shares of their effect.
    fn total(&self, shares: &Shares) -> Estimate {
        sum(shares.iter().map(|(at, number)| {
            let effect = self.effects.numbered(*at);
            (effect.estimate, (number / effect.among as f64).min(1.0))
        }))
    }

    pub fn by_team(&self, all: &[Held<'a>]) -> Vec<Gain> {
        let mut teams: BTreeMap<&str, (Shares, Gain)> =
            self.teams.iter().map(|team| (*team, Default::default())).collect();
        for held in all {
            let measurements = self.measurements(held);
            for (team, at) in &measurements {
                *teams.entry(team).or_default().0.entry(*at).or_default() += 1.0;
            }
            for team in &held.teams {
                let (_, gain) = teams.entry(team).or_default();
                let is_measured = measurements.iter().any(|(on, _)| on == team);
                gain.adaptations += 1;
                gain.unmeasured += usize::from(!is_measured);
                gain.partial += usize::from(is_measured && held.is_partial);
            }
        }
        let finish = |(team, (shares, counted)): (&str, (Shares, Gain))| Gain {
            team: team.into(),
            estimate: self.total(&shares),
            ..counted
        };
        teams.into_iter().map(finish).collect()
    }

    /// A team's cells add up to its gain. An adaptation of several authors counts for each in part.
    pub fn matrix(&self, all: &[Held<'a>]) -> Vec<Cell> {
        let mut cells: BTreeMap<(&str, &str), Shares> = BTreeMap::new();
        for held in all {
            for (team, at) in self.measurements(held) {
                for author in held.authors.iter() {
                    let number = cells.entry((author, team)).or_default().entry(at).or_default();
                    *number += 1.0 / held.authors.len() as f64;
                }
            }
        }
        let cell = |((author, team), shares): ((&str, &str), Shares)| {
            let (mut counts, mut shared) = (Counts::default(), false);
            for (at, number) in &shares {
                counts += self.effects.numbered(*at).counts;
                shared |= number.round() < self.effects.numbered(*at).among as f64;
            }
            let (author, team, change) = (author.into(), team.into(), self.total(&shares).mean);
            Cell { author, team, change, fixed: counts.fixed, broke: counts.broke, shared }
        };
        cells.into_iter().map(cell).collect()
    }

    /// The held-out verdict of the first `evolve` that ended with this content. Later ones only compare it with itself.
    pub fn verdict(&self, version: &Version) -> Option<String> {
        let view = self.view;
        let verdicts = view.records.iter().filter(|record| record.action == Action::Verdict);
        let mut its = verdicts.filter(|record| {
            record.version <= version.number
                && (view.numbered)(record.version)
                    .is_some_and(|(old, _)| old.hash() == version.hash())
        });
        its.next().map(|record| record.text.clone())
    }
}

impl Gain {
    pub fn text(&self) -> String {
        let (team, all) = (one_line(&self.team), count(self.adaptations, "adaptation"));
        let mut text = match (self.adaptations, self.unmeasured) {
            (0, _) => format!("{team} has no adaptation"),
            (has, unmeasured) if has == unmeasured => {
                format!("{team} has {all}, not measured on its tasks")
            }
            (_, 0) => format!("{team}: {}, from {all}", self.estimate),
            (_, unmeasured) => {
                format!(
                    "{team}: {}, from {all}, of which {unmeasured} not measured there",
                    self.estimate
                )
            }
        };
        if self.partial > 0 {
            text += &format!(
                "; {} measured only on tasks with certain tags, so the gain over all tasks can be smaller",
                self.partial
            );
        }
        text
    }
}
