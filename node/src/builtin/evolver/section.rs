//! An episode as a section of a prompt, in which short parts leave their room to long ones.

use std::borrow::Cow;

use protocol::text_of;

use super::{Episode, SkillUse};
use crate::words::abridge;

/// A part that is shorter than this says nothing, so fewer sections are shown instead.
pub(super) const LEAST: usize = 40;

pub(super) struct Section<'a> {
    title: &'static str,
    parts: Vec<(&'static str, Cow<'a, str>)>,
}

impl<'a> Section<'a> {
    pub fn of_failure(miss: &'a Episode, skills: &[SkillUse]) -> Self {
        let tags: Vec<_> = miss.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let missed = skills.iter().filter(|skill| skill.missed.contains(&miss.id));
        let missed: Vec<_> = missed.map(|skill| skill.path.as_str()).collect();
        let parts = vec![
            ("tags", tags.join(", ").into()),
            ("input", text_of(&miss.input)),
            ("expected", text_of(&miss.expected)),
            ("output", (&miss.output).into()),
            ("feedback", (&miss.feedback).into()),
            ("skills that should have fired, and did not", missed.join(", ").into()),
            ("trace", (&miss.trace).into()),
        ];
        Self { title: "A failure", parts }
    }

    pub fn of_success(hit: &'a Episode) -> Self {
        let parts = vec![("input", text_of(&hit.input)), ("output", (&hit.output).into())];
        Self { title: "A success", parts }
    }

    /// The section, with each part shortened to `limit` bytes.
    pub fn text(&self, limit: usize) -> String {
        let parts = self.parts.iter().filter(|(_, text)| !text.is_empty());
        let lines = parts.map(|(name, text)| format!("{name}: {}\n", abridge(text, limit)));
        format!("\n# {}\n{}", self.title, String::from_iter(lines))
    }

    /// The highest limit on a part at which all of `sections` fit in `room` bytes.
    pub fn limit(sections: &[Self], room: usize) -> usize {
        let size = |limit| sections.iter().map(|section| section.text(limit).len()).sum::<usize>();
        let (mut fitting, mut too_high) = (LEAST, room + 1);
        while fitting + 1 < too_high {
            let middle = fitting.midpoint(too_high);
            *(if size(middle) <= room { &mut fitting } else { &mut too_high }) = middle;
        }
        fitting
    }
}
