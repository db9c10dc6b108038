//! `cache-sqlx`, on a real PostgreSQL.

mod composition;
mod example;
mod generate;
mod history;
mod key_query;
mod migrations;
mod races;
mod random;
mod refusals;
mod rig;
mod rules;
mod writes;
