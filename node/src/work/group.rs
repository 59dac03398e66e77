//! Finding the cue words of the tasks that need an adaptation.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{Digest, Edit, Harness, HarnessPath, Kind, Scope, capability, text_of};

use super::{Rollout, Screened, Worker, evolver::Episode};
use crate::words::words;

const MAX_CUES: usize = 8;

/// How an episode went wrong, in so few words that tasks share it.
fn failure_mode(episode: &Episode) -> Vec<String> {
    words(&episode.feedback).filter(|word| word.chars().all(char::is_alphabetic)).take(2).collect()
}

/// Words that each pick out two or more needy tasks, and that no harmed task has. They must cover
/// half of the needy.
fn cues(mut needy: Vec<BTreeSet<String>>, harmed: &BTreeSet<String>) -> Option<Vec<String>> {
    let (mut cues, all) = (Vec::new(), needy.len());
    while cues.len() < MAX_CUES {
        let mut holders: BTreeMap<&String, usize> = BTreeMap::new();
        let usable = needy
            .iter()
            .flatten()
            .filter(|word| !harmed.contains(*word) && word.chars().all(char::is_alphabetic));
        usable.for_each(|word| *holders.entry(word).or_default() += 1);
        let best = holders
            .into_iter()
            .filter(|(_, count)| *count >= 2)
            .max_by_key(|(word, count)| (*count, word.len()));
        let Some(cue) = best.map(|(word, _)| word.clone()) else { break };
        needy.retain(|task| !task.contains(&cue));
        cues.push(cue);
    }
    (!cues.is_empty() && needy.len() * 2 <= all).then_some(cues)
}

impl Worker {
    /// A line for the router, from visible tasks before and after a change. Its scope is the new
    /// capability.
    pub(super) fn group(
        &mut self,
        pairs: &[(Rollout, Rollout)],
        public: &Harness,
    ) -> Option<Screened> {
        let pairs: Vec<_> = pairs
            .iter()
            .filter_map(|(before, after)| Some((self.episode(before)?, self.episode(after)?.score)))
            .collect();
        let modes = |is_fixed: bool| -> BTreeSet<_> {
            let failures = pairs.iter().filter(|(before, after)| {
                before.score < 1.0 && (*after > before.score) == is_fixed
            });
            failures.map(|(before, _)| failure_mode(before)).collect()
        };
        // A task that fails as the fixed ones did has the same need, unless all fail that way.
        let (fixed, unfixed) = (modes(true), modes(false));
        let has_need = |(before, after): &&(Episode, f64)| {
            *after > before.score
                || before.score < 1.0
                    && !unfixed.is_subset(&fixed)
                    && fixed.contains(&failure_mode(before))
        };
        let words_of = |(episode, _): &(Episode, f64)| {
            words(&text_of(&episode.input)).collect::<BTreeSet<_>>()
        };
        let harmed: BTreeSet<_> = pairs
            .iter()
            .filter(|(before, after)| *after < before.score)
            .flat_map(words_of)
            .collect();
        let cues = cues(pairs.iter().filter(has_need).map(words_of).collect(), &harmed)
            .filter(|_| !harmed.is_empty())?;

        let name = format!("{}-{}", cues[0], &Digest::of(cues.join(" ").as_bytes()).short()[..4]);
        let line = Edit::AddBlock {
            path: HarnessPath::new(capability::FILE).ok()?,
            after: None,
            text: format!("- {name}: {}\n", cues.join(" ")),
        };
        Some(self.scanner.screen(
            vec![(Kind::Parameter, line)],
            String::new(),
            Scope::tag_in(capability::TAG, [name]),
            public,
        ))
    }
}
