//! Harnesses on disk: reading and writing folders, and turning a changed folder into edits.
//!
//! Begin with [`folder`], then [`diff`]. [`input`] reads any file that a person wrote, and says
//! where it is wrong.

pub mod diff;
pub mod folder;
pub mod hosts;
pub mod import;
pub mod input;
pub mod secrets;
