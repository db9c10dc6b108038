//! The write path: claims before the body; after it L2, then L1, then the strict leaseholders.
//! Start at `path`.

mod changes;
mod path;
mod plan;
mod put;
mod transaction;
mod uncommitted;

pub(crate) use path::{WriteDriver, apply, drive};
pub(crate) use plan::{PutId, When, WriteOutcome, WritePlan, invalidate_after_body};
pub use transaction::{Effects, transaction, transaction_blocking};
