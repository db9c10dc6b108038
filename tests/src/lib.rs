//! Servers, faults and checkers that the tests share.

pub mod proxy;
pub mod server;
