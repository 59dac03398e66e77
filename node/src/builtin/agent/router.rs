//! The `router` agent: it picks the tool whose card ranks highest by BM25.
//!
//! A card is a Markdown file under `tools/`, named after its tool. Every word on it counts, except
//! that a line `mute: a b` takes those words off the card.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use protocol::{Digest, File, HarnessPath, PathError, Resolved, text_of};

use super::{Agent, Answer, Request};
use crate::lock;
use crate::{words::words, work::Fault};

const K1: f64 = 1.2;
const B: f64 = 0.75;
const INDEXES_KEPT: usize = 4;
const CARDS_KEPT: usize = 4096;
pub(crate) const KEYWORDS: &str = "keywords:";
pub(crate) const MUTE: &str = "mute:";

/// The words of one card.
#[derive(Default)]
pub(crate) struct Card {
    pub counts: BTreeMap<String, u32>,
    pub muted: BTreeSet<String>,
}

impl Card {
    pub fn parse(text: &str) -> Self {
        let mut card = Self::default();
        for line in text.lines() {
            if let Some(muted) = line.strip_prefix(MUTE) {
                card.muted.extend(words(muted));
            } else {
                for word in words(line.strip_prefix(KEYWORDS).unwrap_or(line)) {
                    *card.counts.entry(word).or_default() += 1;
                }
            }
        }
        card.counts.retain(|word, _| !card.muted.contains(word));
        card
    }
}

#[derive(Default)]
pub struct Router(Mutex<Cache>);

/// Trials run many harnesses that differ in a few cards, so cards are parsed once.
#[derive(Default)]
struct Cache {
    vocabulary: HashMap<String, usize>,
    cards: HashMap<Digest, Arc<[(usize, u32)]>>,
    indexes: VecDeque<(Digest, Index)>,
}

struct Index {
    tools: Vec<HarnessPath>,
    /// BM25's length term for each card.
    norms: Vec<f64>,
    /// The cards that have word `w`, with its count, are `postings[starts[w]..starts[w + 1]]`.
    starts: Vec<usize>,
    postings: Vec<(u32, u32)>,
}

impl Router {
    pub fn card_path(tool: &str) -> Result<HarnessPath, PathError> {
        HarnessPath::new(&format!("tools/{tool}.md"))
    }

    /// A card that has only the words of its tool's name.
    pub fn blank_card(tool: &str) -> File {
        File::from_text(format!("# {}\n", words(tool).collect::<Vec<_>>().join(" ")))
    }
}

fn tool_of(path: &HarnessPath) -> Option<&str> {
    path.as_str().strip_prefix("tools/")?.strip_suffix(".md")
}

impl Cache {
    fn card(&mut self, file: &File) -> Arc<[(usize, u32)]> {
        let Self { vocabulary, cards, .. } = self;
        let parse = || {
            let number = |(word, count)| {
                let next = vocabulary.len();
                (*vocabulary.entry(word).or_insert(next), count)
            };
            Card::parse(file.text().unwrap_or_default()).counts.into_iter().map(number).collect()
        };
        cards.entry(file.digest()).or_insert_with(parse).clone()
    }

    fn index(&mut self, resolved: &Resolved) -> Index {
        if self.cards.len() > CARDS_KEPT {
            self.cards.clear();
        }
        let files = resolved.harness.files().filter(|(path, _)| tool_of(path).is_some());
        let (tools, cards): (Vec<_>, Vec<_>) =
            files.map(|(path, file)| (path.clone(), self.card(file))).unzip();
        let lengths: Vec<f64> =
            cards.iter().map(|card| card.iter().map(|(_, n)| f64::from(*n)).sum()).collect();
        let average = lengths.iter().sum::<f64>() / lengths.len() as f64;
        let mut starts = vec![0; self.vocabulary.len() + 1];
        cards.iter().flat_map(|card| card.iter()).for_each(|(word, _)| starts[word + 1] += 1);
        (1..starts.len()).for_each(|word| starts[word] += starts[word - 1]);
        let mut next = starts.clone();
        let mut postings = vec![(0, 0); starts[starts.len() - 1]];
        for (card, words) in (0..).zip(&cards) {
            for &(word, count) in words.iter() {
                postings[next[word]] = (card, count);
                next[word] += 1;
            }
        }
        let norms = lengths.iter().map(|length| K1 * (1.0 - B + B * length / average)).collect();
        Index { tools, norms, starts, postings }
    }
}

impl Index {
    /// Ties go to the first tool by name. No tool is picked if no word matches.
    fn best(&self, query: impl Iterator<Item = usize>) -> Option<&str> {
        let mut scores = vec![0.0; self.tools.len()];
        for word in query.filter(|word| word + 1 < self.starts.len()) {
            let postings = &self.postings[self.starts[word]..self.starts[word + 1]];
            let (all, having) = (self.tools.len() as f64, postings.len() as f64);
            let rarity = (1.0 + (all - having + 0.5) / (having + 0.5)).ln();
            for &(card, count) in postings {
                let count = f64::from(count);
                scores[card as usize] +=
                    rarity * count * (K1 + 1.0) / (count + self.norms[card as usize]);
            }
        }
        let matching = scores.iter().zip(&self.tools).filter(|(score, _)| **score > 0.0);
        tool_of(matching.rev().max_by(|a, b| a.0.total_cmp(b.0))?.1)
    }
}

impl Agent for Router {
    fn fingerprint(&self) -> Digest {
        Digest::of(b"router 1")
    }

    fn is_deterministic(&self) -> bool {
        true
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let mut cache = lock(&self.0);
        let known = cache.indexes.iter().position(|(digest, _)| *digest == request.harness.digest);
        if known.is_none() {
            let index = cache.index(request.harness);
            cache.indexes.push_front((request.harness.digest, index));
            cache.indexes.truncate(INDEXES_KEPT);
        }
        let (_, index) = &cache.indexes[known.unwrap_or(0)];
        if index.tools.is_empty() {
            return Err(Fault::Failed(
                "the harness has no cards; the router reads `tools/NAME.md`".into(),
            ));
        }
        let input = text_of(request.input);
        let best =
            index.best(words(&input).filter_map(|word| cache.vocabulary.get(&word).copied()));
        Ok(Answer { output: best.unwrap_or_default().to_owned(), ..Answer::default() })
    }
}
