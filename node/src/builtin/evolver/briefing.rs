//! A brief as a prompt that fits a model's context.

use protocol::{HarnessPath, Manifest, Syntax, text_of};

use super::{
    Brief, SkillUse,
    section::{LEAST, Section},
};
use crate::{
    cards, examples,
    model::{Chat, Model},
    words::{abridge, clip, count},
    work::Fault,
};

/// Episodes from real work share an eighth of the room.
const EXPERIENCE_SHOWN: usize = 3;

/// Long texts are shortened until this many failures fit, with the successes.
const FAILURES_SURE_OF_ROOM: usize = 6;
const SUCCESSES_SHOWN: usize = 2;

const USUAL_NAMES: [&str; 5] =
    ["instructions.md", "prompt.md", "system.md", "AGENTS.md", "CLAUDE.md"];

impl Brief<'_> {
    pub(super) fn may_learn(&self, path: &str) -> Option<HarnessPath> {
        HarnessPath::new(path)
            .ok()
            .and_then(|path| self.harness.real_path(path.as_str()))
            .filter(|path| Manifest::of(self.harness).unwrap_or_default().is_learnable(path))
    }

    /// The learnable files of prose, with the main instructions first. There is at least one.
    pub(super) fn components(&self) -> Result<Vec<&HarnessPath>, Fault> {
        let manifest = Manifest::of(self.harness).unwrap_or_default();
        let mut paths: Vec<_> = self.harness.files().map(|(path, _)| path).collect();
        paths.retain(|path| {
            let is_retrieved = cards::is_card(path)
                || path.as_str() == protocol::capability::FILE
                || path.as_str().starts_with(examples::FOLDER);
            manifest.is_learnable(path)
                && self.harness.link(path.as_str()).is_none()
                && path.extension() != "rhai"
                && Syntax::of(path).is_none()
                && !is_retrieved
        });
        paths.sort_by_key(|path| !USUAL_NAMES.contains(&path.as_str()));
        (!paths.is_empty())
            .then_some(paths)
            .ok_or(Fault::Failed("the harness has no learnable file of prose".into()))
    }

    /// A request to do `task`, with as much of the brief as fits the model's context.
    pub(super) fn request(&self, model: &Model, task: &str) -> Result<Chat, Fault> {
        let room = model.room().saturating_sub(Chat::new(task, "").bytes());
        let skills = self.skills();
        let background = self.background(&skills, room);
        let Some(episodes) = self.episodes(&skills, room.saturating_sub(background.len())) else {
            return Err(Fault::Failed(
                "the model's context has no room for even one failure; raise `context` for \
                 the evolver's model if it has more, or lower its `max_tokens`"
                    .into(),
            ));
        };
        Ok(Chat::new(task, background + episodes.as_str()))
    }

    /// The learnable files, in at most `room` bytes.
    fn files(&self, manifest: &Manifest, skills: &[SkillUse], room: usize) -> String {
        let mut files: Vec<_> = self.harness.files().collect();
        files.retain(|(path, file)| manifest.is_learnable(path) && file.link_target().is_none());
        // Of many files, only the instructions and the skills that these tasks touch are sure of room.
        files.sort_by_key(|(path, _)| {
            !USUAL_NAMES.contains(&path.as_str()) && skills.iter().all(|skill| skill.path != **path)
        });
        let files = files
            .into_iter()
            .map(|(path, file)| (format!("\n# File {path}\n"), file.text().unwrap_or_default()));
        let mut later: usize =
            files.clone().map(|(heading, text)| heading.len() + text.len() + 1).sum();
        let mut shown = String::new();
        for (heading, text) in files {
            later -= heading.len() + text.len() + 1;
            let Some(left) = room.checked_sub(shown.len() + heading.len() + 1) else { continue };
            let share = left - later.min(left.div_ceil(2));
            if share >= text.len().min(LEAST) {
                shown += &format!("{heading}{}\n", abridge(text, share));
            }
        }
        shown
    }

    /// The goal, the files, the latest rejections and open proposals, and episodes from real work.
    fn background(&self, skills: &[SkillUse], room: usize) -> String {
        let manifest = Manifest::of(self.harness).unwrap_or_default();
        let mut prompt = format!("# Goal\n{}\n", clip(self.goal, room / 10));
        for passage in &manifest.protected {
            prompt += &format!("This text must stay as it is: {passage}\n");
        }
        prompt += &self.files(&manifest, skills, room / 2);
        for rejected in self.rejected.iter().rev().take(3) {
            prompt += &format!(
                "\n# Tried before, and rejected\n{}\n",
                clip(&format!("{}\n{}", rejected.reason, rejected.diff), room / 24)
            );
        }
        if !self.open.is_empty() {
            let each = (room / 6 / self.open.len()).max(80);
            let changes = |diff: &str| {
                let is_change = |line: &&str| {
                    line.starts_with(['+', '-'])
                        && !line.starts_with("+++")
                        && !line.starts_with("--- ")
                };
                clip(&Vec::from_iter(diff.lines().filter(is_change)).join("\n"), each) + "\n"
            };
            let open: String = self.open.iter().rev().map(|open| changes(&open.diff)).collect();
            prompt += &format!(
                "\n# Being tried already; propose something else\n{}\n",
                clip(&open, room / 6)
            );
        }
        for episode in self.experience.iter().take(EXPERIENCE_SHOWN) {
            let each = room / 8 / EXPERIENCE_SHOWN / 3;
            let [input, output, feedback] =
                [&*text_of(&episode.input), &episode.output, &episode.feedback]
                    .map(|text| abridge(text, each));
            prompt += &format!(
                "\n# From real work\ninput: {input}\noutput: {output}\nscore: {}\nfeedback: {feedback}\n",
                episode.score
            );
        }
        prompt
    }

    /// The score, and as many failures and successes as fit in `room` bytes. `None` if no failure does.
    fn episodes(&self, skills: &[SkillUse], room: usize) -> Option<String> {
        let (failed, ran) = (self.failures.len(), self.failures.len() + self.successes.len());
        let score = format!("\n# Score\nThe agent failed {failed} of {}.\n", count(ran, "task"));
        // Failures alone may be a selection.
        let mut shown = if ran > failed { score } else { String::new() };
        let mut failures = self.failures.iter().map(|miss| Section::of_failure(miss, skills));
        let mut sure: Vec<_> = failures.by_ref().take(FAILURES_SURE_OF_ROOM).collect();
        sure.extend(self.successes.iter().take(SUCCESSES_SHOWN).map(Section::of_success));
        let each = Section::limit(&sure, room.saturating_sub(shown.len()));
        for (at, section) in sure.into_iter().chain(failures).enumerate() {
            let text = section.text(each);
            if shown.len() + text.len() <= room {
                shown += &text;
            } else if at == 0 && failed > 0 {
                return None;
            }
        }
        Some(shown)
    }
}
