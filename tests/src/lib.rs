//! Servers, faults and checkers that the tests share.

pub mod cluster;
pub mod history;
#[cfg(doctest)]
mod manual;
pub mod proxy;
pub mod rig;
pub mod sentinel;
pub mod server;
