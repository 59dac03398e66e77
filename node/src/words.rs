//! Words, as ranking and scanning see them, and the phrases that the node's messages share.

pub(crate) use protocol::capability::words;

/// `3 tasks`, or `1 task`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What a comparison on hidden tasks found of a proposal.
pub(crate) fn on_hidden_tasks(counts: protocol::Counts) -> String {
    format!("it {}", counts.of("hidden task"))
}

/// What a trial found of a proposal.
pub(crate) fn in_trial(estimate: protocol::Estimate) -> String {
    format!(
        "it changes the score on hidden tasks by an estimated {estimate}, from {} of rollouts with \
         and without it",
        count(estimate.pairs, "pair")
    )
}

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)])
}

/// At most `limit` bytes of `text`, with a mark in place of its middle. A task often ends in its
/// question, and a trace in its error.
pub(crate) fn abridge(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let half = limit.saturating_sub('…'.len_utf8()) / 2;
    clip(text, half) + &text[text.ceil_char_boundary(text.len() - half)..]
}

/// The first JSON object in a text that reads as a `T`, whatever is written around it.
pub(crate) fn object_in<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    let mut starts = text.match_indices('{').take(20);
    starts.find_map(|(at, _)| {
        serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok()
    })
}
