//! The edits that an adaptation is made of, and how each changes one file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{File, HarnessPath, Syntax};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Edit {
    /// Adds lines after the exact text `after`, or at the end of the file.
    AddBlock {
        path: HarnessPath,
        after: Option<String>,
        text: String,
    },
    Replace {
        path: HarnessPath,
        old: String,
        new: String,
    },
    Remove {
        path: HarnessPath,
        old: String,
    },
    /// Sets a nested key to a value given as JSON text, or removes the key.
    SetKey {
        path: HarnessPath,
        key: Vec<String>,
        value: Option<String>,
    },
    PutFile {
        path: HarnessPath,
        file: File,
    },
    DeleteFile {
        path: HarnessPath,
    },
}

/// Why an adaptation cannot be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Misfit {
    #[error("its file is missing or is not text")]
    NoFile,
    #[error("the text that it is anchored to is missing")]
    NoAnchor,
    #[error("the text that it is anchored to occurs more than once")]
    AmbiguousAnchor,
    #[error("its key cannot be set")]
    Key,
    #[error("its path runs through a file, or names a folder")]
    Obstructed,
    #[error("an adaptation that it builds on does not apply")]
    Suspended,
}

impl Edit {
    pub fn path(&self) -> &HarnessPath {
        match self {
            Self::AddBlock { path, .. }
            | Self::Replace { path, .. }
            | Self::Remove { path, .. }
            | Self::SetKey { path, .. }
            | Self::PutFile { path, .. }
            | Self::DeleteFile { path } => path,
        }
    }

    /// The same edit, of another file.
    pub fn moved_to(mut self, other: HarnessPath) -> Self {
        let (Self::AddBlock { path, .. }
        | Self::Replace { path, .. }
        | Self::Remove { path, .. }
        | Self::SetKey { path, .. }
        | Self::PutFile { path, .. }
        | Self::DeleteFile { path }) = &mut self;
        *path = other;
        self
    }

    /// The text that must occur exactly once for the edit to apply.
    pub fn anchor(&self) -> Option<&str> {
        match self {
            Self::AddBlock { after, .. } => after.as_deref(),
            Self::Replace { old, .. } | Self::Remove { old, .. } => Some(old),
            _ => None,
        }
    }

    /// The text that the edit brings into the harness.
    pub fn added(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::AddBlock { text, .. } | Self::Replace { new: text, .. } => text.into(),
            Self::SetKey { key, value: Some(value), .. } => {
                format!("{} = {value}", key.join(".")).into()
            }
            Self::PutFile { file, .. } => String::from_utf8_lossy(file.bytes()),
            _ => "".into(),
        }
    }
}

/// Where `anchor` is, if it is there exactly once. Occurrences may overlap.
pub(crate) fn locate(text: &str, anchor: &str) -> Result<Range<usize>, Misfit> {
    let start = text.find(anchor).ok_or(Misfit::NoAnchor)?;
    if anchor.is_empty() || text.rfind(anchor) != Some(start) {
        return Err(Misfit::AmbiguousAnchor);
    }
    Ok(start..start + anchor.len())
}

/// A text file while edits are applied to it.
#[derive(Clone)]
pub(crate) struct Draft {
    text: String,
    executable: bool,
    /// The blocks already added after each anchor, so that the next one follows them.
    blocks: Vec<(String, String)>,
}

impl Draft {
    pub(crate) fn of(file: &File) -> Option<Self> {
        let text = file.text()?.to_owned();
        Some(Self { text, executable: file.executable(), blocks: Vec::new() })
    }

    pub(crate) fn into_file(self) -> File {
        File::new(self.text, self.executable)
    }

    /// Applies an edit of text or keys. A misfit leaves the draft as it was.
    pub(crate) fn apply(&mut self, edit: &Edit) -> Result<(), Misfit> {
        match edit {
            Edit::AddBlock { after: None, text, .. } => {
                if !self.text.is_empty() && !self.text.ends_with('\n') {
                    self.text.push('\n');
                }
                self.text.push_str(text);
            }
            Edit::AddBlock { after: Some(anchor), text, .. } => self.add_after(anchor, text)?,
            Edit::Replace { old, new, .. } => {
                self.text.replace_range(locate(&self.text, old)?, new);
            }
            Edit::Remove { old, .. } => self.text.replace_range(locate(&self.text, old)?, ""),
            Edit::SetKey { path, key, value } => {
                let value = value.as_deref().map(serde_json::from_str).transpose();
                let value = value.map_err(|_| Misfit::Key)?;
                let set = Syntax::of(path).and_then(|syntax| syntax.set(&self.text, key, value));
                self.text = set.ok_or(Misfit::Key)?;
            }
            Edit::PutFile { .. } | Edit::DeleteFile { .. } => return Err(Misfit::NoFile),
        }
        Ok(())
    }

    fn add_after(&mut self, anchor: &str, block: &str) -> Result<(), Misfit> {
        let mut end = locate(&self.text, anchor)?.end;
        match self.blocks.iter_mut().find(|(known, _)| known == anchor) {
            Some((_, earlier)) if self.text[end..].starts_with(earlier.as_str()) => {
                end += earlier.len();
                earlier.push_str(block);
            }
            Some((_, earlier)) => block.clone_into(earlier),
            None => self.blocks.push((anchor.to_owned(), block.to_owned())),
        }
        self.text.insert_str(end, block);
        Ok(())
    }
}
