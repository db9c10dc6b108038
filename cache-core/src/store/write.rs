//! A write of puts and invalidations, and the store's answer to it.

use std::time::Duration;

use super::constructors::constructors;
use super::fleet::{InstanceId, Position};
use super::invalidation::Invalidation;
use super::name::Key;
use super::scope::LeaseScope;
use super::slot::{Record, Token};
use super::time::StoreTime;

/// When a [`Put`] may store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// While this claim is in the slot, live or lapsed.
    Token(Token),
    /// Until this time, so that a put which its caller gave up on cannot undo a later write.
    Before(StoreTime),
}

/// Replaces a slot's entry and claim if the guard holds, and evicts them if not. A put with an
/// outdated [`Record::row_version`] only ends its own claim. In each case the fleet receives an
/// [`Invalidation::Evict`] of the key.
#[derive(Clone, Debug)]
pub struct Put {
    /// The slot.
    pub key: Key,
    /// When to store.
    pub guard: Guard,
    /// What to store.
    pub record: Record,
}

/// Changes that reach the fleet as one message: up to about 10,000, on distinct targets.
#[derive(Clone, Debug)]
pub struct Write {
    /// Applied first.
    pub puts: Vec<Put>,
    /// Applied second.
    pub invalidations: Vec<Invalidation>,
    /// Whether to wait for a shard that is reconnecting, before its keys count as
    /// [undelivered](Receipt::undelivered).
    pub waits_for_shards: bool,
}

/// The right of an instance to serve strict caches from L1. A strict write waits until the holder
/// has acknowledged it, or the lease has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Who holds it.
    pub holder: InstanceId,
    /// How long it still runs, rounded up.
    pub remaining: Duration,
    /// As in its holder's latest heartbeat.
    pub scope: LeaseScope,
}

/// The answer to a [`Write`].
#[derive(Clone, Debug)]
pub struct Receipt {
    /// The number of the write's last broadcast.
    pub position: Position,
    /// For each put, whether it was stored.
    pub stored: Vec<bool>,
    /// The leases that other instances held at that broadcast.
    pub leases: Vec<Lease>,
    /// How long ago the epoch began. Leases from an earlier epoch may still run, but are not in
    /// `leases`. A store that knows that there was no earlier epoch may give [`Duration::MAX`].
    pub epoch_age: Duration,
    /// The keys whose shard could not be reached. The write was broadcast, and all else is applied.
    pub undelivered: Vec<Key>,
}

constructors! {
    /// A guarded put.
    Put::new(key: Key, guard: Guard, record: Record);
    /// A write of these puts and invalidations.
    Write::new(puts: Vec<Put>, invalidations: Vec<Invalidation>) { waits_for_shards: true };
    /// A lease that still runs.
    Lease::new(holder: InstanceId, remaining: Duration) { scope: LeaseScope::ALL };
    /// The answer to a write.
    Receipt::new(position: Position, stored: Vec<bool>, leases: Vec<Lease>, epoch_age: Duration)
        { undelivered: Vec::new() };
}
