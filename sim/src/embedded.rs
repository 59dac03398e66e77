//! The scenarios that are built into the binary.

use harness::input::Source;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../scenarios/", $name)))),*] };
}

/// The first is the default.
pub const NAMES: [&str; 3] = ["helpdesk", "clinc-hwu", "clinc"];

const FILES: &[(&str, &str)] = &files![
    "helpdesk.toml",
    "helpdesk/office.csv",
    "helpdesk/stores.csv",
    "clinc-hwu.toml",
    "clinc.toml"
];

pub(crate) fn file(name: &str) -> Option<Source> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    Some(Source { file: name.into(), text: (*text).to_owned() })
}
