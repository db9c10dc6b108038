//! Lets a plain `fn` run the read and the write path, which are futures, on its own thread.
//!
//! Off the runtime the thread sleeps whenever the path waits. In async code it must not, since what
//! it would wait for may need that very thread. The path then asks [`may_wait`] before each wait,
//! and goes on without.

mod async_code;
mod caller;
mod runtimes;
mod wait;

pub use caller::plain_body;
pub(crate) use caller::{is_blocking_call, may_wait, poll_path};
pub(crate) use runtimes::background_runtime;
pub use wait::wait;
pub(crate) use wait::wait_anywhere;
