//! Writes that the origin does not have yet: their format, and the workers that flush them.

mod drain;
mod error;
mod flush_worker;
mod flusher;
mod format;
pub(crate) mod sink;

pub use error::{Error, ErrorKind};
pub(crate) use flush_worker::{FlushWorker, FlushWorkers, store_of};
pub(crate) use flusher::Flusher;
pub(crate) use format::{PendingWrite, Unreadable};
pub use sink::Update;
