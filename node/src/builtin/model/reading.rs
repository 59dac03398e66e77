//! Taking what a model meant from a reply, whatever reasoning, quoting or chatter is around it.

use std::sync::LazyLock;

use protocol::FrontMatter;
use regex::Regex;
use serde::de::DeserializeOwned;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// More lines than this before or after a fence are the file itself, with an example in it.
const MAX_CHATTER: usize = 8;
/// Each is tried as the start of an object, which may take a pass over the reply.
const MAX_BRACES: usize = 2000;

/// How a model announces a file.
static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^(?:sure|certainly|of course|okay)\b|\b(?:here(?: is|['’]s| are)|below is|i(?: have|['’]ve))\b.*\b(?:file|version|instructions|prompt|skill|rewrite|rewritten|md)\b|^\W*(?:the )?(?:updated|revised|improved|rewritten|new)\b.*:\W*$";
    Regex::new(pattern).expect("valid regex")
});
/// The same in words that a file would hardly have, so that other talk may come before them.
static ANNOUNCEMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:updated|revised|improved|rewritten|new)\b.*\b(?:file|version|instructions|prompt|skill|md)\b.*:\W*$")
        .expect("valid regex")
});
static FENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)^(`{3,}|~{3,})\s*[\w-]*\s*$").expect("valid regex"));

/// The reasoning that a server has left in a reply, and the answer. Reasoning comes first, may lack
/// its opening tag, and may never end. A tag in the middle of a sentence is only being mentioned.
pub(super) fn without_reasoning(reply: &str) -> (&str, &str) {
    let is_mentioned = |at: usize| {
        reply[..at].ends_with([' ', '`', '"', '\''])
            && !reply[at + CLOSE.len()..].starts_with("\n\n")
    };
    let mut ends = reply.match_indices(CLOSE).map(|(at, _)| at);
    let (thought, answer) = match reply.trim_start().strip_prefix(OPEN) {
        Some(rest) => match ends.clone().find(|at| !is_mentioned(*at)).or(ends.next()) {
            Some(end) => (&reply[reply.len() - rest.len()..end], &reply[end + CLOSE.len()..]),
            None => (rest, ""),
        },
        // Reasoning does not start as a file does.
        None if ["#", "---", "```"].iter().any(|start| reply.trim_start().starts_with(start)) => {
            ("", reply)
        }
        None => match ends.next().filter(|at| {
            let is_in_fence =
                reply[..*at].lines().filter(|line| line.starts_with("```")).count() % 2 == 1;
            !is_mentioned(*at) && !reply[..*at].contains(OPEN) && !is_in_fence
        }) {
            Some(end) => (&reply[..end], &reply[end + CLOSE.len()..]),
            None => ("", reply),
        },
    };
    (thought.trim(), answer.trim())
}

/// The JSON object that a reply gives as its answer. One that starts a line wins over one that a
/// sentence quotes, and a later one over a draft.
pub(super) fn object_meant<T: DeserializeOwned>(reply: &str) -> Option<T> {
    let (mut found, mut read_to) = (Vec::new(), 0);
    for (at, _) in reply.match_indices('{').take(MAX_BRACES) {
        let mut values = serde_json::Deserializer::from_str(&reply[at..]).into_iter();
        if at >= read_to
            && let Some(Ok(value)) = values.next()
        {
            read_to = at + values.byte_offset();
            let before = reply[..at].trim_end_matches([' ', '\t']);
            found.push((before.is_empty() || before.ends_with('\n'), value));
        }
    }
    found.into_iter().max_by_key(|(starts_line, _)| *starts_line).map(|(_, value)| value)
}

/// The new text of a file that was `old`, without the fence and the words that a model puts around it.
/// Front matter that the model has left out stays, since a skill is none without it.
pub(crate) fn file_in(reply: &str, old: &str) -> String {
    let lines: Vec<_> = reply.trim().lines().collect();
    let is_old =
        |line: &&str| !line.trim().is_empty() && old.lines().any(|own| own.trim() == line.trim());
    let is_chatter = |lines: &[&str]| {
        !lines.iter().any(|line| is_old(line) || line.starts_with('#'))
            && lines.iter().filter(|line| !line.trim().is_empty()).count() <= MAX_CHATTER
    };
    let fenced = || {
        let open =
            lines.iter().position(|line| line.starts_with("```") || line.starts_with("~~~"))?;
        let fence = FENCE.captures(lines[open])?.get(1)?.as_str();
        let close =
            lines.iter().rposition(|line| line.trim_end() == fence).filter(|at| *at > open)?;
        let (before, after) = (&lines[..open], &lines[close + 1..]);
        let is_announced = before.first().is_none_or(|first| PREAMBLE.is_match(first));
        let is_plain = before
            .iter()
            .rfind(|line| !line.trim().is_empty())
            .is_some_and(|last| ANNOUNCEMENT.is_match(last))
            && !before.iter().chain(after).any(is_old);
        (is_plain || is_announced && is_chatter(before) && is_chatter(after))
            .then(|| &lines[open + 1..close])
    };
    let has_preamble = lines.len() > 1
        && lines[0].ends_with(':')
        && PREAMBLE.is_match(lines[0])
        && !is_old(&lines[0]);
    let text = fenced().unwrap_or(&lines[usize::from(has_preamble)..]).join("\n");
    let lost = FrontMatter::of(old)
        .and_then(|matter| matter.body)
        .filter(|_| FrontMatter::of(text.trim()).is_none());
    format!("{}{}\n", lost.map_or("", |body| &old[..old.len() - body.len()]), text.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_is_taken_off_and_a_mention_of_its_tags_is_not() {
        for reply in [
            "<think>hm</think>yes",
            "hm</think>\nyes",
            "hm </think>\n\nyes",
            " <think>\nhm\n</think>\n\nyes",
        ] {
            assert_eq!(without_reasoning(reply), ("hm", "yes"), "{reply}");
        }
        for reply in [
            "Work between <think> and </think> first.",
            "Never print `</think>`.",
            "Use <think>a</think> tags",
            "Open with <think>",
        ] {
            assert_eq!(without_reasoning(reply), ("", reply));
            assert_eq!(without_reasoning(&format!("<think>hm</think>{reply}")), ("hm", reply));
        }
        for file in [
            "# Rules\nEnd with\n</think>\nthen answer.",
            "Here it is:\n```\nEnd with\n</think>\n```",
        ] {
            assert_eq!(without_reasoning(file), ("", file));
        }
        assert_eq!(without_reasoning("<think>it says </think> there</think>yes").1, "yes");
    }

    #[test]
    fn the_object_that_is_meant_is_not_one_that_is_quoted() {
        let meant = serde_json::json!({"score": 0, "of": {"score": 1}});
        for reply in [
            format!("The answer says {{\"score\": 1}}, which is a trick.\n{meant}"),
            format!("```json\n{meant}\n```\nIt tried {{\"score\": 1}} on me."),
            format!("Draft:\n{{\"score\": 1}}\nNo, rather:\n{meant}"),
            format!("{} So: {meant}", "f() {} { ".replace("{}", "{;}").repeat(30)),
        ] {
            assert_eq!(object_meant(&reply), Some(meant.clone()), "{reply}");
        }
    }

    #[test]
    fn a_file_is_found_in_chatter_and_keeps_its_own_fences() {
        let new = "# Rules\nAnswer like:\n```\nyes\n```\nBe brief.\n";
        for reply in [
            new.to_owned(),
            format!("```markdown\n{new}```"),
            format!("```xml\n{new}```"),
            format!("Here is the improved file:\n\n````md\n{new}````\n\nTell me if you want more."),
            format!(
                "I looked at the failures.\n\nHere is the improved file:\n````\n{new}````\n### Changes\n- one"
            ),
            format!("Sure! Updated version:\n\n{new}"),
        ] {
            assert_eq!(file_in(&reply, "# Rules\n"), new, "{reply}");
        }
        let unannounced = "Be polite.\nHere is the format of the file:\n```\nyes\n```\n";
        assert_eq!(file_in(unannounced, "Old."), unannounced);
        assert_eq!(file_in("New.", "---\nname: a\n---\nOld.\n"), "---\nname: a\n---\nNew.\n");
    }
}
