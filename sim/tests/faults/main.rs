//! The network's promises, under seeded loss, delay, duplication, partitions, skew and crashes, and
//! with people who restore backups, set clocks, lie and rewrite files.
//! A failure names its seed, and that seed replays exactly.

mod checker;
mod lies;
mod people;
#[path = "../rig/mod.rs"]
mod rig;

use std::time::Duration;

use checker::Checker;
use evolvenet_sim::{Faults, World};
use people::{Habits, People};
use protocol::{Digest, Hasher};

const FAULTS: Faults = Faults {
    loss: 0.1,
    duplication: 0.1,
    delay: Duration::from_millis(800),
    crash: 0.04,
    partition: 0.02,
    skew: Duration::from_secs(7200),
    until: Some(Duration::from_secs(150)),
};
/// What each team's tasks are about. A network has the first three to ten.
const TEAMS: [(&str, &[&str]); 10] = [
    ("a", &["ant", "ape", "asp"]),
    ("b", &["bat", "bee", "ant"]),
    ("c", &["cat", "cod", "cow"]),
    ("d", &["doe", "bee"]),
    ("e", &["eel"]),
    ("f", &["fox", "fly"]),
    ("g", &["gnu", "eel"]),
    ("h", &["hen"]),
    ("i", &["ibis", "ant"]),
    ("j", &["jay"]),
];

/// Every other seed has three teams, which is quick. The rest have ten, nine, and so on down to four.
fn size(seed: u64) -> usize {
    if seed.is_multiple_of(2) { 3 } else { 10 - (seed / 2 % 7) as usize }
}

fn nodes(world: &World) -> std::ops::RangeInclusive<usize> {
    1..=world.network.participants.len()
}

/// A seed, and how often it has been rolled.
struct Dice(u64, u64);

impl Dice {
    fn below(&mut self, end: u64) -> u64 {
        self.1 += 1;
        Hasher::new("dice").number(self.0).number(self.1).finish().number() % end
    }

    fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N as u64) as usize]
    }
}

/// Of five seeds, one has each of restores, clocks and lies, one has all three, and one has none.
fn habits(seed: u64) -> Habits {
    let has = |turn| [turn, 4].contains(&(seed % 5));
    let rewrites = if seed % 200 == 100 { 200 } else { 0 };
    Habits {
        reverts: seed.is_multiple_of(3),
        restores: has(1),
        sets_clocks: has(2),
        lies: has(3),
        rewrites,
    }
}

/// Whether the honest teams have one version, with all that each has learnt.
fn has_converged(world: &World, teams: usize, habits: Habits, reverted: Option<&str>) -> bool {
    let Some(hash) = world.aggregator().map(|aggregator| aggregator.version().hash()) else {
        return false;
    };
    let is_settled = |node: &node::Node| {
        node.history().version().hash() == hash
            && node.overlay().locals().next().is_none()
            && (habits.lies || node.overlay().left_out.is_empty())
    };
    let is_right = |member: usize, topic: &&str| {
        // What a team's tasks do not need, a liar can take from it, and so can chance in hundreds of trials.
        let is_owed = !habits.lies && habits.rewrites == 0 || TEAMS[member - 1].1.contains(topic);
        let is_used = rig::uses(world, member, topic, topic);
        if Some(*topic) == reverted { !is_used } else { is_used || !is_owed }
    };
    let topics = || TEAMS[..teams].iter().flat_map(|(_, topics)| *topics);
    (1..=teams).all(|member| {
        world.node(member).is_some_and(is_settled) && topics().all(|topic| is_right(member, topic))
    })
}

fn describe(world: &World) -> String {
    let line = |node: &node::Node| {
        let (version, overlay) = (node.history().version().number, node.overlay());
        let topics: Vec<_> = node
            .entries()
            .iter()
            .map(|entry| (format!("{:.10}", entry.adaptation.edits()[0].added()), &entry.scope))
            .collect();
        let locals: Vec<_> = overlay.locals().map(|local| &local.sharing).collect();
        let round = node.membership().unwrap().settled;
        format!("round {round}, version {version}: {topics:?} {locals:?} {:?}\n", overlay.left_out)
    };
    nodes(world).filter_map(|member| world.node(member)).map(line).collect()
}

fn run(seed: u64) -> Digest {
    let (habits, teams) = (habits(seed), size(seed));
    let honest = TEAMS[..teams].iter().map(|(team, topics)| rig::learner(team, topics));
    let liar = habits.lies.then(|| rig::learner("z", &["zebu"]));
    let mut world = World::new(rig::network(honest.chain(liar).collect()), FAULTS, seed).unwrap();
    let (mut checker, mut people) = (Checker::default(), People::new(habits, seed));
    let limit = 900 * (1 + 3 * u64::from(habits.restores)) + 30 * habits.rewrites;
    for second in 1.. {
        while world.elapsed() < Duration::from_secs(second) {
            for observation in world.step().unwrap() {
                checker.observe(&world, observation);
            }
            checker.watch_deadline(&world);
        }
        if Some(world.elapsed()) >= FAULTS.until
            && second % 5 == 0
            && people.have_finished()
            && checker.owes_no_outcome()
            && has_converged(&world, teams, habits, people.reverted.as_deref())
        {
            break;
        }
        people.act(&mut world, &mut checker);
        assert!(
            second < limit,
            "seed {seed} did not converge once the faults had stopped:\n{}",
            describe(&world)
        );
    }
    if habits.rewrites > 0 {
        let (node, last) = (world.node(3).unwrap(), people::diary(habits.rewrites));
        assert_eq!(node.current().resolve(node.tags()).harness.text("diary.md"), Some(&*last));
        assert!(node.history().version().number >= habits.rewrites);
        assert!(
            world.disk(0).0["record/version"].len() < 12 * last.len(),
            "a version grows without bound"
        );
    }
    Digest::of(format!("{:?} {:?}", world.disk(0), world.elapsed()).as_bytes())
}

#[test]
fn the_promises_hold_under_faults() {
    let failed = |seed: &u64| std::panic::catch_unwind(|| run(*seed)).is_err();
    let half = |parity| {
        rig::seeds(10)
            .filter(|seed| seed / 2 % 2 == parity)
            .filter(failed)
            .take(5)
            .collect::<Vec<_>>()
    };
    let failures = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        [half(0), odd.join().unwrap()].concat()
    });
    assert_eq!(failures, [0; 0], "these seeds fail");
}

/// Here a node meets the aggregator again with several offers waiting.
#[test]
fn offers_made_during_a_long_partition_all_get_outcomes() {
    run(90);
}

/// Here a liar's edit takes out a line before the team that needs it has had it.
#[test]
fn a_line_that_another_team_has_taken_out_can_be_learnt_again() {
    run(643);
}

/// Here the aggregator is restored, and hears the summaries that it has lost out of order.
#[test]
fn a_restored_aggregator_counts_no_offer_twice() {
    run(811);
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run(13), run(13));
}
