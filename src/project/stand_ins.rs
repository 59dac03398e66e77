//! Agents that cost nothing, run through the same worker as the real one, to see what a task proves.

use std::{collections::HashMap, sync::Arc, time::Duration};

use harness::git;
use node::{
    Agent, Fault, Worker,
    agent::{Answer, Request},
    judge::{Judge, Judgement},
    tasks::{Case, Extras},
    work::{Rollout, Shell},
};
use protocol::{Digest, Harness, Task, apply};

use super::equipment::NoEvolver;
use crate::error::{Error, Result};

/// What a stand-in does with a task.
#[derive(Clone, Copy)]
pub enum StandIn<'a> {
    Idle,
    /// Makes the changes of the task's `fix_commit`.
    RealChange,
    Says(&'a dyn Fn(&Task) -> String),
}

/// A judgement, or why there is none.
pub type Judged = Result<Judgement, Arc<str>>;

/// By the id of each task: its answer, and the repository and the two commits of its change.
struct Script(HashMap<String, (String, Option<[String; 3]>)>);

impl Agent for Script {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"stand-in")
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (output, change) = self.0.get(request.id).cloned().unwrap_or_default();
        if let Some(([repository, from, to], workspace)) = change.zip(request.scratch.workspace()) {
            git::apply_changes(&repository, [&from, &to], &workspace)
                .map_err(|error| Fault::Failed(error.to_string()))?;
        }
        Ok(Answer { output, ..Answer::default() })
    }
}

#[derive(Clone)]
pub struct StandIns {
    pub judge: Arc<dyn Judge>,
    pub shell: Arc<Shell>,
    pub timeout: Duration,
    pub jobs: usize,
}

impl StandIns {
    pub fn beside(worker: &Worker) -> Self {
        Self {
            judge: worker.judge.clone(),
            shell: worker.shell.clone(),
            timeout: worker.timeout,
            jobs: worker.jobs,
        }
    }

    pub fn run(&self, stand_in: StandIn, cases: &[Arc<Case>]) -> Result<Vec<Judged>> {
        let part = |task: &Task| match stand_in {
            StandIn::Idle => (String::new(), None),
            StandIn::Says(answer) => (answer(task), None),
            StandIn::RealChange => {
                let both = task.repository.clone().zip(Extras::of(task).fix_commit);
                (
                    String::new(),
                    both.map(|(repository, fix)| [repository.repo, repository.commit, fix]),
                )
            }
        };
        self.run_agent(
            Arc::new(Script(
                cases.iter().map(|case| (case.task.id.clone(), part(&case.task))).collect(),
            )),
            cases,
        )
    }

    /// Nothing is cached, and no budget is charged.
    pub fn run_agent(&self, agent: Arc<dyn Agent>, cases: &[Arc<Case>]) -> Result<Vec<Judged>> {
        let Self { judge, shell, timeout, jobs } = self.clone();
        let worker = Worker {
            shell,
            timeout,
            jobs,
            ..Worker::new(agent, judge, Arc::new(NoEvolver), Vec::new())
        };
        let harness = Arc::new(apply(&Harness::default(), []));
        // Tasks that ask the same would otherwise share an answer.
        let rollout = |(repeat, case): (u64, &Arc<Case>)| Rollout {
            case: case.clone(),
            harness: harness.clone(),
            repeat,
        };
        let marks = worker.roll_out(&Vec::from_iter((0..).zip(cases).map(rollout)), u64::MAX)?;
        let judged = marks.into_iter().map(|(rollout, mark)| {
            let error = mark.ok_or(Error::Interrupted)?.error.unwrap_or_default();
            Ok(worker
                .cached(&rollout)
                .map(|(_, judgement)| judgement)
                .ok_or(error.to_string().into()))
        });
        judged.collect()
    }
}
