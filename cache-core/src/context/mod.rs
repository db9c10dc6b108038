//! What a cached call inherits from the code around it.

mod current;
mod frame;

pub(crate) use current::Context;
pub use current::{ReadMode, with_info};
pub(crate) use frame::{Body, Frame, Loan};
