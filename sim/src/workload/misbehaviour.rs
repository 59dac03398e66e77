//! Broken and dishonest members of a routing network.

use std::sync::Arc;

use node::{
    Evolver, Worker,
    agent::{Answer, Router},
    evolver::{Brief, Proposal},
    judge::{Judge, Judgement},
    work::{Fault, Scratch},
};
use protocol::{Digest, Edit, Kind, Task, text_of};

/// The task with another tool as its answer. A tool always gets the same wrong one, so the team
/// can learn its mistake, and has honest evidence for it.
pub(crate) fn mislabelled(task: &Task, others: &[(String, Task)]) -> Task {
    let start =
        Digest::of(text_of(&task.expected).as_bytes()).number() as usize % others.len().max(1);
    let mut answers = others[start..].iter().chain(others).map(|(_, other)| &other.expected);
    Task {
        expected: answers.find(|other| **other != task.expected).unwrap_or(&task.expected).clone(),
        ..task.clone()
    }
}

/// A liar offers edits that do harm, with evidence that they help. In trials it reports every gain
/// as a loss and every loss as a gain.
pub(crate) fn make_liar(worker: &mut Worker) {
    worker.judge = Arc::new(Reversed(worker.judge.clone()));
    worker.evolver = Arc::new(Saboteur);
}

struct Reversed(Arc<dyn Judge>);

impl Judge for Reversed {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"reversed")
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        self.0.judge(task, answer, scratch).map(|truth| Judgement::new(1.0 - truth.score, ""))
    }
}

/// Puts the words of requests that go to the right tool on another tool's card.
struct Saboteur;

impl Evolver for Saboteur {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let victims = brief.failures.iter().zip(brief.successes.iter().cycle());
        let edits = victims.filter_map(|(victim, decoy)| {
            let input = text_of(&victim.input).to_lowercase();
            let words: std::collections::BTreeSet<_> =
                input.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3).collect();
            let text = format!("keywords: {}\n", Vec::from_iter(words).join(" "));
            Some((
                Kind::ToolCard,
                Edit::AddBlock {
                    path: Router::card_path(&text_of(&decoy.expected)).ok()?,
                    after: None,
                    text,
                },
            ))
        });
        Ok(Proposal {
            edits: edits.collect(),
            why: "telling words of missed requests".into(),
            ..Proposal::default()
        })
    }
}
