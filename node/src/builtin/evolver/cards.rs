//! The `cards` evolver: experience as short notes, with no model.
//!
//! A card says "when a task has these words, the answer was this". Misses with the same lesson
//! share a card. A card is retired when the tasks that retrieve it go wrong more often than right.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Digest, Edit, File, Harness, HarnessPath, Kind, text_of};
use serde::{Deserialize, Serialize};

use super::{Brief, Episode, Evolver, Proposal};
use crate::{
    cards::{FOLDER, WHEN, cues, retrieve},
    words::{clip, count, words},
    work::Fault,
};

const CUES_PER_MISS: usize = 3;
const MAX_LESSON: usize = 400;
/// A card is judged once it has been retrieved this often.
const FAIR_TRIAL: u32 = 4;

pub struct Cards;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// For each word, the cards whose lesson went with it, and how often.
    seen: BTreeMap<String, BTreeMap<String, u32>>,
    /// For each card, the times that it was retrieved first, and the times that went well.
    record: BTreeMap<String, (u32, u32)>,
}

fn lesson(episode: &Episode) -> String {
    let expected = text_of(&episode.expected);
    let (label, text) = if expected.is_empty() {
        ("note", episode.feedback.as_str())
    } else {
        ("answer", &*expected)
    };
    format!("{label}: {}", clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_LESSON))
}

/// The lesson names the card, so that teams which learn the same thing write the same file.
fn path_of(lesson: &str) -> String {
    format!("{FOLDER}{}.md", Digest::of(lesson.as_bytes()).short())
}

impl Cards {
    /// The cards that share cue words with `input`, best first.
    pub fn retrieve<'a>(harness: &'a Harness, input: &str) -> Vec<(&'a HarnessPath, &'a str)> {
        retrieve(harness, input)
    }
}

impl Evolver for Cards {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let mut memory = Memory::deserialize(brief.state).unwrap_or_default();
        for episode in brief.failures.iter().chain(&brief.successes) {
            let (input, card) = (text_of(&episode.input), path_of(&lesson(episode)));
            for word in words(&input).collect::<BTreeSet<_>>() {
                *memory.seen.entry(word).or_default().entry(card.clone()).or_default() += 1;
            }
            if let Some((path, _)) = Self::retrieve(brief.harness, &input).first() {
                let (retrieved, helped) = memory.record.entry(path.to_string()).or_default();
                (*retrieved, *helped) = (*retrieved + 1, *helped + u32::from(episode.score >= 1.0));
            }
        }
        memory.record.retain(|path, _| brief.harness.get(path).is_some());
        let failing =
            |(retrieved, helped): &(u32, u32)| *retrieved >= FAIR_TRIAL && helped * 2 < *retrieved;
        let retired: BTreeSet<_> = memory
            .record
            .iter()
            .filter(|(_, r)| failing(r))
            .map(|(path, _)| path.clone())
            .collect();

        let mut learnt: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for miss in &brief.failures {
            let (lesson, mut telling) = (lesson(miss), Vec::new());
            let card = path_of(&lesson);
            let known = cues(brief.harness.text(&card).unwrap_or_default());
            for word in words(&text_of(&miss.input)).collect::<BTreeSet<_>>().difference(&known) {
                let (here, anywhere) =
                    (memory.seen[word][&card], memory.seen[word].values().sum::<u32>());
                // A cue must go with this lesson nearly always, and a number is rarely more than one task's.
                if here * 4 >= anywhere * 3 && !word.chars().all(char::is_numeric) {
                    telling.push((std::cmp::Reverse(here), word.clone()));
                }
            }
            telling.sort();
            learnt
                .entry(lesson)
                .or_default()
                .extend(telling.into_iter().take(CUES_PER_MISS).map(|(_, word)| word));
        }

        let mut edits = Vec::new();
        for (lesson, cues) in learnt
            .into_iter()
            .filter(|(l, cues)| !cues.is_empty() && !retired.contains(&path_of(l)))
        {
            let Ok(path) = HarnessPath::new(&path_of(&lesson)) else { continue };
            let text = format!("{WHEN} {}\n", Vec::from_iter(cues).join(" "));
            edits.push(match brief.harness.get(path.as_str()) {
                Some(_) => Edit::AddBlock { path, after: None, text },
                None => Edit::PutFile { path, file: File::from_text(format!("{lesson}\n{text}")) },
            });
        }
        let done = [
            (edits.len(), format!("wrote or extended {}", count(edits.len(), "card"))),
            (
                retired.len(),
                format!("removed {} whose tasks mostly went wrong", count(retired.len(), "card")),
            ),
        ];
        let done = done.into_iter().filter(|(cards, _)| *cards > 0).map(|(_, words)| words);
        let why = Vec::from_iter(done).join(", and ");
        edits.extend(
            retired
                .iter()
                .filter_map(|path| Some(Edit::DeleteFile { path: HarnessPath::new(path).ok()? })),
        );
        // A retirement that the gate turns down is proposed again only on a new record.
        memory.record.retain(|path, _| !retired.contains(path));
        let edits = edits.into_iter().map(|edit| (Kind::Knowledge, edit)).collect();
        Ok(Proposal { edits, why, state: serde_json::to_value(memory).ok(), ..Proposal::default() })
    }
}
