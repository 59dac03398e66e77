//! Harnesses on disk, and the other files that people write.
//!
//! [`folder`] reads a folder into a [`protocol::Harness`] and writes one back. [`diff`] turns the
//! difference between two harnesses into edits. [`import`] takes a harness from the project of a host
//! such as Claude Code, leaving out what [`secrets`] finds, and [`hosts`] lays one out as a host reads
//! it. [`deploy`] writes it beside a folder's own files. [`git`] is every call of Git. [`input`] reads any file that a person wrote, and says where it
//! is wrong.

pub mod deploy;
pub mod diff;
pub mod folder;
pub mod git;
pub mod hosts;
pub mod import;
pub mod input;
pub mod secrets;
