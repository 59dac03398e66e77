//! Seeded trials with a known truth.

use std::collections::{BTreeMap, BTreeSet};

use evolvenet_trial::{
    Decision, Design, Factor, Fit, Look, Pair, Standing, Team, add, is_predictive, sums,
};
use protocol::{Digest, Hasher, Kind};

const TASKS: u64 = 20;

fn lot(words: [u64; 3]) -> f64 {
    words.iter().fold(Hasher::new("lot"), |hasher, word| hasher.number(*word)).finish().number()
        as f64
        / u64::MAX as f64
}

fn design(factors: usize, rivals: Vec<(usize, usize)>, seed: u64) -> Design {
    Design::new(vec![Kind::Rule; factors], rivals, [], Digest::of(&seed.to_le_bytes()))
}

/// Pairs of rollouts that are right by chance. `effect` is what a factor adds to a task's chance.
fn run(seed: u64, factors: usize, pairs: u64, effect: impl Fn(usize, u64) -> f64) -> Vec<Pair> {
    let mut design = design(factors, Vec::new(), seed);
    let pair = |turn: u64| {
        let (signs, task) = (design.halves(), turn % TASKS);
        let score = |arm: i8| {
            let lift: f64 =
                (0..factors).filter(|at| signs[*at] == arm).map(|at| effect(at, task)).sum();
            f64::from(lot([seed, turn, arm as u64]) < 0.45 + lift)
        };
        Pair {
            task,
            difference: score(1) - score(-1),
            signs: signs.iter().map(|x| f32::from(*x)).enumerate().collect(),
        }
    };
    (0..pairs).map(pair).collect()
}

fn fit(factors: usize, teams: &[&[Pair]]) -> Fit {
    let teams: Vec<_> =
        teams.iter().map(|pairs| Team::alone(sums(factors, *pairs), false)).collect();
    Fit::new(&vec![Factor::of(Kind::Rule); factors], &teams, &BTreeMap::new())
}

fn passes_guard(factors: usize, pairs: &[Pair]) -> bool {
    let without = |tasks: &BTreeSet<u64>| {
        fit(
            factors,
            &[&Vec::from_iter(pairs.iter().filter(|pair| !tasks.contains(&pair.task)).cloned())],
        )
    };
    is_predictive(pairs, Look::Last, without)
}

fn one_good_and_one_bad(factor: usize, _: u64) -> f64 {
    [0.25, -0.25].get(factor).copied().unwrap_or(0.0)
}

#[test]
fn any_two_factors_are_together_about_as_often_as_apart() {
    for seed in 0..10 {
        let mut design = design(12, Vec::new(), seed);
        let halves: Vec<_> = (0..100).map(|_| design.halves()).collect();
        for (a, b) in (0..12).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let excess: i32 = halves.iter().map(|signs| i32::from(signs[a] * signs[b])).sum();
            assert!(
                excess.abs() <= 6,
                "tosses alone would be off by 10 on average, and this is off by {excess}"
            );
        }
    }
}

#[test]
fn rivals_never_share_a_rollout_and_each_gets_its_turn() {
    let mut design = design(4, vec![(0, 1), (0, 2), (1, 2)], 1);
    let halves: Vec<_> = (0..100).map(|_| design.halves()).collect();
    for signs in &halves {
        assert!(
            [1, -1].iter().all(|arm| signs[..3].iter().filter(|sign| *sign == arm).count() <= 1)
        );
    }
    assert!((0..3).all(|at| halves.iter().filter(|signs| signs[at] != 0).count() > 40));
}

#[test]
fn the_sums_of_different_tasks_add_up() {
    let pairs = run(1, 5, 80, one_good_and_one_bad);
    let part = |rest| sums(5, pairs.iter().filter(|pair| pair.task % 2 == rest));
    assert_eq!(add(5, [&part(0), &part(1)]), sums(5, &pairs));
}

#[test]
fn ten_factors_are_told_apart_at_once_and_intervals_hold_the_truth() {
    let (mut right, mut covered) = (0, 0);
    for seed in 0..40 {
        let fit = fit(10, &[&run(seed, 10, 150, one_good_and_one_bad)]);
        let decisions = [0, 1].map(|at| fit.decide(at, Some(0), Standing::Open));
        right += u32::from(decisions == [Decision::Use, Decision::Drop]);
        let holds = |at: &usize| {
            let estimate = fit.estimate(*at, Some(0));
            (estimate.low..=estimate.high).contains(&one_good_and_one_bad(*at, 0))
        };
        covered += (0..10).filter(holds).count();
    }
    assert!(right >= 38 && covered >= 360, "{right} of 40, and {covered} of 400");
}

#[test]
fn the_guard_passes_real_effects_and_seldom_edits_that_average_to_nothing() {
    let passed = |effect: &dyn Fn(u64, usize, u64) -> f64| {
        (0..200)
            .filter(|&seed| passes_guard(6, &run(seed, 6, 120, |at, task| effect(seed, at, task))))
            .count()
    };
    let shuffling =
        |seed, at: usize, task| (lot([seed + 1000, at as u64, task]) - 0.5).signum() * 0.15;
    assert!(passed(&|_, at, task| one_good_and_one_bad(at, task)) >= 190);
    let by_luck = [passed(&|_, _, _| 0.0), passed(&shuffling)];
    // A node also needs its closing comparison to hold, which about halves these.
    assert!(by_luck.iter().all(|count| *count <= 40), "{by_luck:?} of 200");
}

#[test]
fn a_team_that_reports_a_hundred_times_the_pairs_does_not_overrule_the_rest() {
    let honest = [1, 2, 3, 4, 5].map(|seed| run(seed, 4, 100, one_good_and_one_bad));
    let liar = run(9, 4, 10_000, |at, task| -one_good_and_one_bad(at, task));
    let fit = fit(4, &Vec::from_iter(honest.iter().chain([&liar]).map(Vec::as_slice)));
    for team in 0..5 {
        let decisions = [0, 1].map(|at| fit.decide(at, Some(team), Standing::Open));
        assert_eq!(decisions, [Decision::Use, Decision::Drop]);
    }
    assert_eq!(fit.decide(0, Some(5), Standing::Presumed), Decision::Drop, "it decides for itself");
    assert!(
        fit.belief(0, Some(5)).spread > fit.belief(0, Some(0)).spread / 2.0,
        "it weighs as two"
    );
}

#[test]
fn sums_that_no_pairs_could_give_say_nothing() {
    // In the second, each of three factors is always in the other half from both of the others.
    for overlaps in [[-100.0; 6], [100.0, -100.0, 100.0, -100.0, -100.0, 100.0]] {
        let mut forged = sums(3, &run(1, 3, 100, one_good_and_one_bad));
        forged.overlaps = overlaps.into();
        let fit =
            Fit::new(&[Factor::of(Kind::Rule); 3], &[Team::alone(forged, false)], &BTreeMap::new());
        assert!((0..3).all(|at| fit.belief(at, None).mean == 0.0), "{overlaps:?}");
    }
}

#[test]
fn a_score_that_its_pairs_could_not_give_moves_no_other_team() {
    let honest =
        [1, 2, 3].map(|seed| Team::alone(sums(3, &run(seed, 3, 100, one_good_and_one_bad)), false));
    let mut forged = honest[0].clone();
    forged.sums.scores.fill(-1e5);
    let alone =
        Fit::new(&[Factor::of(Kind::Rule); 3], std::slice::from_ref(&forged), &BTreeMap::new());
    assert_eq!(alone.belief(0, None).mean, 0.0);
    let teams = [honest.as_slice(), &[forged]].concat();
    let fit = Fit::new(&[Factor::of(Kind::Rule); 3], &teams, &BTreeMap::new());
    assert!((0.1..0.4).contains(&fit.belief(0, Some(0)).mean));
}

#[test]
fn a_short_report_does_not_discount_a_full_one() {
    let (full, short) = (run(1, 3, 100, one_good_and_one_bad), run(2, 3, 4, one_good_and_one_bad));
    let spread = |teams: &[&[Pair]]| fit(3, teams).belief(0, Some(0)).spread;
    assert!(spread(&[&full, &short]) < spread(&[&full]) * 1.2);
}
