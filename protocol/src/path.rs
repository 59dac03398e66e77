//! A path that cannot leave its harness.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

const MAX_PATH: usize = 512;
/// Most file systems refuse a longer name.
const MAX_NAME: usize = 255;

/// A relative path with `/` separators, without `.`, `..` or a `.git` folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HarnessPath(Arc<str>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path:?} cannot be a harness path: {why}")]
pub struct PathError {
    path: String,
    why: &'static str,
}

impl HarnessPath {
    pub fn new(path: &str) -> Result<Self, PathError> {
        let why = if path.len() > MAX_PATH || path.split('/').any(|name| name.len() > MAX_NAME) {
            "it is over 512 bytes long, or a name in it is over 255"
        } else if path.contains(|c: char| c == '\\' || c.is_control()) {
            "it has a backslash or a control character"
        } else if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
            "it must be relative, without empty, `.` or `..` parts"
        } else if path.split('/').any(|name| name.eq_ignore_ascii_case(".git")) {
            "`.git` belongs to Git"
        } else {
            return Ok(Self(path.into()));
        };
        Err(PathError { path: path.chars().take(80).collect(), why })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The extension in lower case, or an empty string.
    pub fn extension(&self) -> String {
        let (_, extension) = self.name().rsplit_once('.').unwrap_or_default();
        extension.to_ascii_lowercase()
    }
}

impl TryFrom<String> for HarnessPath {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        Self::new(&path)
    }
}

impl std::borrow::Borrow<str> for HarnessPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for HarnessPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for HarnessPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_its_folder() {
        for path in ["", "/etc/passwd", "../x", "a/../../x", "a//b", "a\\b", ".GIT/config", "a\0"] {
            assert!(HarnessPath::new(path).is_err(), "{path:?}");
            assert!(crate::codec::decode::<HarnessPath>(&crate::codec::encode(&path)).is_err());
        }
        assert_eq!(HarnessPath::new("skills/Über.MD").unwrap().extension(), "md");
    }
}
