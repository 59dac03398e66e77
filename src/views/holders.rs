//! Why each team has an adaptation or not, in plain words.

use std::collections::BTreeMap;

use aggregator::team_of_reason;

use protocol::{AdaptationId, Entry, Outcome, Scope, Summary, TEAM, Verified, Version};
use serde::{Deserialize, Serialize};

use super::{
    Catalogue, Standing, Suspension,
    catalogue::tasks_in,
    fit::{Fit, is_partial},
    gains::Gains,
    standing::Standings,
};
use crate::text::{count, one_line, some_of};

/// Teams that have an adaptation, or go without it, for the same reason.
#[derive(Serialize, Deserialize)]
pub struct Holders {
    teams: Vec<String>,
    /// `None` if only the team's own node can tell.
    has: Option<bool>,
    why: String,
}

/// A catalogue's entries and outcomes, by adaptation.
pub struct Explainer<'a> {
    view: &'a Catalogue<'a>,
    gains: &'a Gains<'a>,
    standings: &'a Standings<'a>,
    /// Those of the newest version, which a node may not have installed.
    signed: BTreeMap<AdaptationId, &'a Entry>,
    installed: BTreeMap<AdaptationId, &'a Entry>,
    /// What fits for other teams in the newest version, and in the one that waits for release.
    fit: Fit<'a>,
    fit_next: Fit<'a>,
    /// For each adaptation that an entry stands for, that entry.
    folds: BTreeMap<AdaptationId, AdaptationId>,

    pub rounds: BTreeMap<AdaptationId, Vec<(&'a Summary, &'a Outcome)>>,
}

impl<'a> Explainer<'a> {
    pub fn new(
        view: &'a Catalogue<'a>,
        gains: &'a Gains<'a>,
        standings: &'a Standings<'a>,
    ) -> Self {
        let by_id =
            |entries: &'a [Entry]| entries.iter().map(|entry| (entry.id(), entry)).collect();
        let newest = view.replica.and_then(|replica| replica.version());
        let mut rounds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for summary in view.rounds() {
            summary
                .outcomes
                .iter()
                .for_each(|one| rounds.entry(one.id).or_default().push((summary, one)));
        }
        let signed = newest.map_or(&view.entries, |version| &version.entries);
        let base = view.replica.and_then(|replica| replica.base()).map(Verified::shared);
        let next = view.release.map_or(&[][..], |(next, _)| &next.entries);
        let [fit, fit_next] = [signed, next].map(|entries| {
            Fit::of(base.as_ref().unwrap_or(&view.base), entries, &view.other_teams())
        });
        let folds = view
            .entries
            .iter()
            .flat_map(|entry| entry.adaptation.stands_for().map(|id| (id, entry.id())))
            .collect();
        let (signed, installed) = (by_id(signed), by_id(&view.entries));
        Self { view, gains, standings, folds, signed, installed, fit, fit_next, rounds }
    }

    pub fn holders(&self, id: AdaptationId) -> Vec<Holders> {
        let standing = self.standings.of(id);
        self.grouped(|team| self.explain(id, &standing, team))
    }

    /// As it would be with a version that waits for release.
    pub fn holders_in(&self, next: &Version, id: AdaptationId) -> Vec<Holders> {
        self.grouped(|team| match next.entry(id) {
            Some(entry) => self.in_version(entry, team, &self.fit_next),
            None => {
                (Some(false), self.last_round(id, team).unwrap_or_else(|| "it is taken out".into()))
            }
        })
    }

    fn grouped(&self, explain: impl Fn(&str) -> (Option<bool>, String)) -> Vec<Holders> {
        let mut all = Vec::<Holders>::new();
        for team in &self.gains.teams {
            let (has, why) = explain(team);
            match all.iter_mut().find(|same| same.has == has && same.why == why) {
                Some(same) => same.teams.push((*team).into()),
                None => all.push(Holders { teams: vec![(*team).into()], has, why }),
            }
        }
        all.sort_by_key(|holders| {
            std::cmp::Reverse(holders.has.map_or(1, |has| 2 * u8::from(has)))
        });
        all
    }

    fn explain(&self, id: AdaptationId, standing: &Standing, team: &str) -> (Option<bool>, String) {
        let view = self.view;
        let is_other = view.team().is_some_and(|own| own != team);
        let entry = if is_other { &self.signed } else { &self.installed }.get(&id);
        let next = view.release.and_then(|(next, _)| Some((next.number, next.entry(id)?)));
        let is_unreleased = matches!(standing, Standing::OnTrial | Standing::AwaitsRelease { .. });
        let without = |why| (Some(false), why);
        match (standing, entry, next) {
            (Standing::InUse { .. } | Standing::OutOfScope { .. }, Some(entry), _) => self.in_version(entry, team, &self.fit),
            (_, Some(entry), _) if is_other => self.in_version(entry, team, &self.fit),
            _ if is_unreleased && view.team() != Some(team) && self.wrote(team, id) => {
                (None, "this team wrote it, and can use its own adaptations before the network releases them".into())
            }
            (Standing::AwaitsRelease { .. }, _, Some((number, entry))) => match self.in_version(entry, team, &self.fit_next) {
                (Some(false), why) => without(why),
                (_, why) => without(format!("it comes with version {number}, which the operator has yet to release; {why}")),
            },
            (Standing::Merged, ..) => match self.folds.get(&id) {
                Some(fold) => {
                    let (has, why) = self.explain(*fold, &self.standings.of(*fold), team);
                    (has, format!("it is now part of adaptation {}; of that one, {why}", fold.short()))
                }
                None => (Some(true), format!("it was {standing}")),
            },
            _ if view.withdrawn.contains(&id) => without("the network's operator reverted it".into()),
            (Standing::Reverted, ..) if !is_other => without("a person reverted it".into()),
            (Standing::Dropped { why }, ..) if !is_other => without(format!("it was dropped: {why}")),
            _ if !is_other => without(format!("it is {standing}")),
            (Standing::OnTrial, ..) => without("it is on trial, and in no version of the network yet".into()),
            _ => without(self.last_round(id, team).unwrap_or_else(|| self.unsent(id))),
        }
    }

    fn wrote(&self, team: &str, id: AdaptationId) -> bool {
        self.gains.effects.authors.get(&id).is_some_and(|authors| authors.contains(team))
    }

    /// Why the network has never ruled on an adaptation.
    fn unsent(&self, id: AdaptationId) -> String {
        match self.view.sharing.get(&id) {
            Some(node::Sharing::Private(why)) => format!("it stays on its author's node: {why}"),
            Some(node::Sharing::Ready { .. }) => {
                "its author has yet to offer it to the network".into()
            }
            Some(_) => {
                "it has been offered to the network, and no round has decided on it yet".into()
            }
            None => "it is in no version of the network".into(),
        }
    }

    fn in_version(&self, entry: &Entry, team: &str, fit: &Fit) -> (Option<bool>, String) {
        let (id, claim) = (entry.id(), &entry.adaptation.claim);
        let reaches = |scope: &Scope| match self.view.team() == Some(team) {
            true => self.view.reaches(scope),
            false => scope.reaches(TEAM, team),
        };
        let measured = self.gains.effects.on(id, team).map(|effect| {
            let others = (effect.among > 1).then(|| {
                format!(", together with {}", count(effect.among - 1, "other adaptation"))
            });
            format!(
                "on this team's hidden tasks it changed the score by {}{}",
                effect.estimate,
                others.unwrap_or_default()
            )
        });
        if !reaches(&entry.scope) {
            let why = match self.last_round(id, team) {
                _ if !reaches(claim) => {
                    let claimed = format!("its author meant it only for {}", tasks_in(claim));
                    measured.map_or(claimed.clone(), |measured| format!("{claimed}; {measured}"))
                }
                Some(why) => why,
                None => format!("an earlier round limited it to {}", tasks_in(&entry.scope)),
            };
            return (Some(false), why);
        }
        if let Some(why) = fit.misfit(id, team).map(Suspension::Misfit) {
            return (Some(false), format!("it is {}", Standing::Suspended { why }));
        }
        let is_author = entry.authors.contains(team);
        let is_executable = self.gains.effects.executable.contains(&id) && !is_author;
        let is_unsure = is_executable && self.view.team() != Some(team);
        let (grounds, has_figure) = match is_author {
            true => ("this team wrote it".into(), false),
            false => self
                .granted(id, team)
                .unwrap_or_else(|| ("an earlier round adopted it".into(), false)),
        };
        let unmeasured = match is_executable {
            true => {
                "a team's trial leaves it out until it is approved, so its effect here is not known"
            }
            false => "no measurement on this team's tasks is kept",
        };
        let parts = [
            is_unsure.then(|| {
                "it could run something, so the team's owner has to approve it first".into()
            }),
            Some(grounds),
            measured.or(Some(unmeasured.into())).filter(|_| !has_figure),
            is_partial(&entry.scope).then(|| format!("only {} get it", tasks_in(&entry.scope))),
        ];
        ((!is_unsure).then_some(true), Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }

    /// An outcome's reasons that name a team, or else those that name none.
    fn reasons_for(&self, summary: &'a Summary, outcome: &Outcome, team: &str) -> Vec<&'a str> {
        let all = outcome.reasons.iter().filter_map(|at| summary.reasons.get(*at as usize));
        let about = |whom| {
            Vec::from_iter(
                all.clone().map(String::as_str).filter(|reason| team_of_reason(reason) == whom),
            )
        };
        Some(about(Some(team))).filter(|its| !its.is_empty()).unwrap_or_else(|| about(None))
    }

    /// The round since which a team has had an adaptation, and whether that says what it measured there.
    fn granted(&self, id: AdaptationId, team: &str) -> Option<(String, bool)> {
        let rounds = self.rounds.get(&id)?.iter().rev();
        let (summary, outcome) =
            rounds.take_while(|(_, outcome)| outcome.scope.reaches(TEAM, team)).last()?;
        let (round, reasons) = (summary.round, self.reasons_for(summary, outcome, team));
        Some(match reasons.first().and_then(|reason| team_of_reason(reason)) {
            Some(_) => (format!("in round {round}, it was {}", reasons.join("; ")), true),
            None => (
                format!(
                    "round {round} adopted it, and found no clear harm that would keep it from this team"
                ),
                false,
            ),
        })
    }

    /// Why a round last left a team without an adaptation.
    fn last_round(&self, id: AdaptationId, team: &str) -> Option<String> {
        let rounds = self.rounds.get(&id)?;
        let said = |summary: &Summary, why: String| format!("in round {}, {why}", summary.round);
        if let (summary, outcome) = rounds.last()?
            && outcome.scope.is_nowhere()
        {
            return Some(format!(
                "round {} left it out: {}",
                summary.round,
                summary.reason(outcome)
            ));
        }
        let is_whole = |outcome: &Outcome| outcome.scope.contains(&Scope::tag_in(TEAM, [team]));
        let without = rounds.iter().rev().take_while(|(_, outcome)| !is_whole(outcome));
        let reasons =
            without.map(|(summary, outcome)| (summary, self.reasons_for(summary, outcome, team)));
        let reasons = reasons.filter(|(_, reasons)| !reasons.is_empty());
        let (summary, reasons) = reasons.max_by_key(|(summary, reasons)| {
            (team_of_reason(reasons[0]).is_some(), summary.round)
        })?;
        Some(said(summary, reasons.join("; ")))
    }
}

impl Holders {
    pub fn text(&self) -> String {
        let verb = match (self.has, self.teams.len()) {
            (Some(true), 1) => "has it",
            (Some(true), _) => "have it",
            (None, _) => "may have it",
            (Some(false), 1) => "does not have it",
            (Some(false), _) => "do not have it",
        };
        one_line(format!("{} {verb}: {}.", some_of(&self.teams, 30), self.why))
    }
}
