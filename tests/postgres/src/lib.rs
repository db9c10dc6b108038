//! A real PostgreSQL, and the small service that the feed's tests and benchmark put in front of it.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/postgres.md")]
mod manual {}
mod postgres;
// By its path, so that the benchmark's release build does without the rest of `cache-tests`.
#[path = "../../src/server.rs"]
pub mod server;
pub mod stock;

pub use postgres::Postgres;

/// The most memory that a process has had resident, in bytes. It needs Linux.
///
/// # Panics
///
/// If there is no such process.
#[must_use]
pub fn peak_memory(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("a process");
    let line = status.lines().find_map(|it| it.strip_prefix("VmHWM:"));
    let kibibytes = line.and_then(|it| it.trim_end_matches("kB").trim().parse::<u64>().ok());
    kibibytes.expect("its peak memory") << 10
}
