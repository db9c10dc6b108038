//! One suite of behaviours, on L1 alone, on `MemoryStore` and on Redis.

mod bad_input;
mod clears;
mod expiry;
mod fills;
mod flights;
mod levels;
mod operating;
mod processes;
mod races;
mod threads;
mod values;
