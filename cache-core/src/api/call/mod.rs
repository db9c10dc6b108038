//! One cached call, as the macros and the handles make it.
//!
//! Whatever is generic here is compiled again for each annotated function, so it only converts
//! between the user's types and erased ones, and leaves the rest to functions that are not generic. It
//! prefers `match` to `?` and combinators, each of which is one more function to compile.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::unused_self,
    reason = "these are public only for generated code"
)]
#![allow(
    clippy::manual_map,
    clippy::type_complexity,
    reason = "it is less to compile"
)]

mod background;
mod batch;
mod body_result;
mod load;
mod lookup;
mod not_found;
mod return_kind;
mod site;
mod transaction;
mod writes;

pub use background::{lend, own};
pub use batch::{Batch, collect_like};
pub(crate) use body_result::erase_rules;
pub use body_result::{BodyResult, declare_rules, keep, no_rules, same};
pub use load::PendingRead;
pub(crate) use lookup::{HANDLE, TypedKey};
pub use lookup::{Hit, Miss, Read};
pub use not_found::{LazyNotFound, NotFound};
pub use return_kind::{Probe, ReturnKind, refuse_type_parameter, storable};
pub use site::{Site, stated};
pub use transaction::Argument;
pub use writes::{Mutation, Writes};
