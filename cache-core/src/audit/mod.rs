//! The audit: for a share of the hits the body runs too, and its value is compared with the entry.
//!
//! The read path draws a [`Pick`], and runs the body of an [`Audit`] as it runs any load. A difference
//! then waits in [`Audits`] until it is clear whether the hit was stale.

mod check;
mod differences;
mod entry_watch;
mod pick;
mod suspects;
mod verdicts;

pub(crate) use check::{Audit, Hit};
pub(crate) use differences::Audits;
pub(crate) use pick::{Pick, hits_until_audit};
pub(crate) use suspects::WriteStart;
