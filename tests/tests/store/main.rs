//! The store contract: each case runs on every store.

#[macro_use]
mod matrix;

mod broadcasts;
mod claims;
mod leases;
mod memory;
mod peer;
mod puts;
mod stamps;
