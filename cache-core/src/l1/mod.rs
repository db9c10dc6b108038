//! The first level: entries in the process, the flights that fill them, and what keeps an outdated
//! value out.

mod atomic;
mod bloom;
mod entries;
mod flight;
mod hold_offs;
#[cfg(test)]
mod interleavings;
mod journal;
mod row_versions;
mod thread_cache;

pub(crate) use bloom::{Filled, Filter, Members};
pub(crate) use entries::{L1, Recalled};
pub(crate) use flight::{Flight, FlightResult, NextStep, Role};
pub(crate) use hold_offs::HoldOffs;
pub(crate) use journal::{Author, Journal, JournalPosition};
pub(crate) use row_versions::RowVersions;
pub(crate) use thread_cache::{CachedHit, KeyGeneration};
