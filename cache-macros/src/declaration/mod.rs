//! `#[declare_cache]` and `#[declare_tag]`: a constant whose type states the parts of a key or a tag.

pub(crate) mod cache;
mod item;
mod rules;
pub(crate) mod tag;
