//! The `keywords` evolver, for the `router` agent's cards.
//!
//! For each miss it adds, to the right card, the three new words that this team has seen most
//! exclusively with that tool. With `mute`, it also takes a word off the card that was wrongly
//! picked, once the team has seen it twice with the right tool and never with that one.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Edit, Kind, text_of};
use serde::{Deserialize, Serialize};

use super::{Brief, Episode, Evolver, Proposal};
use crate::{
    agent::router::{Card, KEYWORDS, MUTE, Router},
    words::words,
    work::Fault,
};

const WORDS_PER_MISS: usize = 3;

pub struct Keywords {
    pub mute: bool,
}

/// For each word, how many requests for each tool had it.
#[derive(Default, Serialize, Deserialize)]
struct Seen(BTreeMap<String, BTreeMap<String, u32>>);

impl Seen {
    fn with(&self, word: &str, tool: &str) -> u32 {
        self.0.get(word).and_then(|tools| tools.get(tool)).copied().unwrap_or(0)
    }

    fn exclusivity(&self, word: &str, tool: &str) -> f64 {
        let all: u32 = self.0.get(word).map_or(0, |tools| tools.values().sum());
        f64::from(self.with(word, tool)) / f64::from(all.max(1))
    }
}

fn distinct_words(episode: &Episode) -> BTreeSet<String> {
    words(&text_of(&episode.input)).collect()
}

impl Evolver for Keywords {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let mut seen = Seen::deserialize(brief.state).unwrap_or_default();
        for episode in brief.failures.iter().chain(&brief.successes) {
            for word in distinct_words(episode) {
                *seen
                    .0
                    .entry(word)
                    .or_default()
                    .entry(text_of(&episode.expected).into())
                    .or_default() += 1;
            }
        }
        let card = |tool: &str| {
            let path = Router::card_path(tool).ok()?;
            Some((Card::parse(brief.harness.text(path.as_str())?), path))
        };
        let mut lines: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for miss in &brief.failures {
            let (right, wrong, request) =
                (text_of(&miss.expected), &miss.output, distinct_words(miss));
            if let Some((card, path)) = card(&right) {
                let added = lines.entry((Kind::ToolCard, KEYWORDS, path)).or_default();
                let is_new = |w: &&String| {
                    !(card.counts.contains_key(*w) || card.muted.contains(*w) || added.contains(*w))
                };
                let mut new: Vec<_> = request.iter().filter(is_new).cloned().collect();
                new.sort_by(|a, b| {
                    let by_share =
                        seen.exclusivity(b, &right).total_cmp(&seen.exclusivity(a, &right));
                    by_share.then(seen.with(b, &right).cmp(&seen.with(a, &right)))
                });
                added.extend(new.into_iter().take(WORDS_PER_MISS));
            }
            if let Some((card, path)) = card(wrong).filter(|_| self.mute) {
                let misled = |w: &String| {
                    card.counts.contains_key(w)
                        && seen.with(w, &right) >= 2
                        && seen.with(w, wrong) == 0
                };
                lines
                    .entry((Kind::Rule, MUTE, path))
                    .or_default()
                    .extend(request.into_iter().filter(misled));
            }
        }
        let edits = lines.into_iter().filter(|(_, words)| !words.is_empty()).map(
            |((kind, label, path), words)| {
                let text = format!("{label} {}\n", Vec::from_iter(words).join(" "));
                (kind, Edit::AddBlock { path, after: None, text })
            },
        );
        Ok(Proposal {
            edits: edits.collect(),
            why: "telling words of missed requests".into(),
            state: serde_json::to_value(seen).ok(),
            ..Proposal::default()
        })
    }
}
