//! The `toolbox` evolver: examples from visible tasks and stock mechanisms, with no model.
//!
//! It works out the shape of the right answers, and proposes one thing at a time: an extractor if
//! replies have the answer among other text, then examples, a format rule, and a validator with a
//! retry. The gate decides which of them help.

mod shape;

use std::collections::BTreeSet;

use protocol::{Digest, Edit, Kind, text_of};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shape::Shape;

use super::{Brief, Episode, Evolver, Proposal, change::append};
use crate::{agent::hooks, examples, work::Fault};

const EXAMPLES_AT_ONCE: usize = 8;
const MAX_EXAMPLE_BYTES: usize = 3000;

pub struct Toolbox;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Mechanism {
    Extractor,
    Examples,
    Rule,
    Validator,
}

/// A right answer to a task: the reference where there is one, else the agent's own if it passed.
fn right_answer(episode: &Episode) -> Option<String> {
    let given = match &episode.expected {
        Value::Array(any) => any.first()?,
        object if object.get("reference").is_some() => &object["reference"],
        other => other,
    };
    let given = Some(text_of(given).into_owned()).filter(|text| !text.trim().is_empty());
    given.or((episode.score >= 1.0).then(|| episode.output.clone()))
}

/// One file of examples, from failures first, each with an answer of its own.
fn more_examples(brief: &Brief, solved: &[(&Episode, String)]) -> Option<(Kind, Edit)> {
    let (known, mut answers) = (examples::all(brief.harness), BTreeSet::new());
    let is_new =
        |episode: &Episode| known.iter().all(|(input, _)| input != text_of(&episode.input).trim());
    let fresh = solved.iter().filter(|(episode, answer)| is_new(episode) && answers.insert(answer));
    let written =
        fresh.filter_map(|(episode, answer)| examples::write(&text_of(&episode.input), answer));
    let text: String = written
        .filter(|example| example.len() <= MAX_EXAMPLE_BYTES)
        .take(EXAMPLES_AT_ONCE)
        .collect();
    let path = brief.may_learn(&format!(
        "{}{}.md",
        examples::FOLDER,
        Digest::of(text.as_bytes()).short()
    ))?;
    (!text.is_empty()).then(|| (Kind::Example, append(brief.harness, path, text)))
}

impl Evolver for Toolbox {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let mut tried = BTreeSet::<Mechanism>::deserialize(brief.state).unwrap_or_default();
        let episodes = brief.failures.iter().chain(&brief.successes);
        let solved: Vec<_> =
            episodes.filter_map(|episode| Some((episode, right_answer(episode)?))).collect();
        let shape =
            Shape::of(&solved).filter(|shape| brief.failures.iter().any(|miss| !shape.fits(miss)));
        let hook = |kind, name: &str, script: String| {
            let path = brief.may_learn(&format!("{}{name}.rhai", hooks::FOLDER))?;
            brief
                .harness
                .get(path.as_str())
                .is_none()
                .then(|| (kind, append(brief.harness, path, script)))
        };
        let build = |mechanism| {
            let shape = shape.as_ref();
            Some(match mechanism {
                Mechanism::Examples => {
                    (more_examples(brief, &solved)?, "examples from visible tasks")
                }
                Mechanism::Extractor => {
                    let shape = shape.filter(|shape| {
                        brief.failures.iter().any(|miss| shape.is_buried_in(miss))
                    })?;
                    (
                        hook(
                            Kind::Transform,
                            &format!("extract-{}", shape.name()),
                            shape.extractor(),
                        )?,
                        "replies have the answer among other text",
                    )
                }
                Mechanism::Rule => {
                    let (rule, path) = (shape?.rule(), brief.components().ok()?[0]);
                    let is_new = !brief.harness.text(path.as_str())?.contains(rule);
                    (
                        is_new.then(|| {
                            (Kind::Rule, append(brief.harness, path.clone(), format!("{rule}\n")))
                        })?,
                        "replies are not in the form of an answer",
                    )
                }
                Mechanism::Validator => (
                    hook(
                        Kind::Validator,
                        &format!("validate-{}", shape?.name()),
                        shape?.validator(),
                    )?,
                    "a reply in the wrong form gets another try",
                ),
            })
        };
        // Each mechanism has one turn. After that, there are only more examples.
        let untried =
            [Mechanism::Extractor, Mechanism::Examples, Mechanism::Rule, Mechanism::Validator]
                .into_iter()
                .filter(|next| !tried.contains(next));
        let Some((mechanism, (edit, why))) =
            untried.chain([Mechanism::Examples]).find_map(|next| Some((next, build(next)?)))
        else {
            return Ok(Proposal::default());
        };
        tried.insert(mechanism);
        Ok(Proposal {
            edits: vec![edit],
            why: why.into(),
            state: serde_json::to_value(tried).ok(),
            ..Proposal::default()
        })
    }
}
