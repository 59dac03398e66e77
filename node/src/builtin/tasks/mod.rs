//! A team's tasks: read from a file, and split three ways.

mod formats;
mod promptfoo;
mod row_error;
mod rows;
mod split;

pub use rows::{Fields, Loaded, MAX_FILE, Row, load};
pub use split::Splits;

pub use crate::machine::{Case, Split, Tasks};
