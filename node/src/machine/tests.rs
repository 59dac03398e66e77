//! The machine by itself. The tests answer its jobs, so no worker, agent or file is involved.

use std::collections::{BTreeSet, HashMap};

use protocol::{Edit, File, Harness, HarnessPath, Hasher, Kind, Scope, Tags, Task};

use super::*;

/// What a rollout scores, given the task's id, the rules and a number from 0 to 99 that differs for
/// each run. `None` is a crash.
type Agent = fn(&str, &str, u64) -> Option<bool>;
/// The line that is proposed, given the ids of the tasks that are shown and the number of the call.
type Evolver = fn(&[&str], usize) -> Option<String>;

struct Rig {
    settings: Settings,
    tasks: Tasks,
    agent: Agent,
    evolver: Evolver,
    disk: Stored,
    /// The worker's cache. Its size is the meter.
    runs: HashMap<Digest, Mark>,
    /// For each call of the evolver: the tasks and the rejections that it was shown.
    briefs: Vec<(Vec<String>, Vec<Rejected>)>,
}

fn rules() -> HarnessPath {
    HarnessPath::new("rules.md").unwrap()
}

fn adding(line: Option<String>) -> Screened {
    let edit = |line| {
        (Kind::Rule, Edit::AddBlock { path: rules(), after: None, text: format!("{line}\n") }, None)
    };
    Screened {
        edits: Vec::from_iter(line.map(edit)),
        why: String::new(),
        why_is_private: false,
        scope: Scope::global(),
    }
}

impl Rig {
    /// Its tasks are `v0`, `h0` and `t0` onwards: visible, hidden and held out.
    fn new(each: usize, agent: Agent, evolver: Evolver) -> Self {
        let split = |letter: &str| {
            let task = |id: String| Task { input: id.as_str().into(), id, ..Task::default() };
            (0..each).map(|n| Case::new(task(format!("{letter}{n}")), &Tags::new())).collect()
        };
        let tasks = Tasks { visible: split("v"), hidden: split("h"), held_out: split("t") };
        let settings = Settings {
            goal: Goal::Evolve,
            fingerprint: Digest::of(b"agent"),
            ..Settings::default()
        };
        let (disk, runs, briefs) = Default::default();
        let mut rig = Self { settings, tasks, agent, evolver, disk, runs, briefs };
        let base = Harness::from_iter([(rules(), File::from_text("# Rules\n"))]);
        rig.order(|node, out| node.start_from(base, out));
        rig
    }

    fn load(&self, goal: Goal) -> Node {
        let settings = Settings { goal, ..self.settings.clone() };
        let (identity, meter) = (Identity::from_secret([1; 32]), self.runs.len() as u64);
        Node::load(identity, settings, self.tasks.clone(), &self.disk, meter).unwrap()
    }

    fn order<T>(&mut self, order: impl FnOnce(&mut Node, &mut Out) -> T) -> T {
        let mut out = Out::default();
        let result = self.load(Goal::Rest).order(Time(0), &mut out, order);
        self.disk.apply(out.writes);
        result
    }

    fn roll_out(&mut self, rollouts: Vec<Rollout>, limit: u64) -> Marks {
        let key = |one: &Rollout| {
            Hasher::new("run")
                .digest(one.case.key)
                .digest(one.harness.digest)
                .number(one.repeat)
                .finish()
        };
        let new: BTreeSet<_> =
            rollouts.iter().map(key).filter(|key| !self.runs.contains_key(key)).collect();
        let is_covered = (self.runs.len() + new.len()) as u64 <= limit;
        for one in rollouts.iter().filter(|_| is_covered) {
            let (id, rules) = (&one.case.task.id, one.harness.harness.text("rules.md").unwrap());
            let right = (self.agent)(id, rules, key(one).number() % 100);
            let error = right.is_none().then(|| format!("it crashed on {id}").into());
            self.runs.insert(
                key(one),
                Mark { score: f64::from(right == Some(true)), error, ..Mark::default() },
            );
        }
        rollouts.into_iter().map(|one| (one.clone(), self.runs.get(&key(&one)).cloned())).collect()
    }

    fn propose(&mut self, consultation: Consultation) -> Result<Outcome, Fault> {
        let ids: Vec<_> =
            consultation.rollouts.iter().map(|one| one.case.task.id.as_str()).collect();
        let screened = adding((self.evolver)(&ids, self.briefs.len()));
        self.briefs.push((ids.iter().map(|id| id.to_string()).collect(), consultation.rejected));
        Ok(Outcome::Proposed { screened, state: None, more: 0 })
    }

    /// Starts a node from the disk, and does up to `jobs` of its jobs.
    fn run(&mut self, jobs: usize) -> Node {
        let (mut node, mut event) = (self.load(self.settings.goal), Event::Tick);
        for done in 0.. {
            let mut out = node.handle(Time(0), event);
            self.disk.apply(out.writes);
            let Some(Effect::Run(id, job)) = out.then.pop().filter(|_| done < jobs) else { break };
            let outcome = Ok(match job.work {
                Work::Rollouts { rollouts, limit } => {
                    Outcome::Rollouts(self.roll_out(rollouts, limit))
                }
                Work::ProposeEach(all) => {
                    Outcome::Each(all.into_iter().map(|one| self.propose(one)).collect())
                }
                _ => unreachable!("this harness has no check and no router"),
            });
            event = Event::Done(
                id,
                Done { outcome, meter: self.runs.len() as u64, took: Default::default() },
            );
        }
        node
    }

    fn evolve(&mut self) -> Node {
        self.run(usize::MAX)
    }

    fn shown(&self) -> BTreeSet<&String> {
        self.briefs.iter().flat_map(|(ids, _)| ids).collect()
    }
}

fn verdict(node: &Node) -> Verdict {
    node.conclusion().unwrap().verdict
}

fn text(node: &Node) -> String {
    node.current().resolve(&Tags::new()).harness.text("rules.md").unwrap().to_owned()
}

const STEADY: Agent = |_, rules, _| Some(rules.contains("good"));
const NOISY: Agent = |_, rules, luck| Some(luck < if rules.contains("good") { 90 } else { 30 });
const THIRD_IS_GOOD: Evolver =
    |_, call| Some(if call == 2 { "good".into() } else { format!("idle {call}") });

#[test]
fn a_steady_agent_gets_the_one_edit_that_helps() {
    let mut rig = Rig::new(12, STEADY, THIRD_IS_GOOD);
    let node = rig.evolve();
    assert_eq!((verdict(&node), node.ended()), (Verdict::Gain, Some(Ended::AllRight)));
    assert_eq!(text(&node), "# Rules\ngood\n");
    assert_eq!(rig.briefs[2].1.len(), 2, "the evolver is told of its two rejected edits");
}

#[test]
fn the_evolver_sees_visible_tasks_only_and_no_budget_is_passed() {
    for (agent, budget) in
        [STEADY, NOISY].into_iter().flat_map(|agent| [1, 7, 60, 300].map(|n| (agent, n)))
    {
        let mut rig = Rig::new(20, agent, THIRD_IS_GOOD);
        rig.settings.budget.rollouts = budget;
        let spent = rig.evolve().conclusion().unwrap().rollouts;
        assert!(spent <= budget && spent == rig.runs.len() as u64, "{spent} of {budget}");
        assert!(rig.shown().iter().all(|id| id.starts_with('v')));
        assert!(budget < 300 || !rig.shown().is_empty());
    }
}

#[test]
fn restarts_change_neither_the_result_nor_its_cost() {
    for agent in [STEADY, NOISY] {
        let (mut whole, mut broken) =
            (Rig::new(20, agent, THIRD_IS_GOOD), Rig::new(20, agent, THIRD_IS_GOOD));
        let expected = whole.evolve();
        // Each start replays from the cache, so each is allowed a little longer than the last.
        let (starts, node) = (1..)
            .map(|jobs: usize| (jobs, broken.run(jobs)))
            .find(|(_, node)| node.conclusion().is_some())
            .unwrap();
        assert!(starts > 2 && text(&node).contains("good"));
        assert_eq!((text(&node), broken.runs.len()), (text(&expected), whole.runs.len()));
    }
}

#[test]
fn a_result_that_was_not_asked_for_is_ignored() {
    let mut node = Rig::new(12, STEADY, THIRD_IS_GOOD).run(0);
    let outcome = Err(Fault::Fatal("late".into()));
    let out = node.handle(
        Time(0),
        Event::Done(Digest::of(b"other"), Done { outcome, meter: 9, took: Default::default() }),
    );
    assert!(out.then.is_empty() && node.failure().is_none() && node.meter() == 0);
}

#[test]
fn the_evolver_is_not_told_what_the_agent_said_about_a_hidden_task() {
    let mut rig =
        Rig::new(12, |_, rules, _| (!rules.contains("idle 0")).then_some(false), THIRD_IS_GOOD);
    let node = rig.evolve();
    assert!(node.history().records().any(|record| record.text.contains("it crashed on h")));
    assert_eq!(rig.briefs[1].1[0].reason, "with it, the agent fails its smoke test");
}

#[test]
fn an_edit_that_could_run_something_waits_for_the_owner() {
    let mut rig = Rig::new(12, STEADY, |_, _| Some("good !`make`".into()));
    let node = rig.evolve();
    let [Approval { adaptation, to: Permission::Run, .. }] = &node.approvals()[..] else {
        panic!("one waits")
    };
    assert_eq!((verdict(&node), text(&node).as_str()), (Verdict::Undecided, "# Rules\n"));
    rig.order(|node, _| node.approve(adaptation.id())).unwrap();
    assert_eq!(verdict(&rig.evolve()), Verdict::Gain);
}

#[test]
fn what_the_owner_reverts_is_not_adopted_again() {
    let mut rig = Rig::new(12, STEADY, |_, _| Some("good".into()));
    let id = rig.evolve().entries()[0].id();
    rig.order(|node, out| node.revert(id, out)).unwrap();
    let node = rig.evolve();
    assert_eq!((text(&node).as_str(), node.history().version().number), ("# Rules\n", 2));
    assert_eq!(rig.order(|node, out| node.revert(id, out)), Err(OrderError::NotInUse(id.short())));
}

#[test]
fn what_harms_a_changed_agent_is_left_out() {
    let mut rig = Rig::new(12, STEADY, |_, call| (call == 0).then(|| "good".into()));
    assert!(text(&rig.evolve()).contains("good"));
    rig.agent = |_, rules, _| Some(!rules.contains("good"));
    rig.settings.fingerprint = Digest::of(b"other");
    rig.runs.clear();
    assert!(rig.run(0).is_stale());
    let node = rig.evolve();
    assert!(!node.is_stale() && node.entries().is_empty());
}

#[test]
fn a_run_that_format_1_stored_with_its_reason_in_words_goes_on() {
    let mut rig = Rig::new(12, STEADY, THIRD_IS_GOOD);
    let state = r#"{"evolution": {"ended": "the time budget is spent"}, "hopes": []}"#;
    rig.disk.0.insert("node".into(), state.into());
    assert_eq!(rig.evolve().ended(), Some(Ended::Time));
    assert!(rig.briefs.is_empty());
}

#[test]
fn an_evolver_is_out_of_ideas_only_once_it_has_seen_every_visible_task() {
    for agent in [STEADY, NOISY] {
        let mut rig = Rig::new(60, agent, |_, _| None);
        assert_eq!(rig.evolve().ended(), Some(Ended::NoMoreToOffer));
        assert_eq!(rig.shown().len(), 60);
        let mut rig = Rig::new(60, agent, |shown, _| shown.contains(&"v59").then(|| "good".into()));
        assert_eq!(verdict(&rig.evolve()), Verdict::Gain);
    }
}

#[test]
fn no_gain_is_said_only_if_enough_hidden_tasks_had_room_to_improve() {
    let idle: Evolver = |_, _| Some("idle".into());
    assert_eq!(verdict(&Rig::new(6, STEADY, idle).evolve()), Verdict::NoGain);
    let mut rig = Rig::new(6, |id, _, _| Some(!id.ends_with('0')), idle);
    assert_eq!(verdict(&rig.evolve()), Verdict::Undecided);
}

#[test]
fn noise_is_found_in_an_agent_that_fails_on_the_meaningless_edit() {
    let mut rig =
        Rig::new(20, |_, rules, luck| (!rules.contains("<!--")).then_some(luck < 50), |_, _| None);
    assert!(rig.evolve().noise().unwrap().changed > 0);
}

#[test]
fn what_is_approved_after_a_veto_is_tried() {
    let mut rig = Rig::new(12, STEADY, |_, _| Some("good !`make`".into()));
    let id = rig.evolve().approvals()[0].adaptation.id();
    rig.order(|node, out| node.revert(id, out)).unwrap();
    assert_eq!(text(&rig.evolve()), "# Rules\n");
    rig.order(|node, _| node.approve(id)).unwrap();
    assert_eq!(verdict(&rig.evolve()), Verdict::Gain);
}
