//! The contract between an instance and its L2.
//!
//! Only a store's author needs this module. A store sees entries as opaque bytes. It keeps them in
//! *slots* beside their claims, keeps the stamps of groups, and numbers and broadcasts writes.
//!
//! # How the contract grows
//!
//! A new method comes with a default, and a struct's new field with a value that means "as
//! before". A variant never changes. An enum gains one only for a new feature: a store answers one
//! that it does not know with [`StoreError::unsupported`], and changes nothing.

#[cfg(feature = "write-behind")]
pub mod behind;
mod error;
mod fleet;
pub(crate) mod memory;
mod name;
mod session;
mod slot;
mod stamp;
mod time;
mod write;

pub use error::{StoreError, StoreErrorKind};
pub use fleet::{Beat, Event, InstanceId, Listener, Member, Position, Pulse};
pub use name::{Group, Key};
pub use session::{Session, Store};
pub use slot::{Claim, Claimed, Intent, Record, Stored, Token};
pub use stamp::StampValue;
pub use time::StoreTime;
pub use write::{Guard, Invalidation, Lease, Put, Receipt, Target, Write};
