//! Which skills fired for which tasks, and which should have.

use std::collections::{BTreeMap, BTreeSet};

use harness::hosts::{self, Skill};
use protocol::{Harness, HarnessPath, text_of};
use serde::Serialize;

use super::{Step, Trace, episode::Episode};
use crate::words::words;

/// The task tag that names the skills for a task, with commas between them.
const TAG: &str = "skill";
/// Shorter words are mostly grammar.
const SHORTEST_WORD: usize = 4;
/// A word of the name or description counts this much, and one of the body 1.
const LISTED: f64 = 2.0;

/// One skill's record in a brief, by the ids of tasks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SkillUse {
    pub name: String,
    pub path: HarnessPath,
    pub description: String,
    pub fired: Vec<String>,
    /// Failures for which it should have fired, and did not. A task's `skill` tag says which should.
    /// For a task without one, it is the skill whose text fits the task best.
    pub missed: Vec<String>,
}

fn telling(text: &str) -> impl Iterator<Item = String> {
    let long = words(text).filter(|word| word.len() >= SHORTEST_WORD);
    long.map(|word| word.trim_end_matches('s').to_owned())
}

/// The position of the skill that shares most words with `task`, if it shares enough. A word that
/// fewer skills have counts for more.
fn best_fit(task: &str, vocabularies: &[BTreeMap<String, f64>]) -> Option<usize> {
    let mut scores = vec![0.0; vocabularies.len()];
    for word in telling(task).collect::<BTreeSet<_>>() {
        let having = vocabularies.iter().filter(|known| known.contains_key(&word)).count() as f64;
        for (score, known) in scores.iter_mut().zip(vocabularies) {
            *score += known.get(&word).map_or(0.0, |weight| weight / having);
        }
    }
    let best = (0..scores.len()).max_by(|a, b| scores[*a].total_cmp(&scores[*b]));
    best.filter(|at| scores[*at] >= LISTED)
}

/// The skills that fired or were missed. Nothing is known of an agent whose trace has no steps.
pub(super) fn skill_uses(
    harness: &Harness,
    failures: &[Episode],
    successes: &[Episode],
) -> Vec<SkillUse> {
    let traced = |episodes: &'_ [Episode]| -> Vec<(Episode, Trace)> {
        let traces = episodes.iter().map(|episode| (episode, Trace::read(&episode.trace)));
        let has_steps =
            |trace: &Trace| trace.0.iter().any(|step| !matches!(step, Step::Said { .. }));
        traces
            .filter(|(_, trace)| has_steps(trace))
            .map(|(one, trace)| (one.clone(), trace))
            .collect()
    };
    let (failures, successes) = (traced(failures), traced(successes));
    if failures.is_empty() && successes.is_empty() {
        return Vec::new();
    }
    let skills = hosts::skills(harness);
    let has_fired = |skill: &Skill, trace: &Trace| trace.skills().any(|name| skill.is_called(name));
    let vocabulary = |skill: &Skill| {
        let served = successes.iter().filter(|(_, trace)| has_fired(skill, trace));
        let served: Vec<_> = served.map(|(episode, _)| text_of(&episode.input)).collect();
        let body = format!(
            "{} {}",
            harness.text(skill.path.as_str()).unwrap_or_default(),
            served.join(" ")
        );
        let listed = format!("{} {}", skill.name, skill.description);
        let weighed = telling(&body)
            .map(|word| (word, 1.0))
            .chain(telling(&listed).map(|word| (word, LISTED)));
        weighed.filter(|_| !skill.is_manual).collect()
    };
    let vocabularies: Vec<_> = skills.iter().map(vocabulary).collect();
    let fits: Vec<_> = failures
        .iter()
        .map(|(episode, _)| best_fit(&text_of(&episode.input), &vocabularies))
        .collect();
    let record = |(at, skill): (usize, &Skill)| {
        let is_due = |episode: &Episode, fit: Option<usize>| match episode.tags.get(TAG) {
            Some(names) => names.split(',').any(|name| skill.is_called(name)),
            None => fit == Some(at),
        };
        let fired = failures.iter().chain(&successes).filter(|(_, trace)| has_fired(skill, trace));
        let missed = failures.iter().zip(&fits);
        let missed = missed
            .filter(|((episode, trace), fit)| is_due(episode, **fit) && !has_fired(skill, trace));
        SkillUse {
            name: skill.name.clone(),
            path: skill.path.clone(),
            description: skill.description.clone(),
            fired: fired.map(|(episode, _)| episode.id.clone()).collect(),
            missed: missed.map(|((episode, _), _)| episode.id.clone()).collect(),
        }
    };
    let all = skills.iter().enumerate().map(record);
    all.filter(|used| !used.fired.is_empty() || !used.missed.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use protocol::File;

    use super::*;

    #[test]
    fn a_missed_skill_is_known_by_a_tag_or_by_its_text() {
        let skill = |name: &str, body: &str| {
            let path = HarnessPath::new(&format!(".claude/skills/{name}/SKILL.md")).unwrap();
            (path, File::from_text(format!("---\ndescription: Policy\n---\n{body}")))
        };
        let harness = [skill("money", "Refunds of damaged goods."), skill("post", "Late parcels.")];
        let episode = |id: &str, input: &str, tag: Option<&str>, fired: Option<&str>| Episode {
            id: id.into(),
            input: input.into(),
            expected: "".into(),
            output: String::new(),
            score: 0.0,
            feedback: String::new(),
            tags: tag.map(|name| (TAG.into(), name.into())).into_iter().collect(),
            trace: Trace(vec![
                fired.map_or(Step::Loaded { instructions: None, skills: None }, |name| {
                    Step::Skill { name: name.into() }
                }),
            ])
            .text(),
            tokens: 0,
        };
        let failures = [
            episode("by text", "A refund for a damaged lamp", None, Some("post")),
            episode("by tag", "A refund for a damaged lamp", Some("post"), None),
            episode("fired", "A refund for a damaged lamp", None, Some("money")),
            episode("neither", "What is the time", None, None),
        ];
        let uses = skill_uses(&Harness::from_iter(harness), &failures, &[]);
        let found: Vec<_> = uses
            .iter()
            .map(|used| (&*used.name, used.fired.join(","), used.missed.join(",")))
            .collect();
        assert_eq!(
            found,
            [
                ("money", "fired".into(), "by text".into()),
                ("post", "by text".into(), "by tag".into())
            ]
        );
    }
}
