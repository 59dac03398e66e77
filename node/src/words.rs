//! Words, as ranking and scanning see them.

pub(crate) use protocol::capability::words;

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)])
}

/// The first JSON object in a text that reads as a `T`, whatever is written around it.
pub(crate) fn object_in<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    let mut starts = text.match_indices('{').take(20);
    starts.find_map(|(at, _)| {
        serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok()
    })
}
