//! Nested reads: what a value that is made from other cached values depends on, and whether that still holds.
//!
//! The two paths and L2 call this folder with what they have read. It does no waiting of its own.

mod collector;
mod dependents;
mod input_policy;
mod inputs;
mod reads;

pub(crate) use collector::Collector;
pub(crate) use dependents::Dependents;
pub(crate) use input_policy::{InputPolicy, Readers};
pub(crate) use inputs::{ChangedInputs, Inputs, ValidInputs};
pub(crate) use reads::{FollowedReads, NestedReads, Unfollowed};
