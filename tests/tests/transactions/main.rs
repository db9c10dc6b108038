//! Puts and evicts inside a database transaction.

mod scope;
mod sqlite;
