//! The change feed, on a real PostgreSQL.

mod changes;
mod deploys;
mod encodings;
mod example;
mod faults;
mod history;
mod login;
mod process;
mod setup;
mod shop;
