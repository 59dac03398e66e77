//! A program that was written against the first release. It compiles there too, so never edit it.
#![allow(deprecated)]

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use aggregator::{Policy, Record, compose};
use node::{
    Agent, Evolver, Worker,
    agent::{Answer, Request},
    evolver::{Brief, EvolverKind, Proposal},
    judge::{Judge, Judgement, Matcher, Matching, SqlJudge},
    model::{Endpoint, Model, Purse},
    tasks::Case,
    work::{Fault, Rollout, Sandbox, Scratch, Shell, check_repository},
};
use protocol::{
    Adaptation, Counts, Digest, Edit, Entry, Evidence, File, Harness, HarnessPath, Kind, Offer,
    Offered, Scope, Slice, Syntax, Tags, Task, Version, resolve,
};
use sim::{Scenario, Strategy, Workload};

struct Parrot;

impl Agent for Parrot {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"parrot")
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let output = request.harness.harness.text("rules.md").ok_or(Fault::Stopped)?.to_owned();
        Ok(Answer { output, trace: String::new(), tokens: 0, money: 0.0 })
    }
}

impl Evolver for Parrot {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        Ok(Proposal {
            edits: Vec::new(),
            why: brief.goal.into(),
            scope: None,
            state: None,
            more: 0,
        })
    }
}

impl Judge for Parrot {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"parrot")
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        Matcher::new(Matching::Exact).vet(task)
    }

    fn judge(&self, task: &Task, answer: &Answer, _: &Scratch) -> Result<Judgement, Fault> {
        Ok(Judgement::new(f64::from(task.expected == answer.output), ""))
    }
}

#[test]
fn the_six_concepts_compose_resolve_and_run() {
    let path = HarnessPath::new("rules.md").unwrap();
    let base = Harness::from_iter([(path.clone(), File::from_text("a\n"))]);
    let edit = Edit::AddBlock { path, after: None, text: "b\n".into() };
    let mut adaptation = Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new());
    adaptation.claim = "topic in {bees}".parse::<Scope>().unwrap();
    let counts = Counts { tasks: 10, fixed: 5, ..Counts::default() };
    let evidence =
        Evidence { slices: vec![Slice { tags: Tags::new(), counts }], runs: Digest::default() };
    let offer =
        Offer { round: 1, sequence: 1, bundles: vec![Offered::new(vec![adaptation], evidence)] };

    let first = Version::first(base.digest());
    let candidate = compose(
        &base,
        &first,
        &[("a", &offer)],
        &BTreeSet::new(),
        Policy::Scoped,
        &Record::default(),
    );
    let entries: Vec<Entry> = candidate.entries;
    let version = first.next(first.base, entries);
    assert_eq!(resolve(&base, &version.entries, &Tags::new()).harness, base);

    let tags = Tags::from([("topic".into(), "bees".into())]);
    let case = Case::new(Task { expected: "a\nb\n".into(), ..Task::default() }, &tags);
    let rollout =
        Rollout { case, harness: Arc::new(resolve(&base, &version.entries, &tags)), repeat: 0 };
    let worker = Worker::new(Arc::new(Parrot), Arc::new(Parrot), Arc::new(Parrot), Vec::new());
    assert_eq!(worker.roll_out(&[rollout], 1).unwrap()[0].1.as_ref().unwrap().score, 1.0);
}

#[test]
fn a_scenario_runs() {
    let mut scenario = Scenario::built_in("interacting-pair").unwrap();
    scenario.run_for(1).unwrap();
    let (workload, strategy) =
        (Workload::of(&scenario).unwrap(), "Static".parse::<Strategy>().unwrap());
    assert!(sim::run(&scenario, &workload, strategy, &|_| ()).unwrap().last().held_out > 0.0);
}

#[test]
fn what_gave_its_errors_as_text_still_does() {
    let (minute, nowhere) = (Duration::from_secs(60), Path::new("/nowhere/a.db"));
    let (purse, shell) = (Arc::new(Purse::new(None, None)), Arc::new(Shell::new(".".into(), None)));
    let model = || Model::new(Endpoint::default(), minute, purse.clone(), shell.clone());
    let repository = serde_json::json!({"repo": "", "commit": "", "test": "", "setup": null, "test_files": ["["]});
    let errors: [(Option<String>, &str); 10] = [
        (model().err(), "no model is named; give `url` and `name` under [model]"),
        (EvolverKind::Reflect.built_in(false, model).err(), "no model is named"),
        (Parrot.vet(&Task::default()).err(), "`expected` is missing"),
        (SqlJudge::open(nowhere, minute).err(), "cannot open /nowhere/a.db"),
        (
            check_repository(&serde_json::from_value(repository).unwrap()).err(),
            "`test_files` is wrong",
        ),
        (
            Sandbox { wrapper: Some("true".into()), ..Sandbox::default() }
                .probe(Path::new("."))
                .err(),
            "it did not run",
        ),
        (Syntax::Json.parse("{").err(), "EOF"),
        (harness::input::duration::parse("soon").err(), "\"soon\" is not a duration"),
        ("codx".parse::<harness::hosts::Host>().err(), "did you mean `codex`?"),
        (sim::datasets::DATASETS[0].fetch("no url", nowhere).err(), "cannot download"),
    ];
    for (error, start) in errors {
        assert!(error.as_ref().is_some_and(|error| error.starts_with(start)), "{start}: {error:?}");
    }
    assert!(sim::plot::scores(&[]).unwrap().starts_with("<svg"));
    let _: fn(&node::Node) -> Vec<node::Waiting> = node::Node::waiting;
    let _: fn(&SqlJudge, &Task) -> Result<String, String> = SqlJudge::schema;
    let _: fn(&mut Worker, node::Job) -> node::Done = Worker::work;
}
