//! A harness in results that fit a host: an index first, and then files on request.

use harness::hosts;
use protocol::{Harness, HarnessPath};
use serde_json::{Value, json};

/// The most bytes of JSON in a result. Codex cuts one at 10,000 tokens, and Claude Code refuses one
/// of 25,000.
const MAX_RESULT: usize = 24_000;
const MAX_CARD: usize = 2_000;
const MAX_DESCRIPTION: usize = 300;

fn size(value: &Value) -> usize {
    value.to_string().len() + 1
}

/// The longest start of `text` that takes at most `room` bytes as JSON.
fn start_of(text: &str, room: usize) -> &str {
    let mut taken = 0;
    let end = text.char_indices().find(|(_, c)| {
        taken += json!(c).to_string().len() - 2;
        taken > room
    });
    &text[..end.map_or(text.len(), |(end, _)| end)]
}

/// A file's text from the byte `offset` on, within `room`. `next_offset` says where the rest starts.
fn part(path: &str, text: &str, offset: usize, room: usize) -> Value {
    let offset = text.floor_char_boundary(offset);
    let shown = start_of(&text[offset..], room);
    let mut part = json!({"path": path, "text": shown});
    if offset + shown.len() < text.len() {
        part["next_offset"] = (offset + shown.len()).into();
    }
    part
}

/// The first of these cards that fit in `share` of a result.
pub(super) fn cards<'a>(
    found: impl Iterator<Item = (&'a HarnessPath, &'a str)>,
    share: f64,
) -> Vec<Value> {
    let mut room = (MAX_RESULT as f64 * share) as usize;
    let cards = found.map(|(path, text)| part(path.as_str(), text, 0, MAX_CARD));
    cards
        .take_while(|card| room.checked_sub(size(card)).inspect(|rest| room = *rest).is_some())
        .collect()
}

/// `None` if there is no such text file.
pub(super) fn file(harness: &Harness, path: &str, offset: usize) -> Option<Value> {
    let text = harness.text(harness.real_path(path)?.as_str())?;
    Some(json!({"files": [part(path, text, offset, MAX_RESULT - 1000)]}))
}

/// All the text files if they fit. Otherwise the instructions, and an index of the rest from its
/// entry `offset` on, with the skills first.
pub(super) fn overview(harness: &Harness, cards: Vec<Value>, offset: usize) -> Value {
    let files = harness.files().filter(|(path, _)| !path.as_str().starts_with("cards/"));
    let texts: Vec<_> = files.filter_map(|(path, file)| Some((path, file.text()?))).collect();
    let whole = |(path, text): &(&HarnessPath, &str)| json!({"path": path, "text": text});
    if texts.iter().map(|(_, text)| text.len()).sum::<usize>() < MAX_RESULT {
        let all =
            json!({"files": Vec::from_iter(texts.iter().map(whole)), "cards": cards, "index": []});
        if size(&all) <= MAX_RESULT {
            return all;
        }
    }
    let standing = hosts::instruction_files(harness);
    let (mut room, mut given) = (MAX_RESULT / 2, Vec::new());
    for (path, text) in texts.iter().filter(|(path, _)| offset == 0 && standing.contains(path)) {
        let start = part(path.as_str(), text, 0, room);
        if room > 0 {
            room = room.saturating_sub(size(&start));
            given.push(start);
        }
    }
    let skills = hosts::skills(harness);
    let entry = |(path, text): &(&HarnessPath, &str)| {
        let mut entry = json!({"path": path, "bytes": text.len()});
        let skill = skills.iter().find(|skill| skill.path == **path);
        if let Some(skill) = skill {
            entry["description"] = start_of(&skill.description, MAX_DESCRIPTION).into();
        }
        ((!standing.contains(path), skill.is_none()), entry)
    };
    let mut entries: Vec<_> = texts.iter().map(entry).collect();
    entries.sort_by_key(|(rank, _)| *rank);
    let mut page = json!({"files": given, "cards": if offset == 0 { cards } else { Vec::new() }});
    let mut room = MAX_RESULT.saturating_sub(size(&page) + 100);
    let rest = entries.iter().skip(offset).map(|(_, entry)| entry);
    let index: Vec<_> = rest
        .take_while(|entry| room.checked_sub(size(entry)).inspect(|rest| room = *rest).is_some())
        .collect();
    if offset.saturating_add(index.len()) < entries.len() {
        page["next_offset"] = (offset + index.len()).into();
    }
    page["index"] = json!(index);
    page
}

#[cfg(test)]
mod tests {
    use protocol::File;

    use super::*;

    #[test]
    fn all_of_a_large_harness_is_reached_through_results_that_fit() {
        let long = "\"退款\"\n".repeat(9000);
        let skill = |n| {
            (
                format!("skills/s{n}/SKILL.md"),
                format!("---\ndescription: {}\n---\n", "d ".repeat(400)),
            )
        };
        let files = (0..300).map(skill).chain([("CLAUDE.md".into(), long.clone())]);
        let harness: Harness = files
            .map(|(path, text)| (HarnessPath::new(&path).unwrap(), File::from_text(text)))
            .collect();
        let (mut listed, mut next) = (0, Some(0));
        while let Some(offset) = next {
            let page = overview(&harness, Vec::new(), offset);
            assert!(size(&page) <= MAX_RESULT);
            assert_eq!(page["files"][0]["path"] == "CLAUDE.md", offset == 0);
            listed += page["index"].as_array().unwrap().len();
            next = page["next_offset"].as_u64().map(|offset| offset as usize);
        }
        let (mut text, mut next) = (String::new(), Some(0));
        while let Some(offset) = next {
            let page = file(&harness, "CLAUDE.md", offset).unwrap();
            assert!(size(&page) <= MAX_RESULT);
            text += page["files"][0]["text"].as_str().unwrap();
            next = page["files"][0]["next_offset"].as_u64().map(|offset| offset as usize);
        }
        assert_eq!((listed, text), (301, long));
    }
}
