//! Reading the values of arguments.

use std::path::{Path, PathBuf};

use harness::{
    hosts::Host,
    input::{UnknownName, explain, named},
};
use sim::Strategy;

#[derive(Debug, thiserror::Error)]
pub enum BadValue {
    #[error("write a tag as KEY=VALUE")]
    Tag,
    #[error("give a version's number, like 3 or v3")]
    Version,
    #[error("{}", explain(&ToString::to_string(.0)).1)]
    Variant(serde_json::Error),
}

pub fn tag(text: &str) -> Result<(String, String), BadValue> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or(BadValue::Tag)
}

pub fn version(text: &str) -> Result<u64, BadValue> {
    text.trim_start_matches(['v', 'V']).parse().map_err(|_| BadValue::Version)
}

pub fn jobs() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=256)
}

pub fn host(name: &str) -> Result<Host, UnknownName> {
    named(name, &Host::ALL)
}

pub fn strategy(name: &str) -> Result<Strategy, UnknownName> {
    named(name, &Strategy::ALL)
}

/// A variant of an enum, by the name that it has in a file.
pub fn variant<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, BadValue> {
    serde_json::from_value(name.into()).map_err(BadValue::Variant)
}

/// A path argument that names something to read: in the project folder, or else where the user is.
pub fn beside(folder: &Path, path: &Path) -> PathBuf {
    Some(folder.join(path)).filter(|inside| inside.exists()).unwrap_or_else(|| path.to_owned())
}
