//! Looks at a namespace without joining its fleet. Nothing here changes anything in Redis.

mod broadcasts;
mod inspector;
#[cfg(feature = "write-behind")]
mod pending_writes;
mod scan;

pub use broadcasts::Broadcasts;
pub use inspector::{Inspector, Slot, SlotStart};
pub use scan::Scan;
