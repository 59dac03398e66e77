//! The rules of evidence, on an agent that is right at random. `$EVOLVENET_SEEDS` sets the
//! number of runs.

mod rig;

use node::{
    Goal, Node, Verdict,
    agent::Request,
    evolver::{Brief, Proposal},
};
use protocol::{Effect, Effects, Event, Hasher, Machine, Stored, Time};
use rig::*;

/// One `evolve` on 300 tasks. The evolver's proposal number `real`, if any, is worth 25 points.
fn evolve(seed: u64, budget: u64, real: Option<usize>) -> (Verdict, bool, bool) {
    let agent = move |request: &Request| {
        let chance = if has_line(&request.harness.harness, "real") { 75 } else { 50 };
        Hasher::new("coin").number(seed).number(request.seed).finish().number() % 100 < chance
    };
    let evolver = move |brief: &Brief| {
        let turn = brief.state.as_u64().unwrap_or(0) as usize;
        let line = if real == Some(turn) { "real".into() } else { format!("meaningless {turn}") };
        Proposal {
            edits: vec![add_line("notes.md", &line)],
            state: Some((turn + 1).into()),
            ..Proposal::default()
        }
    };
    let mut member = member("a", &["any"], 120, Scripted(agent, false), Proposing(evolver));
    let (_, mut tasks) = member.phases.remove(0);
    tasks.hidden.truncate(90);
    tasks.held_out.truncate(90);
    member.settings.goal = Goal::Evolve;
    member.settings.budget = node::Budget { rollouts: budget, ..node::Budget::default() };
    let mut node =
        Node::load(member.identity, member.settings, tasks, &Stored::default(), 0).unwrap();
    node.order(Time(0), &mut Effects::default(), |node, out| node.start_from(base(), out));
    let mut event = Event::Tick;
    while let Some(Effect::Run(id, job)) = node.handle(Time(0), event).then.pop() {
        event = Event::Done(id, member.worker.work(job));
    }
    let conclusion = node.conclusion().unwrap();
    assert!(
        member.worker.log.meter() <= budget && conclusion.rollouts == member.worker.log.meter()
    );
    (
        conclusion.verdict,
        conclusion.adopted > 0,
        has_line(&node.current().resolve(node.tags()).harness, "real"),
    )
}

fn shares(budget: u64, real: Option<usize>) -> [f64; 3] {
    let runs: Vec<_> = seeds(10).map(|seed| evolve(seed, budget, real)).collect();
    let share = |holds: fn(&(Verdict, bool, bool)) -> bool| {
        runs.iter().filter(|run| holds(run)).count() as f64 / runs.len() as f64
    };
    let shares = [share(|run| run.0 == Verdict::Gain), share(|run| run.1), share(|run| run.2)];
    println!(
        "budget {budget}, real edit {real:?}: gain {:.3}, changed {:.3}, adopted the real edit {:.3}",
        shares[0], shares[1], shares[2]
    );
    shares
}

#[test]
fn a_placebo_is_rarely_adopted_and_almost_never_called_a_gain() {
    for budget in [500, 1000] {
        let [gain, changed, _] = shares(budget, None);
        assert!(gain <= 0.05 && changed <= 0.15);
    }
}

#[test]
fn an_edit_worth_25_points_is_adopted() {
    for (budget, turn) in [(500, 0), (1000, 4)] {
        // On 100 seeds, 500 rollouts find it 79 times.
        assert!(shares(budget, Some(turn))[2] >= 0.7);
    }
}
