//! Servers, faults and checkers that the tests share.

pub mod cluster;
pub mod proxy;
pub mod sentinel;
pub mod server;
