//! The files that a task names: text, data, images and code.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use globset::GlobBuilder;
use harness::input::{Mistake, Source};
use protocol::{Digest, Syntax};
use serde_json::Value;

use super::{
    formats::extension,
    row_error::{MAX_COMBINATIONS, MAX_NAMED_FILE, RowError},
};
use crate::builtin::code::{Code, Language, Place};

pub(super) const PREFIX: &str = "file://";
const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];
const IMAGES: [(&str, &str); 5] =
    [("png", "png"), ("jpg", "jpeg"), ("jpeg", "jpeg"), ("gif", "gif"), ("webp", "webp")];
/// promptfoo turns these into text or data in ways of its own.
const OTHER_MEDIA: [&str; 12] =
    ["pdf", "bmp", "svg", "heic", "mp3", "wav", "m4a", "ogg", "flac", "mp4", "mov", "webm"];

/// Whether this is the name of a file, with or without `file://`, where it could also be a prompt or a value.
pub(super) fn is_name(text: &str) -> bool {
    const ENDINGS: [&str; 11] =
        ["txt", "md", "j2", "json", "jsonl", "yaml", "yml", "csv", "tsv", "xlsx", "*"];
    let is_word =
        !text.contains(char::is_whitespace) && !text.contains("://") && !text.contains("{{");
    let has_ending =
        || ENDINGS.contains(&extension(Path::new(text)).as_str()) || text.ends_with("/*");
    text.starts_with(PREFIX) || is_word && (has_ending() || program_in(text).is_some())
}

/// The file, the function and the language in `check.py:name`.
pub(super) fn program_in(name: &str) -> Option<(&str, Option<&str>, Language)> {
    let name = name.trim_start_matches(PREFIX);
    let (file, function) =
        name.split_once(':').map_or((name, None), |(file, function)| (file, Some(function)));
    Some((file, function, Language::of_file(file)?))
}

/// The files that a name or a glob stands for, in order. There is at least one.
pub(super) fn matching(name: &str, folder: &Path) -> Result<Vec<PathBuf>, RowError> {
    if program_in(name).is_some() {
        return Err(RowError::Program(name.trim_start_matches(PREFIX).into()));
    }
    let name = name.trim_start_matches(PREFIX);
    let Some(mark) = name.find(GLOB_MARKS).filter(|_| !folder.join(name).exists()) else {
        return Ok(vec![folder.join(name)]);
    };
    let (fixed, pattern) = name.split_at(name[..mark].rfind('/').map_or(0, |at| at + 1));
    let none = || RowError::NoMatch(name.into());
    let glob = GlobBuilder::new(pattern)
        .literal_separator(true)
        .build()
        .map_err(|_| none())?
        .compile_matcher();
    let root = Path::new(".").join(folder).join(fixed);
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
    let walk = walkdir::WalkDir::new(&root).max_depth(depth).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    let is_match = |path: &PathBuf| {
        path.is_file() && path.strip_prefix(&root).is_ok_and(|rest| glob.is_match(rest))
    };
    let found: Vec<_> = entries
        .flatten()
        .map(|entry| entry.into_path())
        .filter(is_match)
        .take(MAX_COMBINATIONS + 1)
        .collect();
    match found.len() {
        0 => Err(none()),
        1..=MAX_COMBINATIONS => Ok(found),
        _ => Err(RowError::Combinations),
    }
}

fn unreadable(mistake: Mistake) -> RowError {
    let file = mistake.file.strip_prefix(".").unwrap_or(&mistake.file);
    RowError::File(file.display().to_string(), mistake.clone())
}

pub(super) fn text(file: &Path) -> Result<String, RowError> {
    Ok(Source::read(file, MAX_NAMED_FILE).map_err(unreadable)?.text.replace("\r\n", "\n"))
}

/// The content of a JSON or YAML file.
pub(super) fn data(file: &Path) -> Result<Value, RowError> {
    let invalid = |error| unreadable(Mistake::new(file, error, "write JSON or YAML there"));
    let syntax = if extension(file) == "json" { Syntax::Json } else { Syntax::Yaml };
    syntax.read(&text(file)?).map_err(invalid)
}

/// A `data:` URL. `None` if the file is no image.
fn image(file: &Path) -> Result<Option<String>, RowError> {
    let ending = extension(file);
    let Some((_, kind)) = IMAGES.iter().find(|(known, _)| *known == ending) else {
        return Ok(None);
    };
    let failed = |error| {
        unreadable(Mistake::new(file, error, "check the path, which is relative to the task file"))
    };
    if fs::metadata(file).map_err(failed)?.len() > MAX_NAMED_FILE {
        let problem = format!("the image is over {} MiB", MAX_NAMED_FILE >> 20);
        return Err(unreadable(Mistake::new(file, problem, "scale it down")));
    }
    Ok(Some(format!(
        "data:image/{kind};base64,{}",
        BASE64_STANDARD.encode(fs::read(file).map_err(failed)?)
    )))
}

/// A file as promptfoo puts it into a variable.
pub(super) fn variable(file: &Path) -> Result<String, RowError> {
    match extension(file).as_str() {
        "yaml" | "yml" => Ok(data(file)?.to_string()),
        other if OTHER_MEDIA.contains(&other) => Err(RowError::Medium(other.into())),
        _ => image(file)?.map_or_else(|| Ok(text(file)?.trim().into()), Ok),
    }
}

/// Replaces the paths of images in Inspect's and OpenAI's messages by their data.
pub(super) fn put_images_into(input: &mut Value, source: &Source) -> Result<(), RowError> {
    let messages = input.as_array_mut().into_iter().flatten();
    let parts = messages.filter_map(|message| message.get_mut("content")?.as_array_mut()).flatten();
    let places = parts.filter_map(|part| {
        let is_text = |pointer: &&str| part.pointer(pointer).is_some_and(Value::is_string);
        let pointer = ["/image", "/image_url", "/image_url/url"].into_iter().find(is_text)?;
        part.pointer_mut(pointer)
    });
    for place in places {
        let name = place.as_str().map(|name| name.trim_start_matches(PREFIX));
        if let Some(name) = name.filter(|name| !name.starts_with("data:") && !name.contains("://"))
        {
            let file = source.beside(Path::new(name));
            *place = image(&file)?.ok_or(RowError::Medium(extension(&file)))?.into();
        }
    }
    Ok(())
}

/// The function that `text` names, or is in JavaScript. `usual` is its name in a Python file, if none is given.
pub(super) fn code(text: &str, usual: &str, folder: &Path) -> Result<Code, RowError> {
    let Some(name) = text.trim().strip_prefix(PREFIX) else {
        return Ok(Code::inline(Language::JavaScript, text));
    };
    let (file, function, language) =
        program_in(name).ok_or_else(|| RowError::NotProgram(name.into()))?;
    let path = folder.join(file);
    let function = function.or((language == Language::Python).then_some(usual)).map(Into::into);
    let digest = Digest::of(self::text(&path)?.as_bytes());
    Ok(Code { language, source: Place::File { path, function, digest } })
}
