//! Marks: the hashes by which the scan knows a passage or an identifier.

use std::{collections::HashSet, hash::Hasher};

use protocol::{Harness, Task};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use crate::words::words;

/// This many words in a row are a passage. A shorter input of three or more is one as a whole.
const PASSAGE: usize = 5;
const SHORTEST: usize = 3;

/// Marks are stored, so this must stay the same in every release.
fn hash(words: &[String]) -> u64 {
    let mut hasher = SipHasher13::new();
    for word in words {
        hasher.write(word.as_bytes());
        hasher.write_u8(0xff);
    }
    hasher.finish()
}

/// Words, where a script without spaces counts each character as half of one.
fn units(text: &str) -> Vec<String> {
    let unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let split = |word: String| match word.contains(unspaced) {
        true => word.chars().collect::<Vec<_>>().chunks(2).map(String::from_iter).collect(),
        false => vec![word],
    };
    words(text).flat_map(split).collect()
}

/// The marks of tokens that look like a reference, a code or an account number, and of such parts.
pub(crate) fn identifiers(text: &str) -> impl Iterator<Item = u64> {
    let is_identifier = |token: &&str| {
        let count = |test: fn(&u8) -> bool| token.bytes().filter(test).count();
        let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
        digits >= 6
            || token.len() >= 10 && (digits >= 2 || capitals >= 6)
            || token.len() >= 12 && digits >= 1
            || token.len() >= 20 && !token.contains(['-', '_'])
    };
    let tokens = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
    tokens
        .map(|token| token.trim_matches(['-', '_']))
        .chain(parts)
        .filter(is_identifier)
        .map(|token| hash(&[token.to_lowercase()]))
}

/// The hashes of a text's passages and identifiers.
pub(crate) fn marks(text: &str, into: &mut impl Extend<u64>) {
    into.extend(units(text).windows(PASSAGE).map(hash));
    into.extend(identifiers(text));
}

fn strings<'a>(value: &'a Value, into: &mut Vec<std::borrow::Cow<'a, str>>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| strings(item, into)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, into)),
        other => into.push(protocol::text_of(other)),
    }
}

pub(crate) fn harness_marks(harness: &Harness) -> HashSet<u64> {
    let mut found = HashSet::new();
    harness.files().filter_map(|(_, file)| file.text()).for_each(|text| marks(text, &mut found));
    found
}

pub(crate) fn task_marks(task: &Task, into: &mut HashSet<u64>) {
    let mut texts = Vec::new();
    strings(&task.input, &mut texts);
    let whole =
        texts.iter().map(|text| units(text)).filter(|all| (SHORTEST..PASSAGE).contains(&all.len()));
    into.extend(whole.map(|all| hash(all.as_slice())));
    strings(&task.expected, &mut texts);
    task.assertions.iter().for_each(|assertion| strings(&assertion.expected, &mut texts));
    texts.iter().for_each(|text| marks(text, into));
    into.extend(identifiers(&task.id));
}

/// Every mark that an outgoing text could share with a task or a trace.
pub(super) fn outgoing_marks(text: &str) -> Vec<u64> {
    // Text copied by way of JSON has its line breaks as `\n`, which would glue words together.
    let text = text.replace("\\n", " ").replace("\\t", " ");
    let mut found = Vec::new();
    marks(&text, &mut found);
    let units = units(&text);
    found.extend((SHORTEST..PASSAGE).flat_map(|length| units.windows(length)).map(hash));
    found
}
