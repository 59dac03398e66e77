//! Reading files that people write, and telling them where the mistake is.

use std::{
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

/// The limit for a settings file.
pub const MAX_SETTINGS: u64 = 1 << 20;

/// An error that knows how a person can put it right.
pub trait Fixable: fmt::Display {
    fn fix(&self) -> String;

    /// The problem and the fix, on one line.
    fn with_fix(&self) -> String {
        format!("{self}; {}", self.fix())
    }
}

/// A name that is none of those known.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", suggest(name, &Vec::from_iter(known.iter().map(String::as_str))))]
pub struct UnknownName {
    name: String,
    known: Vec<String>,
}

/// The one of `all` that is printed as `name`, in any letter case.
pub fn named<T: fmt::Display + Copy>(name: &str, all: &[T]) -> Result<T, UnknownName> {
    let found = all.iter().find(|one| one.to_string().eq_ignore_ascii_case(name));
    let known = || all.iter().map(T::to_string).collect();
    found.copied().ok_or_else(|| UnknownName { name: name.into(), known: known() })
}

/// Something that a person has to correct: where it is, what it is, and how to put it right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Mistake {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub problem: String,
    pub fix: String,
}

impl Mistake {
    pub fn new(file: &Path, problem: impl ToString, fix: impl ToString) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            problem: problem.to_string(),
            fix: fix.to_string(),
        }
    }

    pub fn of(file: &Path, error: &impl Fixable) -> Self {
        Self::new(file, error, error.fix())
    }

    pub fn at(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.strip_prefix(".").unwrap_or(&self.file).display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}\n  fix: {}", self.problem, self.fix)
    }
}

/// A text file, with the name to blame.
#[derive(Clone, Debug)]
pub struct Source {
    pub file: PathBuf,
    pub text: String,
}

impl Source {
    /// Reads UTF-8, or UTF-16 with a byte order mark, of at most `limit` bytes.
    pub fn read(file: &Path, limit: u64) -> Result<Self, Mistake> {
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => {
                Mistake::new(file, "there is no such file", "check the path")
            }
            _ => Mistake::new(file, error, "name a file that you may read"),
        };
        let too_large = || {
            let problem = format!("the file is over the limit of {} MiB", limit >> 20);
            Mistake::new(file, problem, "use a smaller file")
        };
        let opened = fs::File::open(file).map_err(unreadable)?;
        if opened.metadata().map_err(unreadable)?.len() > limit {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        if opened.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit {
            return Err(too_large());
        }
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self { file: file.to_owned(), text: text.into_owned() };
        if damaged {
            let offset = source.text.find('\u{fffd}').unwrap_or(0);
            return Err(source.mistake(offset, "this is not UTF-8 text", "save the file as UTF-8"));
        }
        Ok(source)
    }

    pub fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    /// A mistake at a byte offset.
    pub fn mistake(&self, offset: usize, problem: impl ToString, fix: impl ToString) -> Mistake {
        Mistake::new(&self.file, problem, fix).at(self.line_at(offset))
    }

    /// A mistake at a dotted TOML key such as `source.1.teams`, or at as much of it as is there.
    pub fn mistake_in(&self, key: &str, problem: impl ToString, fix: impl ToString) -> Mistake {
        use toml::de::{DeTable, DeValue};
        let root = DeTable::parse(&self.text).ok().map(|table| DeValue::Table(table.into_inner()));
        let (mut value, mut offset) = (root.as_ref(), 0);
        for name in key.split('.') {
            let inner = value.and_then(|value| match name.parse::<usize>() {
                Ok(position) => value.get(position),
                Err(_) => value.get(name),
            });
            offset = inner.map_or(offset, |inner| inner.span().start);
            value = inner.map(|inner| inner.get_ref());
        }
        self.mistake(offset, problem, fix)
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        toml::from_str(&self.text).map_err(|error| self.toml_mistake(&error))
    }

    pub fn toml_mistake(&self, error: &toml::de::Error) -> Mistake {
        let (problem, fix) = explain(error.message());
        self.mistake(error.span().map_or(0, |span| span.start), problem, fix)
    }

    /// A path that this file gives, which is relative to the file.
    pub fn beside(&self, path: &Path) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// Splits one of serde's messages into a problem and a fix.
pub fn explain(message: &str) -> (String, String) {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    match quoted.split_first() {
        Some((key, known)) if message.starts_with("unknown field") => {
            (format!("unknown key `{key}`"), suggest(key, known))
        }
        Some((value, known)) if message.starts_with("unknown variant") => {
            (format!("unknown value `{value}`"), suggest(value, known))
        }
        Some((key, _)) if message.starts_with("missing field") => {
            (format!("`{key}` is missing"), format!("add `{key}`"))
        }
        _ => match message.trim().split_once("; ").or(message.trim().split_once(", expected ")) {
            Some((problem, fix)) if message.contains("; ") => (problem.into(), fix.into()),
            Some((problem, wanted)) => {
                let wanted = match wanted.trim() {
                    "usize" | "u64" | "u32" | "u16" | "u8" => "a whole number of 0 or more",
                    "i64" | "i32" => "a whole number",
                    "f64" | "f32" => "a number",
                    "a boolean" => "true or false",
                    "a sequence" => "a list",
                    "a string" | "path string" => "text in quotes",
                    other if other == "a map" || other.starts_with("struct ") => {
                        "a table of keys and values"
                    }
                    other => other,
                };
                (problem.into(), format!("write {wanted} here"))
            }
            None => (message.trim().into(), "correct this line".into()),
        },
    }
}

/// Advice for a name that is not one of `known`.
pub fn suggest(name: &str, known: &[&str]) -> String {
    let likeness =
        |option: &&&str| (strsim::jaro_winkler(&name.to_lowercase(), option) * 100.0) as u32;
    match known.iter().max_by_key(likeness).filter(|best| likeness(best) >= 80) {
        Some(best) => format!("did you mean `{best}`?"),
        None if known.is_empty() => "remove it".into(),
        None => format!("use one of {}", known.join(", ")),
    }
}

/// Reads a duration such as `"90s"`, `"5m"` or a number of seconds.
pub mod duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, de::Error};
    use serde_json::Value;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let value = Value::deserialize(from)?;
        read(&protocol::text_of(&value)).map_err(D::Error::custom)
    }

    pub fn optional<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        deserialize(from).map(Some)
    }

    #[derive(Debug, PartialEq, Eq, thiserror::Error)]
    #[error(r#"{0:?} is not a duration above zero and within ten years; write it like "90s", "5m" or "2h""#)]
    pub struct NotDuration(String);

    #[deprecated(note = "use `read`")]
    pub fn parse(text: &str) -> Result<Duration, String> {
        read(text).map_err(|error| error.to_string())
    }

    pub fn read(text: &str) -> Result<Duration, NotDuration> {
        const TEN_YEARS: Duration = Duration::from_secs(10 * 366 * 86_400);
        let seconds = text.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
        let span = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
        span.filter(|span| !span.is_zero() && *span <= TEN_YEARS)
            .ok_or_else(|| NotDuration(text.into()))
    }
}
