//! The library, on a folder that the command uses too.

use std::sync::{Arc, Mutex};

use evolvenet::{
    Answer, DeployOptions, Error, EvalOptions, Fault, Judge, Judgement, Observer, Scratch,
    Standing, Verdict,
    node::{Action, Record},
    protocol::{Digest, Task},
};

use crate::support::*;

#[derive(Clone, Default)]
struct Decisions(Arc<Mutex<Vec<Action>>>);

impl Observer for Decisions {
    fn decided(&self, record: &Record) {
        self.0.lock().unwrap().push(record.action);
    }
}

#[test]
fn a_program_and_the_command_share_one_project() {
    let (folder, decisions) = (Project::new(), Decisions::default());
    let project =
        evolvenet::Project::open(folder.0.path()).unwrap().with_observer(decisions.clone());
    assert_eq!(project.evolve().unwrap().verdict, Verdict::Gain);
    assert_eq!(*decisions.0.lock().unwrap(), [Action::Adopted]);
    assert_eq!(folder.json("eval")["score"], project.eval(&EvalOptions::default()).unwrap().score);

    let id = project.history().unwrap().adaptations[0].id();
    folder.text(&format!("revert {id}"));
    assert_eq!(project.history().unwrap().standings[&id], Standing::Reverted);
}

#[test]
fn errors_are_values() {
    let folder = Project::new();
    let open = || evolvenet::Project::open(folder.0.path());
    open().unwrap().evolve().unwrap();
    folder.write("harness/rules.md", "# Mine\n");
    let refused = open().unwrap().deploy(&DeployOptions::default());
    assert!(matches!(refused, Err(Error::EditsInTheWay { files, .. }) if files == ["rules.md"]));

    folder.write("agent.sh", "exit 3");
    let failed = open().unwrap().eval(&EvalOptions::default());
    assert!(matches!(failed, Err(Error::NoTaskRan { tasks: 30, .. })));

    folder.write("evolvenet.toml", "\nsed = 1\n");
    assert!(matches!(open(), Err(Error::Mistake(mistake)) if mistake.line == Some(2)));
}

/// Stops work as soon as it begins.
struct Impatient;

impl Observer for Impatient {
    fn stoppable(&self, stop: Box<dyn FnOnce() + Send>) {
        stop();
    }
}

#[test]
fn an_observer_can_stop_a_run_which_then_resumes() {
    let folder = Project::new();
    let open = || evolvenet::Project::open(folder.0.path()).unwrap();
    assert!(matches!(open().with_observer(Impatient).evolve(), Err(Error::Interrupted)));
    assert_eq!(open().evolve().unwrap().verdict, Verdict::Gain);
}

struct Generous;

impl Judge for Generous {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"generous")
    }

    fn judge(&self, _: &Task, _: &Answer, _: &Scratch) -> Result<Judgement, Fault> {
        Ok(Judgement::new(5.0, ""))
    }
}

#[test]
fn a_score_out_of_range_is_an_error() {
    let folder = Project::new();
    let project = evolvenet::Project::open(folder.0.path()).unwrap().with_judge(Generous);
    let error = project.eval(&EvalOptions::default()).unwrap_err();
    assert!(error.to_string().contains("the score 5, which is not from 0 to 1"), "{error}");
}
