//! Write-behind, on every store. `crash/` has the test with real processes.

#[macro_use]
mod fleet;
mod sink;

mod contract;
mod counters;
mod encryption;
mod eviction;
mod failovers;
mod failures;
mod formats;
mod mistakes;
mod reads;
mod redis;
mod values;
