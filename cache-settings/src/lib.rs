//! The settings of a cache, and the values that each takes.
//!
//! `cache-core` reads them from a config, and `cache-macros` checks them in attributes at compile time.
//! This crate exists so that both go by one table. It has no stable interface: use `cache-core`.

#[doc(hidden)]
pub mod kind;
mod problem;
mod table;

#[doc(hidden)]
pub use problem::Problem;
