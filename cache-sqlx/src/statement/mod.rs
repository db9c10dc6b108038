//! A statement as the caller gave it: its text and its arguments.

mod query;
mod text;

pub(crate) use query::{Query, Signature};
pub(crate) use text::{Effect, SelectParts, Text};
