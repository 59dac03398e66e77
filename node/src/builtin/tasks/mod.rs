//! A team's tasks: read from a file, and split three ways.

mod fields;
mod files;
mod formats;
mod promptfoo;
mod row_error;
mod rows;
mod split;

pub use fields::Fields;
pub(super) use promptfoo::Reading;
pub(super) use rows::load_with;
pub use rows::{Loaded, MAX_FILE, Row, TaskFiles, load};
pub use split::Splits;

pub use crate::machine::{Case, Split, Tasks};
