//! The history checker.
//!
//! Instances run random [`Op`]s on a small service whose origin is versioned. They tell each
//! step to a [`Recorder`], and one [`Judge`] holds the resulting history to the promises. [`sim`]
//! does this on a fake clock from a seed; the `chaos` program does it with processes and Redis.
//!
//! A new operation is a variant of [`Writer`] or [`Reader`] and an arm in the service. A new
//! promise is a rule of the judge.

#![expect(clippy::similar_names, reason = "a call reads a cell")]

mod aftermath;
mod body;
mod caller;
mod event;
mod judge;
mod ledger;
mod model;
mod op;
mod options;
mod origin;
mod recorder;
mod script;
mod service;
mod setup;
pub mod sim;
mod workload;

pub use caller::Caller;
pub use event::{Event, Fault, Outcome};
pub use judge::{Allowance, Judge, Promise, Tally, Violation};
pub use ledger::Ledger;
pub use model::{Cache, Call, Cell, Instance, Revision, Row, Table, Value, Version};
pub use op::{Op, Reader, Writer};
pub use options::Options;
pub use recorder::Recorder;
pub use script::{Ending, Script, Transaction};
pub use service::peek;
pub use setup::{Flavour, Setup};
pub use workload::Workload;
