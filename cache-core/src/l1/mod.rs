//! The first level: entries in the process, the flights that fill them, and what keeps an outdated
//! value out.

mod atomic;
#[cfg(feature = "bloom")]
mod bloom;
mod entries;
mod flight;
mod flights;
mod hold_offs;
#[cfg(test)]
mod interleavings;
mod journal;
mod level;
mod presence;
mod probation;
mod row_versions;
mod thread_cache;
mod waits;

#[cfg(feature = "bloom")]
pub(crate) use bloom::{FilterBuild, KeyFilter};
pub(crate) use flight::{Flight, FlightResult, NextStep};
pub(crate) use hold_offs::HoldOffs;
pub(crate) use journal::{Author, Journal, JournalPosition};
pub(crate) use level::{FlightGuard, L1};
pub(crate) use row_versions::RowVersions;
pub(crate) use thread_cache::{CachedHit, KeyGeneration};
pub(crate) use waits::{WaitGuard, Waits};
