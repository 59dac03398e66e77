//! How a team comes to be at odds with the rest, and what it then cannot do.

use protocol::{
    Adaptation, Edit, Evidence, File, Harness, HarnessPath, Kind, Offer, Offered, Slice, TEAM,
    Version,
};

use super::*;
use crate::compose;

const TEAMS: [&str; 4] = ["a", "b", "c", "d"];

fn gain(net: i32) -> Counts {
    let (fixed, broke) = (net.max(0).unsigned_abs(), net.min(0).unsigned_abs());
    Counts { tasks: 100, fixed, broke, score: i64::from(net) * Counts::ONE, ..Counts::default() }
}

/// Each offer is a team's rewrite of a file, with the gain that it claims.
fn trial_of(offers: &[(&str, &str, i32)], at_odds: Option<&str>) -> JointTrial {
    let path = |name| HarnessPath::new(name).unwrap();
    let base = Harness::from_iter(
        ["x.md", "y.md", "z.md"].map(|name| (path(name), File::from_text("old\n"))),
    );
    let offer = |&(team, file, claimed)| {
        let edit =
            Edit::Replace { path: path(file), old: "old\n".into(), new: format!("{team}\n") };
        let slices = vec![Slice { tags: Tags::new(), counts: gain(claimed) }];
        let adaptation = Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new());
        let bundles =
            vec![Offered::new(vec![adaptation], Evidence { slices, ..Evidence::default() })];
        (team, Offer { round: 1, sequence: 1, bundles })
    };
    let offers: Vec<_> = offers.iter().map(offer).collect();
    let offers: Vec<_> = offers.iter().map(|(team, offer)| (*team, offer)).collect();
    let mut record = Record::default();
    at_odds.into_iter().for_each(|team| record.credit(team, -1));
    let version = Version::first(base.digest());
    let candidate = compose(&base, &version, &offers, &BTreeSet::new(), Policy::Scoped, &record);
    JointTrial::new(
        candidate,
        TEAMS.map(|team| (team.into(), None)).into(),
        &Settings::default(),
        1,
        record,
    )
}

fn odd_ones(trial: &JointTrial) -> Vec<&str> {
    TEAMS.into_iter().filter(|team| trial.record.is_at_odds(team)).collect()
}

#[test]
fn a_team_that_contradicts_most_or_offers_harm_is_at_odds() {
    let offers = [("a", "x.md", 9), ("b", "y.md", 9), ("c", "z.md", 9)];
    let mut trial = trial_of(&offers, None);
    for (name, team) in &mut trial.teams {
        team.choices.push(Choice::default());
        team.compared.insert(Choice::default(), Some(gain(if name == "d" { -20 } else { 20 })));
    }
    trial.comparisons = 1;
    trial.next();
    assert_eq!(odd_ones(&trial), ["d"]);

    let mut trial = trial_of(&offers, None);
    let is_of_b =
        |factor: &Factor| trial.candidate.entries[factor.positions[0]].authors.contains("b");
    let results = trial.factors.iter().map(|factor| gain(if is_of_b(factor) { -20 } else { 5 }));
    let results: BTreeMap<_, _> = results.enumerate().collect();
    trial.teams.values_mut().for_each(|team| team.apart = results.clone());
    trial.next();
    assert_eq!(odd_ones(&trial), ["b"]);
}

#[test]
fn a_team_at_odds_loses_a_conflict_whatever_it_claims() {
    let winners = [None, Some("a")].map(|at_odds| {
        let entries = trial_of(&[("a", "x.md", 90), ("b", "x.md", 2)], at_odds).candidate.entries;
        let won = entries.iter().find(|entry| entry.scope.reaches(TEAM, "c")).unwrap();
        won.authors.first().unwrap().clone()
    });
    assert_eq!(winners, ["a", "b"]);
}

#[test]
fn a_team_at_odds_has_to_show_a_gain() {
    let is_used_unproven = [None, Some("a")].map(|at_odds| {
        let trial = trial_of(&[("a", "x.md", 90)], at_odds);
        trial.choice(&trial.fit(), Some(1), false).used.contains(&0)
    });
    assert_eq!(is_used_unproven, [true, false]);
}

#[test]
fn a_team_at_odds_moves_no_other_teams_estimate() {
    let moves = [None, Some("d")].map(|at_odds| {
        let mut trial = trial_of(&[("a", "x.md", 9)], at_odds);
        trial.teams.get_mut("b").unwrap().apart.insert(0, gain(3));
        let [up, down] = [30, -30].map(|reported| {
            trial.teams.get_mut("d").unwrap().apart.insert(0, gain(reported));
            trial.fit().belief(0, Some(2)).mean
        });
        (up - down).abs() > 1e-9
    });
    assert_eq!(moves, [true, false]);
}
