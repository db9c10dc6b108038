//! What a cached call inherits from the code around it, and how its own body is run.

mod current;
mod driver;
mod frame;
mod task_bypass;
mod uncommitted;

pub(crate) use current::Context;
pub use current::{ReadMode, with_info};
pub(crate) use driver::{Body, Driver, PollBody};
pub(crate) use frame::{Frame, FrameKind, HeldPermit, LoadKind};
pub use task_bypass::TaskBypass;
pub(crate) use uncommitted::{Uncommitted, UncommittedWrite};
