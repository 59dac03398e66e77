//! A brief as a prompt that fits a model's context.

use protocol::{Edit, File, HarnessPath, Manifest, Syntax, text_of};

use super::Brief;
use crate::{cards, examples, words::clip, work::Fault};

/// Left for the evolver's own instructions.
const INSTRUCTIONS: usize = 1500;

/// Episodes from real work share an eighth of the room.
const EXPERIENCE_SHOWN: usize = 3;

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

    /// Adds text to the end of a file, which is made if it is not there.
    pub(super) fn append(&self, path: HarnessPath, text: String) -> Edit {
        match self.harness.get(path.as_str()) {
            Some(_) => Edit::AddBlock { path, after: None, text },
            None => Edit::PutFile { path, file: File::from_text(text) },
        }
    }
    /// The learnable files, the latest rejections and open proposals, and as many raw failures as fit in `room` bytes.
    pub(super) fn prompt(&self, room: usize) -> String {
        let (room, manifest) =
            (room.saturating_sub(INSTRUCTIONS), Manifest::of(self.harness).unwrap_or_default());
        let mut prompt = format!("# Goal\n{}\n", clip(self.goal, room / 10));
        for passage in &manifest.protected {
            prompt += &format!("This text must stay as it is: {passage}\n");
        }
        let skills = self.skills();
        let mut files: Vec<_> = self.harness.files().collect();
        files.retain(|(path, file)| manifest.is_learnable(path) && file.link_target().is_none());
        // Of a harness with many skills, only those that these tasks touch are sure of room.
        if !skills.is_empty() {
            files.sort_by_key(|(path, _)| {
                !USUAL_NAMES.contains(&path.as_str())
                    && skills.iter().all(|skill| skill.path != **path)
            });
        }
        let (mut left, count) = (room / 2, files.len());
        for (at, (path, file)) in files.into_iter().enumerate() {
            let section = format!(
                "\n# File {path}\n{}\n",
                clip(file.text().unwrap_or_default(), (left / (count - at)).max(left / 2))
            );
            if let Some(rest) = left.checked_sub(section.len()) {
                (prompt, left) = (prompt + section.as_str(), rest);
            }
        }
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
                    .map(|text| clip(text, each));
            prompt += &format!(
                "\n# From real work\ninput: {input}\noutput: {output}\nscore: {}\nfeedback: {feedback}\n",
                episode.score
            );
        }
        let each =
            (room.saturating_sub(prompt.len()) / self.failures.len().clamp(1, 6) / 6).max(40);
        for miss in &self.failures {
            let tags: Vec<_> =
                miss.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let missed = skills.iter().filter(|skill| skill.missed.contains(&miss.id));
            let missed: Vec<_> = missed.map(|skill| skill.path.as_str()).collect();
            let parts = [
                ("tags", tags.join(", ").into()),
                ("input", text_of(&miss.input)),
                ("expected", text_of(&miss.expected)),
                ("output", (&miss.output).into()),
                ("feedback", (&miss.feedback).into()),
                ("skills that should have fired, and did not", missed.join(", ").into()),
                ("trace", (&miss.trace).into()),
            ];
            let lines = parts
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(name, text)| format!("{name}: {}\n", clip(text, each)));
            let section = format!("\n# A failure\n{}", String::from_iter(lines));
            if prompt.len() + section.len() > room {
                break;
            }
            prompt += &section;
        }
        prompt
    }
}
