//! The change feed, on a real PostgreSQL.

mod behind;
mod changes;
mod columns;
mod deploys;
mod encodings;
mod faults;
mod fleets;
mod harm;
mod history;
mod login;
mod migrations;
mod process;
mod setup;
mod shop;
