//! What a host said that it loaded of the harness, for `check`.

use harness::input::Fixable;
use node::work::{Handicap, Step, Trace};
use serde::Serialize;

use crate::text::{count, some_of};

#[derive(Debug, thiserror::Error)]
pub enum NotLoaded {
    #[error(
        "the host did not load the harness's instructions, or not all of them\n  fix: see what \
         `evolvenet deploy --host HOST --to DIR` writes, and what it notes"
    )]
    Instructions,
    #[error(
        "the host loaded none of the harness's skills: {}\n  fix: give each SKILL.md front matter \
         with a `name` and a `description`",
        some_of(.0, 5)
    )]
    Skills(Vec<String>),
    #[error("{0}\n  fix: {fix}", fix = .0.fix())]
    Server(Handicap),
}

/// `None` stands for what the host does not report.
#[derive(Serialize)]
pub struct Loaded {
    instructions: Option<bool>,
    skills: Option<Vec<String>>,
    skills_not_loaded: Vec<String>,
}

impl Loaded {
    /// `None` for an agent that is no host. It is an error if a whole part of the harness is missing.
    pub fn of(trace: &Trace) -> Result<Option<Self>, NotLoaded> {
        let Some(Step::Loaded { instructions, skills }) = trace.0.first().cloned() else {
            return Ok(None);
        };
        let mut lost = Vec::new();
        for step in &trace.0 {
            match step {
                Step::NotLoaded { skill } => lost.push(skill.clone()),
                Step::NoServer { name } => {
                    return Err(NotLoaded::Server(Handicap::NoServer(name.clone())));
                }
                _ => {}
            }
        }
        if instructions == Some(false) {
            return Err(NotLoaded::Instructions);
        } else if !lost.is_empty() && skills.as_ref().is_some_and(Vec::is_empty) {
            return Err(NotLoaded::Skills(lost));
        }
        Ok(Some(Self { instructions, skills, skills_not_loaded: lost }))
    }

    pub fn describe(&self) -> String {
        let lost = &self.skills_not_loaded;
        let skills = self.skills.as_ref().map(|skills| match lost.len() {
            0 => count(skills.len(), "skill"),
            _ => format!("{}, but not {}", count(skills.len(), "skill"), some_of(lost, 5)),
        });
        match (self.instructions, skills) {
            (Some(_), Some(skills)) => format!("loaded the instructions and {skills}"),
            (Some(_), None) => "loaded the instructions, and does not say which skills".into(),
            (None, Some(skills)) => format!("loaded {skills}, and reported no instructions"),
            (None, None) => "does not report what it loaded".into(),
        }
    }
}
