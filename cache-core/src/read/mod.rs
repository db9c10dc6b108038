//! The read path. `start` answers what L1 can without waiting, and `path` has the rest.

mod admit;
mod batch;
mod body;
mod call;
mod explain;
mod fill;
mod flight;
mod info;
mod l2;
mod leader;
mod load;
mod lookup;
mod miss_cause;
mod nested;
mod path;
mod pending;
mod request;
mod rules;
mod running;
mod start;
mod thread_cache;
mod waiter;
mod waiting;

pub(crate) use body::Handover;
pub(crate) use call::Call;
pub(crate) use explain::explain;
pub use explain::{Explanation, Sighting};
pub(crate) use path::{ReadDriver, drive, drive_batch};
pub(crate) use request::{OnHit, OnMiss, Request, TakesHit};
pub(crate) use start::start;
