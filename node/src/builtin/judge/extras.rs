//! The judge of tasks that have expectations, name a skill that should fire, or are Harbor's.

use std::{fs, sync::Arc};

use protocol::{Digest, Hasher, Task, text_of};
use serde::Deserialize;
use serde_json::json;

use super::{Judge, Judgement, Unjudgeable};
use crate::{
    agent::{AgentKind, Answer, HARBOR_VERDICT},
    extras::Extras,
    model::Adviser,
    words::clip,
    work::{Fault, Scratch, Trace, examine_repository},
};

const GRADE: &str = r#"Grade an AI agent's work on a task. For each of the `expectations`, in order, decide whether its answer, its steps or its files show that it is met. Without evidence it is not met. Reply with one JSON object: {"grades": [{"why": "one sentence", "met": true or false}, ...]}"#;

pub(in crate::builtin) struct ExtrasJudge {
    /// For all other tasks.
    pub rest: Arc<dyn Judge>,
    /// With its fingerprint, if any task needs it and there is one.
    pub grader: Option<(Adviser, Digest)>,
    pub agent: Option<AgentKind>,
}

#[derive(Deserialize)]
struct Grades {
    grades: Vec<Grade>,
}

#[derive(Deserialize)]
struct Grade {
    #[serde(default)]
    why: String,
    met: bool,
}

/// The artifacts that are text, by name.
fn files_of(scratch: &Scratch, room: usize) -> std::io::Result<Vec<(String, String)>> {
    let root = scratch.artifacts()?;
    let entries = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().flatten();
    let read = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(&root).ok()?.to_string_lossy().into_owned();
        Some((name, fs::read_to_string(entry.path()).ok()?))
    };
    let all: Vec<_> =
        entries.filter(|entry| entry.file_type().is_file()).filter_map(read).collect();
    Ok(all.iter().map(|(name, text)| (name.clone(), clip(text, room / all.len()))).collect())
}

impl ExtrasJudge {
    fn graded(
        &self,
        task: &Task,
        expectations: &[String],
        answer: &Answer,
        scratch: &Scratch,
    ) -> Result<Judgement, Fault> {
        let (grader, _) = self.grader.as_ref().ok_or(Fault::Fatal("no model grades".into()))?;
        let (input, reference) = (text_of(&task.input), text_of(&task.expected));
        let room = grader.room().saturating_sub(2 * GRADE.len() + expectations.concat().len());
        let case = json!({
            "task": clip(&input, room / 10),
            "reference": (!task.expected.is_null()).then(|| clip(&reference, room / 10)),
            "expectations": expectations,
            "answer": clip(&answer.output, room / 3),
            "steps": clip(&answer.trace, room / 8),
            "files": files_of(scratch, room / 5)?,
        });
        let Grades { grades } = grader.object(GRADE, &case)?;
        if grades.len() != expectations.len() {
            let (given, wanted) = (grades.len(), expectations.len());
            return Err(Fault::Failed(format!(
                "the judging model gave {given} grades for {wanted} expectations"
            )));
        }
        let unmet = expectations.iter().zip(&grades).filter(|(_, grade)| !grade.met);
        let unmet: Vec<_> =
            unmet.map(|(wish, grade)| format!("not met: {wish} ({})", grade.why)).collect();
        Ok(Judgement::new(1.0 - unmet.len() as f64 / grades.len() as f64, &unmet.join("\n")))
    }
}

fn triggered(skill: &str, should_fire: bool, answer: &Answer) -> Judgement {
    let trace = Trace::read(&answer.trace);
    match (trace.skills().any(|fired| harness::hosts::is_same_skill(fired, skill)), should_fire) {
        (false, true) => Judgement::wrong(format!(
            "the skill {skill} should have fired; its description decides that"
        )),
        (true, false) => Judgement::wrong(format!(
            "the skill {skill} should not have fired; its description decides that"
        )),
        _ => Judgement::right(),
    }
}

impl Judge for ExtrasJudge {
    fn fingerprint(&self) -> Digest {
        let grader = self.grader.as_ref().map(|(_, fingerprint)| fingerprint);
        grader.map_or(self.rest.fingerprint(), |grader| {
            Hasher::new("expectations 1").digest(self.rest.fingerprint()).digest(*grader).finish()
        })
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        let extras = Extras::of(task);
        match (extras.harbor.is_some(), self.agent) {
            (true, Some(AgentKind::Harbor)) => Ok(()),
            (true, _) => Err(Unjudgeable::NeedsHarbor),
            (false, Some(AgentKind::Harbor)) => Err(Unjudgeable::NotOfHarbor),
            _ if !extras.are_a_judge() => self.rest.examine(task),
            (_, Some(AgentKind::Llm | AgentKind::Router)) if extras.trigger.is_some() => {
                Err(Unjudgeable::NeedsHost)
            }
            _ if !extras.expectations.is_empty() && self.grader.is_none() => {
                Err(Unjudgeable::NeedsModel("expectations".into()))
            }
            _ => task.repository.iter().try_for_each(examine_repository),
        }
    }

    fn is_fallible(&self) -> bool {
        self.grader.is_some() || self.rest.is_fallible()
    }

    fn asks_model(&self) -> bool {
        self.rest.asks_model()
    }

    fn reference(&self, task: &Task) -> Option<String> {
        self.rest.reference(task)
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        let extras = Extras::of(task);
        if extras.harbor.is_some() {
            let verdict = fs::read(scratch.artifacts()?.join(HARBOR_VERDICT))?;
            return Ok(serde_json::from_slice(&verdict).map_err(std::io::Error::from)?);
        }
        match extras
            .trigger
            .as_ref()
            .map(|(skill, should_fire)| triggered(skill, *should_fire, answer))
        {
            Some(judgement) if judgement.score < 1.0 || extras.expectations.is_empty() => {
                Ok(judgement)
            }
            _ if !extras.expectations.is_empty() => {
                self.graded(task, &extras.expectations, answer, scratch)
            }
            _ => self.rest.judge(task, answer, scratch),
        }
    }
}
