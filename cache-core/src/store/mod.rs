//! The contract between an instance and its L2.
//!
//! Only a store's author needs this module. A store sees entries as opaque bytes. It has three jobs:
//!
//! - Keep a *slot* for each key, with its entry and its *claim*: the right to store the next entry.
//! - Keep a *stamp* for each cache and tag. Removing one invalidates every entry that recorded it.
//! - Number each write, and broadcast it to the *fleet*: the instances that share a namespace.

#[cfg(feature = "write-behind")]
pub mod behind;
mod constructors;
mod error;
mod fleet;
mod invalidation;
pub(crate) mod memory;
mod name;
mod scope;
mod session;
mod slot;
mod stamp;
mod time;
mod write;

pub use error::{StoreError, StoreErrorKind};
pub(crate) use fleet::HEARTBEAT_INTERVAL;
pub use fleet::{
    Event, Handover, HeartbeatReply, HeartbeatRequest, InstanceId, Listener, LoadWait, Member,
    Position,
};
pub use invalidation::{Invalidation, Target};
pub use name::{Group, Key};
pub use scope::LeaseScope;
pub use session::{Maintenance, Session, Store};
pub use slot::{Claim, Claimed, Intent, Record, Stored, Token};
pub use stamp::StampValue;
pub use time::StoreTime;
pub use write::{Guard, Lease, Put, Receipt, Write};
