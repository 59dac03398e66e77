//! A brief as a prompt that fits a model's context.

use protocol::{Manifest, text_of};

use super::Brief;
use crate::words::clip;

/// Left for the evolver's own instructions.
const INSTRUCTIONS: usize = 1500;

impl Brief<'_> {
    /// The learnable files, the latest rejections, and as many raw failures as fit in `room` bytes.
    pub(super) fn prompt(&self, room: usize) -> String {
        let (room, manifest) =
            (room.saturating_sub(INSTRUCTIONS), Manifest::of(self.harness).unwrap_or_default());
        let mut prompt = format!("# Goal\n{}\n", clip(self.goal, room / 10));
        for passage in &manifest.protected {
            prompt += &format!("This text must stay as it is: {passage}\n");
        }
        let files: Vec<_> =
            self.harness.files().filter(|(path, _)| manifest.is_learnable(path)).collect();
        let (mut left, count) = (room / 2, files.len());
        for (at, (path, file)) in files.into_iter().enumerate() {
            let section = format!(
                "\n# File {path}\n{}\n",
                clip(file.text().unwrap_or_default(), (left / (count - at)).max(left / 2))
            );
            if let Some(rest) = left.checked_sub(section.len()) {
                (prompt, left) = (prompt + &section, rest);
            }
        }
        for rejected in self.rejected.iter().rev().take(3) {
            prompt += &format!(
                "\n# Tried before, and rejected\n{}\n",
                clip(&format!("{}\n{}", rejected.reason, rejected.diff), room / 24)
            );
        }
        let each =
            (room.saturating_sub(prompt.len()) / self.failures.len().clamp(1, 6) / 6).max(40);
        for miss in &self.failures {
            let tags: Vec<_> =
                miss.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let parts = [
                ("tags", tags.join(", ").into()),
                ("input", text_of(&miss.input)),
                ("expected", text_of(&miss.expected)),
                ("output", (&miss.output).into()),
                ("feedback", (&miss.feedback).into()),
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
