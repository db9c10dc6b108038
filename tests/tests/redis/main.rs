//! `RedisStore` on real servers, in every topology.

mod cluster;
mod costs;
mod credentials;
mod end_to_end;
mod failovers;
mod fleet;
mod foreign;
mod formats;
mod fred_traps;
mod full_server;
mod harness;
mod instance;
mod migrations;
mod mistakes;
mod reconnects;
mod recovery;
mod rented;
mod rollback;
mod round_trips;
mod sentinel;
#[cfg(feature = "tls")]
mod tls;
