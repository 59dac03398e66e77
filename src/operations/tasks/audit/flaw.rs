//! The ways in which a task can prove nothing.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::text::{clip, count, one_line, some_of};

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    PassedIdle { tried: usize },
    ReferenceFails { feedback: String },
    CannotRun { error: String },
    ConstantAnswer { answer: String, score: f64 },
    RepeatedQuestion { score: f64 },
    ListOfAnswers { score: f64 },
    DuplicateAcrossSplits { pair: [String; 2] },
    Contradiction,
    Terse,
    AnswersInHarness { file: String },
}

#[derive(Serialize)]
pub struct Flaw {
    #[serde(flatten)]
    pub kind: Kind,
    /// The ids of the tasks that have it.
    pub tasks: Vec<String>,
}

impl Flaw {
    pub fn json(&self) -> Value {
        let mut json = json!(self);
        json["text"] = self.to_string().into();
        json
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tasks, ids) = (count(self.tasks.len(), "task"), some_of(&self.tasks, 5));
        let short = |text: &str| clip(&one_line(text), 200);
        match &self.kind {
            Kind::PassedIdle { tried } => {
                write!(
                    f,
                    "an agent that does nothing passes {tasks} of the {tried} tried ({ids}); make their checks stricter, or remove them"
                )
            }
            Kind::ReferenceFails { feedback } => {
                write!(
                    f,
                    "the reference answer or change fails in {tasks} ({ids}), first with \"{}\"; correct it or the judge",
                    short(feedback)
                )
            }
            Kind::CannotRun { error } => {
                write!(f, "{tasks} could not be judged ({ids}), first because {}", short(error))
            }
            Kind::ConstantAnswer { answer, score } => {
                write!(
                    f,
                    "always giving the same answer, \"{}\", scores {score:.2}; add tasks with other answers, or make the judge stricter",
                    short(answer)
                )
            }
            Kind::RepeatedQuestion { score } => {
                write!(
                    f,
                    "repeating the question scores {score:.2} ({ids}); use a stricter judge, such as `exact`"
                )
            }
            Kind::ListOfAnswers { score } => {
                write!(
                    f,
                    "listing every expected answer at once scores {score:.2}, and an evolver can find that out; use a stricter judge, such as `exact`"
                )
            }
            Kind::DuplicateAcrossSplits { pair: [one, other] } => write!(
                f,
                "a near copy is in another split for {tasks}, as {other} is of {one}, so learning by heart would pass for a gain; give copies one `family`, or remove them"
            ),
            Kind::Contradiction => write!(
                f,
                "the same input has another expected answer elsewhere for {tasks} ({ids}); correct or remove them"
            ),
            Kind::Terse => write!(
                f,
                "the request is only a short commit message in {tasks} ({ids}); say more in `input`, and remove `terse`"
            ),
            Kind::AnswersInHarness { file } => {
                write!(
                    f,
                    "the harness has {file}, in which the agent can read what is expected; move it out of the harness"
                )
            }
        }
    }
}
