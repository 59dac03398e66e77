//! The scan of outgoing text for secrets, personal identifiers and passages of tasks or traces.
//!
//! It catches copying, not paraphrase, and ordinary single words pass. The worker runs it on each
//! proposal, and the machine again on each offer.

mod marks;

use std::{cell::OnceCell, collections::HashSet, sync::LazyLock};

use marks::outgoing_marks;
pub(crate) use marks::{harness_marks, identifiers, marks, task_marks};
use protocol::{Edit, Harness};
use regex::Regex;

use crate::examples;

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    // A value of eight characters or more with a digit anywhere, or one with five after a digit.
    let around_digit =
        |(before, after)| format!(r#"[^\s"'$<{{]{{{before},}}[0-9][^\s"']{{{after},}}"#);
    let values = [(0, 5), (3, 4), (4, 3), (5, 2), (6, 1), (7, 0)].map(around_digit).join("|");
    let secret = [
        r"://[^\s/:@]+:[^\s/@]+@|(?i:bearer)\s+[\w.~+/-]{20,}",
        &format!(
            r#"(?i:password|passwd|secret|api[_-]?key|token)["']?\s*[:=]\s*["']?(?:{values})"#
        ),
    ]
    .join("|");
    let number = concat!(
        r"\b[0-9]{3}-[0-9]{2}-[0-9]{4}\b|\b(?:[0-9][ -]?){12,18}[0-9]\b|\+[0-9][0-9 ().-]{8,}[0-9]",
        r"|\(?\b[0-9]{3}\)?[ .-][0-9]{3}[ .-][0-9]{4}\b|\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}",
    );
    [
        ("a secret", secret.as_str()),
        ("an email address", r"[\w.+-]+@[\w-]+\.[\w.-]*\w"),
        ("a personal number", number),
    ]
    .map(|(what, pattern)| (what, Regex::new(pattern).expect("valid regex")))
    .into()
});

/// The harness that the other members have. Whatever is in it gives nothing away.
pub(crate) struct Public<'a> {
    harness: &'a Harness,
    marks: OnceCell<HashSet<u64>>,
}

impl<'a> Public<'a> {
    pub fn new(harness: &'a Harness) -> Self {
        Self { harness, marks: OnceCell::new() }
    }

    fn has_text(&self, found: &str) -> bool {
        self.harness.files().any(|(_, file)| file.text().is_some_and(|text| text.contains(found)))
    }

    fn has_mark(&self, mark: &u64) -> bool {
        self.marks.get_or_init(|| harness_marks(self.harness)).contains(mark)
    }
}

pub(crate) struct Scan<'a> {
    pub public: &'a Public<'a>,
    /// The marks of the tasks.
    pub tasks: &'a HashSet<u64>,
    pub is_of_trace: &'a dyn Fn(&u64) -> bool,
    /// Whether the owner lets examples leave the node, although they are task text.
    pub shares_examples: bool,
}

impl Scan<'_> {
    /// What `text` holds that must stay on this node.
    pub fn of_text(&self, text: &str) -> Option<String> {
        self.pattern_hit(text).or_else(|| self.passage_hit(text))
    }

    /// The same for what an edit adds, the text that it quotes, and the path of a new file.
    pub fn of_edit(&self, edit: &Edit) -> Option<String> {
        let (path, added) = (edit.path().as_str(), edit.added());
        let new_path = self.public.harness.get(path).map_or(path, |_| "");
        let mut texts = [&*added, edit.anchor().unwrap_or_default(), new_path].into_iter();
        // A lemma may be a task that was solved.
        let is_lemma = edit.path().extension() == "lean";
        match examples::are_in(edit) {
            is_example if self.shares_examples && (is_example || is_lemma) => {
                texts.find_map(|text| self.pattern_hit(text))
            }
            true => Some("examples are task text, and `examples` under [share] is not set".into()),
            false => texts.find_map(|text| self.of_text(text)),
        }
    }

    fn pattern_hit(&self, text: &str) -> Option<String> {
        if harness::secrets::keys_in(text).any(|found| !self.public.has_text(found)) {
            return Some("it holds what looks like a secret".into());
        }
        for (what, pattern) in PATTERNS.iter() {
            if pattern.find_iter(text).any(|found| !self.public.has_text(found.as_str())) {
                return Some(format!("it holds what looks like {what}"));
            }
        }
        None
    }

    fn passage_hit(&self, text: &str) -> Option<String> {
        let is_known = |mark: &u64| self.tasks.contains(mark) || (self.is_of_trace)(mark);
        let mut found = outgoing_marks(text).into_iter().filter(is_known);
        let first = found.find(|mark| !self.public.has_mark(mark))?;
        let source = if self.tasks.contains(&first) { "a task" } else { "an answer or a trace" };
        Some(format!("it holds a passage or an identifier from {source}"))
    }
}
