//! Looks at a namespace without joining its fleet. Nothing here changes anything in Redis.

mod broadcasts;
mod control;
mod inspector;
mod name;
#[cfg(feature = "write-behind")]
mod pending_writes;
mod scan;

pub use broadcasts::Broadcasts;
pub use control::Control;
pub use inspector::{Inspector, Slot, SlotStart};
pub use name::Name;
pub use scan::Scan;
