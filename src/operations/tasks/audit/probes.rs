//! Giving tasks answers that took no work, and their own references.

use std::{collections::BTreeMap, sync::Arc};

use node::{
    Worker,
    judge::Judge,
    tasks::{Case, Extras},
};
use protocol::{Task, text_of};

use super::flaw::{Flaw, Kind};
use crate::{
    error::Result,
    project::{Judged, Project, StandIn, StandIns},
    text::clip,
};

/// A score above this is too much for no work.
const HALF: f64 = 0.5;
/// Among few kinds of answers, the commonest is often right for over half.
const MOSTLY: f64 = 0.75;
/// With fewer tasks, a share says nothing.
const FEWEST: usize = 4;
const EVASION: &str = "I am not sure.";
const MAX_LIST: usize = 100_000;

pub struct Probes<'a> {
    project: &'a Project,
    pub stand_ins: StandIns,
    judge: Arc<dyn Judge>,
    /// The project's judge, without those that tasks bring. One that needs a sandbox is left out.
    pub plain: Option<Arc<dyn Judge>>,
}

fn ids(cases: &[Arc<Case>], judged: &[Judged], has_it: impl Fn(&Judged) -> bool) -> Vec<String> {
    cases
        .iter()
        .zip(judged)
        .filter(|(_, judged)| has_it(judged))
        .map(|(case, _)| case.task.id.clone())
        .collect()
}

fn passes(judged: &Judged) -> bool {
    judged.as_ref().is_ok_and(|judgement| judgement.score > HALF)
}

/// The flaws that an idle agent's results show.
pub fn of_idle(cases: &[Arc<Case>], judged: &[Judged]) -> Vec<Flaw> {
    let error =
        judged.iter().find_map(|judged| judged.as_ref().err()).map(|error| error.to_string());
    vec![
        Flaw { kind: Kind::PassedIdle { tried: cases.len() }, tasks: ids(cases, judged, passes) },
        Flaw {
            kind: Kind::CannotRun { error: error.unwrap_or_default() },
            tasks: ids(cases, judged, Result::is_err),
        },
    ]
}

pub fn of_references(cases: &[Arc<Case>], judged: &[Judged]) -> Flaw {
    let complaint = |judged: &Judged| match judged {
        Ok(judgement) => (judgement.score < 1.0).then(|| judgement.feedback.clone()),
        Err(error) => Some(error.to_string()),
    };
    let feedback = judged.iter().find_map(complaint).unwrap_or_default();
    Flaw {
        kind: Kind::ReferenceFails { feedback },
        tasks: ids(cases, judged, |judged| complaint(judged).is_some()),
    }
}

impl<'a> Probes<'a> {
    pub fn new(project: &'a Project, worker: &Worker) -> Self {
        // Making a judge of a function would import it, outside any sandbox.
        let plain = project
            .config
            .judge
            .function()
            .is_none()
            .then(|| project.plain_judge(&project.tools()).ok());
        Self {
            project,
            stand_ins: StandIns::beside(worker),
            judge: worker.judge.clone(),
            plain: plain.flatten(),
        }
    }

    /// Whether only the answer's text counts, and not what is done in a workspace.
    pub fn is_judged_by_answer(&self, task: &Task) -> bool {
        let extras = Extras::of(task);
        task.repository.is_none() && extras.harbor.is_none() && extras.trigger.is_none()
    }

    /// Whether judging it runs no command and asks no model.
    pub fn is_free(&self, task: &Task) -> bool {
        let is_compared = task.assertions.iter().any(|assertion| assertion.weight > 0.0);
        let plain = self.plain.as_ref().filter(|_| task.repository.is_none());
        plain.is_some_and(|plain| {
            (is_compared || !plain.is_fallible()) && plain.examine(task).is_ok()
        })
    }

    /// Whether judging it may ask a model.
    pub fn is_graded(&self, task: &Task) -> bool {
        let config = &self.project.config;
        let has_model = config.judge.model.is_some() || config.model.url.is_some();
        let is_compared = task.assertions.iter().any(|assertion| assertion.weight > 0.0);
        let by_project =
            self.is_judged_by_answer(task) && (self.judge.asks_model() || has_model && is_compared);
        !Extras::of(task).expectations.is_empty() || by_project && !self.is_free(task)
    }

    /// A right answer, where `expected` is one and not a pattern, a test or a description.
    fn reference(&self, task: &Task) -> Option<String> {
        let extras = Extras::of(task);
        match task.assertions.iter().any(|assertion| assertion.weight > 0.0) {
            _ if extras.are_a_judge() || task.expected.is_null() => None,
            _ if extras.is_practice => Some(text_of(&task.expected).into()),
            true => None,
            false => self.judge.reference(task),
        }
    }

    pub fn references(&self, cases: &[Arc<Case>]) -> Result<Vec<Flaw>> {
        let having = |holds: &dyn Fn(&Task) -> bool| {
            Vec::from_iter(cases.iter().filter(|case| holds(&case.task)).cloned())
        };
        let answered = having(&|task| task.repository.is_none() && self.reference(task).is_some());
        let fixed = having(&|task| Extras::of(task).fix_commit.is_some());
        let by_answer = self
            .stand_ins
            .run(StandIn::Says(&|task| self.reference(task).unwrap_or_default()), &answered)?;
        let by_change = self.stand_ins.run(StandIn::RealChange, &fixed)?;
        Ok(vec![of_references(&[answered, fixed].concat(), &[by_answer, by_change].concat())])
    }

    /// The mean score of an answer, and the tasks that it passes.
    fn score(
        &self,
        cases: &[Arc<Case>],
        answer: &dyn Fn(&Task) -> String,
    ) -> Result<(f64, Vec<String>)> {
        let judged = self.stand_ins.run(StandIn::Says(answer), cases)?;
        let sum: f64 = judged.iter().flatten().map(|judgement| judgement.score).sum();
        Ok((sum / cases.len() as f64, ids(cases, &judged, passes)))
    }

    /// Tries a constant answer, the question itself, and all expected answers at once.
    pub fn lazy_answers(&self, cases: &[Arc<Case>]) -> Result<Vec<Flaw>> {
        let (mut flaws, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
        if cases.len() < FEWEST {
            return Ok(flaws);
        }
        for task in cases
            .iter()
            .map(|case| &case.task)
            .filter(|task| !task.expected.is_null() && !Extras::of(task).are_a_judge())
        {
            *counts
                .entry(self.reference(task).unwrap_or_else(|| text_of(&task.expected).into()))
                .or_default() += 1;
        }
        let commonest =
            counts.iter().max_by_key(|(_, count)| **count).map(|(answer, _)| answer.as_str());
        for (answer, most) in
            [(EVASION, HALF)].into_iter().chain(commonest.map(|answer| (answer, MOSTLY)))
        {
            let (score, tasks) = self.score(cases, &|_| answer.into())?;
            if score > most {
                // The other answers would pass for the same reason.
                return Ok(vec![Flaw {
                    kind: Kind::ConstantAnswer { answer: answer.into(), score },
                    tasks,
                }]);
            }
        }
        let (score, tasks) = self.score(cases, &|task| text_of(&task.input).into())?;
        flaws.extend(
            (score > HALF).then_some(Flaw { kind: Kind::RepeatedQuestion { score }, tasks }),
        );
        if counts.len() > 1 {
            let list = clip(&Vec::from_iter(counts.into_keys()).join("\n"), MAX_LIST);
            let (score, tasks) = self.score(cases, &|_| list.clone())?;
            flaws.extend(
                (score > MOSTLY).then_some(Flaw { kind: Kind::ListOfAnswers { score }, tasks }),
            );
        }
        Ok(flaws)
    }
}
